/*
 * The table of trace formats, which resolves -e to an event source and a format.
 *
 * "emulated/TERMS/" brings both. Every other event string goes to the kernel source, and the PMU
 * that one of its events names selects the format. A new kind of trace hardware is one more row.
 */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/source.h"

struct backend {
	struct event_source *source;
	struct itrace_record *format; /* NULL for ordinary events alone */
	char *choice; /* without -e: one line that says which event was taken, and why */
};

/*
 * Creates what the plan's event strings ask for, and sets the plan's mode. Without any, it takes
 * the best that this machine has.
 */
MUST_CHECK struct error *backend_init(struct backend *backend, struct record_plan *plan);
/* Whether backend_init() would take an instruction trace for the plan, rather than samples. */
bool backend_would_trace(const struct record_plan *plan);
/* Frees the format, then the source. Also for a zeroed backend, or after a failed init. */
void backend_deinit(struct backend *backend);
