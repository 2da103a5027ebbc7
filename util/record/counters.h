/*
 * Counting events (--counters), opened on the plan's target beside any event source.
 * They come from the kernel: see kernel/counters.c.
 */
#pragma once

#include "util/record/plan.h"

/* Totals since the counter was opened, summed over the target's tasks. */
struct counter_reading {
	const char *event;
	int cpu; /* or -1 */
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
	bool multiplexed; /* it had to share the PMU, so value * enabled / running estimates it */
};

struct counters;

/* Opens options.counters once the workload is forked. They count from its exec, or at once. */
MUST_CHECK struct error *counters_open(const struct record_plan *plan, struct counters **counters);
void counters_close(struct counters *counters);

/* One reading per event and CPU, always in the same order, valid until the next call. */
MUST_CHECK struct error *counters_read(struct counters *counters,
				       const struct counter_reading **readings, size_t *count);
