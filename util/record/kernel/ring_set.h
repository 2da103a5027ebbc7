/*
 * The rings of a set of events: one for each CPU or, where the CPU is -1, for each thread.
 *
 * One descriptor is mapped, and the others of its CPU or thread are redirected to it. It has to be
 * the trace event's, if there is one, because its driver sets up the AUX area.
 */
#pragma once

#include "util/record/kernel/event_set.h"
#include "util/record/kernel/ring_sizes.h"
#include "util/record/ring.h"

struct mapped_ring {
	struct ring ring;
	int fd;
	bool has_trace;
};

struct ring_set {
	ARRAY(struct mapped_ring) rings;
};

/* Gives each instance its ring, and counts the areas into @sizes. */
void ring_set_plan(struct ring_set *set, struct event_set *events, struct ring_sizes *sizes);
/*
 * With @overwrite the kernel writes over old trace; without, it stops when the area is full. The
 * error's errnum is EPERM if the rings are over the limit on locked memory.
 */
MUST_CHECK struct error *ring_set_map(struct ring_set *set, const struct event_set *events,
				      const struct ring_sizes *sizes, bool overwrite);
/* Redirects more events, which are on the same CPUs, to the rings. */
MUST_CHECK struct error *ring_set_join(const struct ring_set *set, struct event_set *events);
/* Leaves it empty and ready for use. */
void ring_set_unmap(struct ring_set *set);
