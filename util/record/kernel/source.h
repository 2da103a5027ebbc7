/* The kernel as an event source: perf_event_open() and its rings. */
#pragma once

#include "util/record/kernel/limits.h"
#include "util/record/kernel/target.h"
#include "util/record/source.h"

/* Parses the plan's event strings into its events. */
MUST_CHECK struct error *kernel_source_create(struct record_plan *plan,
					      struct event_source **source);

/* The rest is for the formats that record through it. */

const struct target *kernel_source_target(const struct event_source *source);
const struct limits *kernel_source_limits(const struct event_source *source);

/* Has the user warned if a traced task is in a PID namespace. */
void kernel_source_watch_namespaces(struct event_source *source);

/* The word of the last AUX_OUTPUT_HW_ID record from @cpu, or 0. The event must sample the CPU. */
uint64_t kernel_source_hardware_id(const struct event_source *source, int cpu);

/* Stops the trace on every CPU and thread, or lets it go on unless the user has disabled it. */
MUST_CHECK struct error *kernel_source_pause_trace(struct event_source *source, bool paused);
/* Gets the trace of a ring going again, if it had stopped for lack of room or was refused. */
MUST_CHECK struct error *kernel_source_revive_trace(struct event_source *source,
						    const struct ring *ring);
