#include "util/record/kernel/ring_set.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/base/hashmap.h"

#define DEFAULT_DATA_SIZE (512 * KIB)
#define DEFAULT_DATA_SIZE_FOR_TRACE_SAMPLES (4 * MIB)
#define SAVED_STACKS_IN_RING 512
#define DEFAULT_AUX_SIZE (4 * MIB)
#define LEAST_DEFAULT_SIZE (16 * KIB)

uint64_t page_size(void)
{
	return sysconf(_SC_PAGESIZE);
}

static struct ring_area_sizes area_sizes(uint64_t chosen, uint64_t usual, uint64_t least)
{
	least = max_u64(round_up_to_power_of_two(least), 2 * page_size());
	return (struct ring_area_sizes){ .size = chosen ? chosen : max_u64(usual, least),
					 .least = chosen ? chosen : least };
}

struct ring_sizes ring_sizes_choose(const struct record_plan *plan)
{
	struct ring_sizes sizes = {
		.data = area_sizes(plan->data_size, DEFAULT_DATA_SIZE, LEAST_DEFAULT_SIZE),
		.aux = area_sizes(plan->aux_size, DEFAULT_AUX_SIZE, LEAST_DEFAULT_SIZE),
		.aux_by_snapshot = plan->snapshot_size && !plan->options.aux_size,
	};

	array_for_each(event, &plan->events) {
		uint64_t stack = round_up_to_power_of_two((*event)->attr.sample_stack_user);

		if (!plan->data_size && stack * SAVED_STACKS_IN_RING > sizes.data.size)
			sizes.data = area_sizes(0, stack * SAVED_STACKS_IN_RING, 4 * stack);
	}
	if (plan->mode == RECORD_AUX_SAMPLES)
		sizes.data = area_sizes(plan->data_size, DEFAULT_DATA_SIZE_FOR_TRACE_SAMPLES,
					2 * plan->aux_size);
	return sizes;
}

uint64_t ring_sizes_total(const struct ring_sizes *sizes)
{
	return sizes->data.count * (page_size() + sizes->data.size) +
	       sizes->aux.count * sizes->aux.size;
}

/* Halves the larger area that may shrink, until they fit. */
static bool shrink(struct ring_sizes *sizes, uint64_t lockable)
{
	struct ring_area_sizes *data = &sizes->data;
	struct ring_area_sizes *aux = &sizes->aux;

	while (ring_sizes_total(sizes) > lockable) {
		bool data_can = data->size > data->least;
		bool aux_can = aux->count && aux->size > aux->least;

		if (!data_can && !aux_can)
			return false;
		(data_can && (!aux_can || data->size >= aux->size) ? data : aux)->size /= 2;
	}
	return true;
}

static struct short_text size_argument(uint64_t bytes)
{
	struct short_text result;

	snprintf(result.text, sizeof(result.text), "%" PRIu64 "%c",
		 bytes / (bytes < MIB ? KIB : MIB), bytes < MIB ? 'K' : 'M');
	return result;
}

/* The largest sizes that fit, as an option; NULL if there are none. The caller frees it. */
static char *suggest_option(struct ring_sizes sizes, uint64_t lockable)
{
	uint64_t data_size = sizes.data.size;

	sizes.aux.least = LEAST_AUX_PAGES * page_size();
	if (!sizes.aux.count || sizes.data.size > sizes.aux.size || !shrink(&sizes, lockable)) {
		sizes.data.least = page_size();
		if (!shrink(&sizes, lockable))
			return NULL;
	}
	if (!sizes.aux.count)
		return xasprintf("-m%s", size_argument(sizes.data.size).text);
	if (sizes.aux_by_snapshot && sizes.data.size == data_size)
		return xasprintf("-S%s", size_argument(sizes.aux.size).text);
	return xasprintf("-m%s,%s",
			 sizes.data.size == data_size ? "" : size_argument(sizes.data.size).text,
			 size_argument(sizes.aux.size).text);
}

struct error *ring_sizes_fit(struct ring_sizes *sizes, uint64_t lockable)
{
	struct ring_sizes smaller = *sizes;

	if (shrink(&smaller, lockable)) {
		*sizes = smaller;
		return NULL;
	}

	const struct ring_area_sizes *area = sizes->aux.count ? &sizes->aux : &sizes->data;
	AUTO_FREE char *option = suggest_option(*sizes, lockable);
	struct error *error = error_create(
		"cannot map %zu %s buffer%s of %s: %s in all is over the locked-memory limit (%s)",
		area->count, sizes->aux.count ? "trace" : "data", plural(area->count),
		format_size(area->size).text, format_size(ring_sizes_total(sizes)).text,
		format_size(lockable).text);

	return error_hint(error, "%s%s%sraise it with 'ulimit -l' or kernel.perf_event_mlock_kb",
			  option ? "use " : "", option ? option : "", option ? " or " : "");
}

struct ring_entry {
	int key; /* the CPU, or else the thread */
	int index;
};

static void assign_rings(struct ring_set *set, struct hashmap *known, struct open_event *opened)
{
	array_for_each(instance, &opened->instances) {
		struct place place = instance->place;
		struct ring_entry *entry =
			hashmap_insert(known, place.cpu >= 0 ? &place.cpu : &place.tid);

		if (known->count > set->rings.count) {
			struct mapped_ring mapped = {
				.ring = { .index = set->rings.count,
					  .cpu = place.cpu,
					  .tid = place.tid },
				.fd = instance->fd,
				.has_trace = opened->event->role == EVENT_TRACE,
			};

			entry->index = mapped.ring.index;
			array_push(&set->rings, mapped);
		}
		instance->ring = entry->index;
	}
}

void ring_set_plan(struct ring_set *set, struct event_set *events, struct ring_sizes *sizes)
{
	CLEANUP(hashmap_deinit) struct hashmap known;

	hashmap_init(&known, sizeof(int), sizeof(struct ring_entry));
	array_for_each(opened, &events->events) {
		if (opened->event->role == EVENT_TRACE)
			assign_rings(set, &known, opened);
	}
	sizes->aux.count = set->rings.count;
	array_for_each(opened, &events->events)
		assign_rings(set, &known, opened);
	sizes->data.count = set->rings.count;
}

static struct error *map_failure(int errnum, const struct ring *ring, bool is_trace, uint64_t size)
{
	struct error *error =
		error_errno(errnum, "cannot map a %s %s buffer for %s %d", format_size(size).text,
			    is_trace ? "trace" : "data", ring->cpu >= 0 ? "CPU" : "thread",
			    ring->cpu >= 0 ? ring->cpu : ring->tid);

	if (errnum == EPERM)
		return error_hint(error, "it is over the locked-memory limit: use a smaller -m, or "
					 "raise the limit with 'ulimit -l'");
	if (is_trace)
		return error_hint(error,
				  "use a smaller -m,SIZE; with cs_etm this also means that no "
				  "sink can be reached, so name another with cs_etm/@SINK/");
	return error_hint(error, "use a smaller -m");
}

static struct error *map_data(struct mapped_ring *mapped, uint64_t size)
{
	struct ring *ring = &mapped->ring;
	uint8_t *base =
		mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, mapped->fd, 0);

	if (base == MAP_FAILED)
		return map_failure(errno, ring, false, size);
	ring->control = (struct perf_event_mmap_page *)base;
	ring->data = base + page_size();
	ring->data_size = size;
	return NULL;
}

/* An area that the reader cannot write to has no tail, which is what makes the kernel overwrite. */
static struct error *map_aux(struct mapped_ring *mapped, uint64_t size, bool overwrite)
{
	struct ring *ring = &mapped->ring;

	ring->control->aux_offset = page_size() + ring->data_size;
	ring->control->aux_size = size;

	void *area = mmap(NULL, size, overwrite ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED,
			  mapped->fd, ring->control->aux_offset);

	if (area == MAP_FAILED)
		return map_failure(errno, ring, true, size);
	ring->aux = area;
	ring->aux_size = size;
	return NULL;
}

static struct error *redirect(const struct ring_set *set, const struct open_event *opened)
{
	array_for_each(instance, &opened->instances) {
		int owner = set->rings.items[instance->ring].fd;

		if (instance->fd != owner && ioctl(instance->fd, PERF_EVENT_IOC_SET_OUTPUT, owner))
			return error_errno(errno, "%s cannot share a buffer with the other events",
					   opened->event->name);
	}
	return NULL;
}

struct error *ring_set_map(struct ring_set *set, const struct event_set *events,
			   const struct ring_sizes *sizes, bool overwrite)
{
	array_for_each(mapped, &set->rings) {
		TRY(map_data(mapped, sizes->data.size));
		if (mapped->has_trace)
			TRY(map_aux(mapped, sizes->aux.size, overwrite));
	}
	array_for_each(opened, &events->events)
		TRY(redirect(set, opened));
	return NULL;
}

struct error *ring_set_join(const struct ring_set *set, struct event_set *events)
{
	array_for_each(opened, &events->events) {
		array_for_each(instance, &opened->instances) {
			instance->ring = 0;
			array_for_each(mapped, &set->rings) {
				if (mapped->ring.cpu == instance->place.cpu)
					instance->ring = mapped->ring.index;
			}
		}
		TRY(redirect(set, opened));
	}
	return NULL;
}

void ring_set_unmap(struct ring_set *set)
{
	array_for_each(mapped, &set->rings) {
		const struct ring *ring = &mapped->ring;

		if (ring->aux)
			munmap((void *)ring->aux, ring->aux_size);
		if (ring->control)
			munmap(ring->control, page_size() + ring->data_size);
	}
	array_deinit(&set->rings);
}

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
