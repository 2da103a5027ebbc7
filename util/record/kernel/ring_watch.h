/* Watches a recording's rings: when one wants reading, when their tasks are gone, what they lost.
 */
#pragma once

#include "util/record/kernel/ring_set.h"
#include "util/record/side_band.h"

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
