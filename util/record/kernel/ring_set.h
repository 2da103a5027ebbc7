/*
 * The rings of a set of events: one for each CPU or, where the CPU is -1, for each thread.
 *
 * One descriptor is mapped, and the others of its CPU or thread are redirected to it. It has to be
 * the trace event's, if there is one, because its driver sets up the AUX area.
 */
#pragma once

#include "util/record/kernel/event_set.h"
#include "util/record/plan.h"
#include "util/record/ring.h"
#include "util/record/side_band.h"

/* Sizes: as the user says, or as much of the default as the locked-memory limit allows. */

/* The least that every trace driver takes. */
#define LEAST_AUX_PAGES 2

/* The areas of all rings. Sizes are powers of two. */
struct ring_area_sizes {
	size_t count;
	uint64_t size;
	uint64_t least; /* equal to ->size if the user chose that */
};

struct ring_sizes {
	struct ring_area_sizes data, aux;
	bool aux_by_snapshot; /* its size follows from -S, not from -m */
};

uint64_t page_size(void);

/* The sizes that @plan asks for, or the usual ones. The counts are left at 0. */
struct ring_sizes ring_sizes_choose(const struct record_plan *plan);
uint64_t ring_sizes_total(const struct ring_sizes *sizes);
/* Shrinks @sizes to at most @lockable bytes. If they cannot, the error gives an -m that fits. */
MUST_CHECK struct error *ring_sizes_fit(struct ring_sizes *sizes, uint64_t lockable);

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

/* Waiting on the rings: for data, for the end of their tasks, and for losses. */

struct watched_ring {
	int cpu;
	/* The tracking event's descriptors whose task, or a child of it, may still run. */
	ARRAY(int) live_fds;
	uint64_t reported_lost; /* by its LOST records */
};

struct ring_watch {
	ARRAY(struct watched_ring) rings;
};

void ring_watch_init(struct ring_watch *watch, const struct ring_set *rings,
		     const struct open_event *tracking);
void ring_watch_deinit(struct ring_watch *watch);

/* Sleeps until a ring or one of the two descriptors is readable. Either may be -1. */
MUST_CHECK struct error *ring_watch_wait(struct ring_watch *watch, int wake_fd, int trigger_fd,
					 int timeout_ms);
/* Whether the waits so far have seen every task go. */
bool ring_watch_has_ended(const struct ring_watch *watch);

/* Call it for each record that is read. */
void ring_watch_see(struct ring_watch *watch, const struct ring *ring,
		    const struct perf_event_header *record);
/*
 * The kernel reports a loss with the next record that fits, so one at the very end stays untold.
 * This writes the missing LOST records, once @events have stopped and the rings have been read.
 */
void ring_watch_report_losses(struct ring_watch *watch, const struct event_set *events,
			      const struct side_band *side_band, uint64_t time);
