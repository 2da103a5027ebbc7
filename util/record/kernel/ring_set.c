#include "util/record/kernel/ring_set.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "util/base/hashmap.h"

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
