/*
 * What the formats of trace hardware have in common: one event that fills the AUX rings, stopped
 * and started through the kernel source, with perhaps an address filter.
 */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/kernel/filter.h"
#include "util/record/kernel/source.h"
#include "util/record/kernel/terms.h"

struct trace_unit {
	struct itrace_record format;
	struct record_plan *plan;
	struct event_source *source;
	struct record_event *event;
	struct pmu *pmu;
	struct filter_list filters;
};

/*
 * Takes the plan's trace event, and sets the hooks for snapshots, the reference and a full ring.
 * Needs trace_unit_deinit() after a failure too.
 */
MUST_CHECK struct error *trace_unit_init(struct trace_unit *unit, struct record_plan *plan,
					 struct event_source *source);
void trace_unit_deinit(struct trace_unit *unit);

/* For recording_options(): settles the size of the AUX rings, and resolves the filter. */
MUST_CHECK struct error *trace_unit_configure(struct trace_unit *unit);

static inline struct trace_unit *to_trace_unit(struct itrace_record *format)
{
	return container_of(format, struct trace_unit, format);
}

/* The value of a term of the trace event. */
static inline uint64_t trace_unit_term(const struct trace_unit *unit, const char *name)
{
	return term_get(unit->pmu, unit->event, name);
}
