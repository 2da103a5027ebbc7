/*
 * The table of trace formats, which resolves -e to an event source and a format.
 *
 * It is built on these entry points, each declared in the header of its folder:
 *
 * util/record/kernel/source.h
 *	struct error *kernel_source_create(struct record_plan *, struct event_source **);
 *		parses options.events into the plan's events, naming each one's PMU
 *	bool kernel_has_pmu(const char *name);
 * arch/x86/intel_pt.h, arch/arm64/cs_etm.h
 *	struct error *intel_pt_record_create(struct record_plan *, struct event_source *,
 *					     struct itrace_record **);
 *	struct error *cs_etm_record_create(the same);
 *		called when an event of that PMU is in the plan; it has the role EVENT_TRACE by then
 * arch/emulated/emulated.h
 *	struct error *emulated_probe(const struct record_plan *);
 *		why the workload cannot be emulated here, or NULL
 *	struct error *emulated_create(struct record_plan *, struct event_source **,
 *				      struct itrace_record **);
 *		for a plan with a workload and one event string, "emulated/TERMS/"
 */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/source.h"

struct backend {
	struct event_source *source;
	struct itrace_record *format; /* NULL for ordinary events alone */
};

/*
 * Creates what the plan's event strings ask for. Without any, it takes the best that this machine
 * has, and tells the plan's notifier which and why.
 */
MUST_CHECK struct error *backend_init(struct backend *backend, struct record_plan *plan);
/* Frees the format, then the source. Also for a zeroed backend, or after a failed init. */
void backend_deinit(struct backend *backend);
