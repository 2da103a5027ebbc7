/*
 * --counters: counting events, opened on the plan's target beside any event source. Each reading
 * becomes notes of what they have gained since the last.
 */
#pragma once

#include "util/record/plan.h"
#include "util/record/ring_reader.h"

/* Totals since the counter was opened, summed over the target's tasks. */
struct counter_reading {
	const char *event;
	int cpu; /* or -1 */
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
	bool multiplexed; /* it had to share the PMU, so value * enabled / running estimates it */
};

/* A zeroed one has no counters, and logs nothing. */
struct counter_log {
	struct counters *counters;
	ARRAY(struct counter_reading) last;
	const char *multiplexed; /* an event that had to be scaled, or NULL */
};

/* Opens the plan's counters, if it has any, and takes their first reading. */
MUST_CHECK struct error *counter_log_open(struct counter_log *log, const struct record_plan *plan);
void counter_log_deinit(struct counter_log *log);

/* @snapshot is the number of the snapshot that this reading belongs to, or 0. */
MUST_CHECK struct error *counter_log_write(struct counter_log *log, uint64_t time,
					   uint64_t snapshot, struct ring_consumer *consumer);

/* What a counter gained between two readings, scaled if it did not count all of that time. */
struct note_counter counter_gain(const struct counter_reading *before,
				 const struct counter_reading *after);
