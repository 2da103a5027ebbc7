#include "util/record/kernel/ring_watch.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

struct lost_record {
	struct perf_event_header header;
	uint64_t id, count;
};

void ring_watch_init(struct ring_watch *watch, const struct ring_set *rings,
		     const struct open_event *tracking)
{
	*watch = (struct ring_watch){ 0 };
	array_for_each(mapped, &rings->rings)
		array_push(&watch->rings, (struct watched_ring){ .cpu = mapped->ring.cpu });
	array_for_each(instance, &tracking->instances)
		array_push(&watch->rings.items[instance->ring].live_fds, instance->fd);
}

void ring_watch_deinit(struct ring_watch *watch)
{
	array_for_each(ring, &watch->rings)
		array_deinit(&ring->live_fds);
	array_deinit(&watch->rings);
}

/* A ring wakes every descriptor that writes to it, so one live one for each ring is enough. */
static int waking_fd(const struct watched_ring *ring)
{
	return ring->live_fds.count ? *array_last(&ring->live_fds) : -1;
}

struct error *ring_watch_wait(struct ring_watch *watch, int wake_fd, int trigger_fd, int timeout_ms)
{
	size_t count = watch->rings.count;
	AUTO_FREE struct pollfd *fds = xcalloc(count + 2, sizeof(*fds));

	for (size_t i = 0; i < count; i++)
		fds[i] = (struct pollfd){ waking_fd(&watch->rings.items[i]), POLLIN, 0 };
	fds[count] = (struct pollfd){ wake_fd, POLLIN, 0 };
	fds[count + 1] = (struct pollfd){ trigger_fd, POLLIN, 0 };
	if (poll(fds, count + 2, timeout_ms) < 0 && errno != EINTR)
		return error_errno(errno, "cannot wait for the kernel's buffers");
	for (size_t i = 0; i < count; i++) {
		if (fds[i].revents & (POLLHUP | POLLERR))
			watch->rings.items[i].live_fds.count--;
	}
	return NULL;
}

bool ring_watch_has_ended(const struct ring_watch *watch)
{
	array_for_each(ring, &watch->rings) {
		if (ring->live_fds.count)
			return false;
	}
	return true;
}

void ring_watch_see(struct ring_watch *watch, const struct ring *ring,
		    const struct perf_event_header *record)
{
	const struct lost_record *lost = (const void *)record;

	if (record->type == PERF_RECORD_LOST && record->size >= sizeof(*lost))
		watch->rings.items[ring->index].reported_lost += lost->count;
}

static void count_lost(const struct open_event *opened, uint64_t *by_ring)
{
	struct {
		uint64_t value, id, lost;
	} reading;

	array_for_each(instance, &opened->instances) {
		if (read(instance->fd, &reading, sizeof(reading)) == sizeof(reading))
			by_ring[instance->ring] += reading.lost;
	}
}

void ring_watch_report_losses(struct ring_watch *watch, const struct event_set *events,
			      const struct side_band *side_band, uint64_t time)
{
	AUTO_FREE uint64_t *lost = xcalloc(watch->rings.count, sizeof(*lost));

	array_for_each(opened, &events->events)
		count_lost(opened, lost);
	for (size_t i = 0; i < watch->rings.count; i++) {
		struct watched_ring *ring = &watch->rings.items[i];

		if (lost[i] <= ring->reported_lost)
			continue;
		side_band_lost(side_band, (struct side_band_stamp){ -1, -1, time, ring->cpu },
			       lost[i] - ring->reported_lost);
		ring->reported_lost = lost[i];
	}
}
