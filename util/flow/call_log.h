/*
 * A call log is a compact list of call events: runs that end in a call, a return or another way out
 * of a function, which is all that a call stack needs.
 *
 * What the code tells of such a run is kept once, in a table, and a call event names it by index.
 * So a superblock appends all its call events with one memcpy(), and a reader can cache what it
 * works out about each run in an array.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/hashmap.h"
#include "util/flow/event.h"

struct call_event {
	uint32_t run;
	uint32_t instructions;
};

struct call_log {
	ARRAY(struct call_event) calls;
	/* Of struct flow_event, without time and thread. It only grows. */
	struct hashmap *runs;
};

static inline void call_runs_init(struct hashmap *runs)
{
	hashmap_init(runs, sizeof(struct flow_event), sizeof(struct flow_event));
}

static inline uint32_t call_runs_add(struct hashmap *runs, const struct flow_event *run)
{
	return (struct flow_event *)hashmap_insert(runs, run) - (struct flow_event *)runs->entries;
}

static inline const struct flow_event *call_event_run(const struct hashmap *runs, uint32_t run)
{
	return (const struct flow_event *)runs->entries + run;
}

/* The event that the call event at @index of a FLOW_SERIES stands for. */
static inline struct flow_event series_event(const struct flow_event *series, size_t index)
{
	struct call_event call = series->log->calls.items[series->first_call + index];
	struct flow_event event = *call_event_run(series->log->runs, call.run);

	flow_event_stamp(&event, series);
	event.instructions = call.instructions + (index ? 0 : series->earlier_instructions);
	return event;
}
