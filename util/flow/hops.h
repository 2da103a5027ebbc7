/*
 * Hops are runs in brief. All that the code tells of a run is kept once, and a hop names that by a
 * small number. A path's hops are then copied at once, and whoever reads them can keep what it has
 * worked out about each run in an array.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/table.h"
#include "util/flow/event.h"

struct hop {
	uint32_t run;
	uint32_t instructions;
};

struct hop_log {
	ARRAY(struct hop) hops;
	/* Of struct flow_event, without time and thread. It only grows. */
	struct table *runs;
};

static inline void hop_runs_init(struct table *runs)
{
	table_init(runs, sizeof(struct flow_event), sizeof(struct flow_event));
}

static inline uint32_t hop_runs_add(struct table *runs, const struct flow_event *run)
{
	return (struct flow_event *)table_insert(runs, run) - (struct flow_event *)runs->entries;
}

static inline const struct flow_event *hop_run(const struct table *runs, uint32_t run)
{
	return (const struct flow_event *)runs->entries + run;
}

/* The event that the hop at @index of a FLOW_SERIES stands for. */
static inline struct flow_event series_event(const struct flow_event *series, size_t index)
{
	struct hop hop = series->log->hops.items[series->first_hop + index];
	struct flow_event event = *hop_run(series->log->runs, hop.run);

	flow_event_stamp(&event, series);
	event.instructions = hop.instructions + (index ? 0 : series->earlier_instructions);
	return event;
}
