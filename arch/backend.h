/*
 * The table of trace units, which resolves -e to an event source and a format.
 *
 * A software unit's event, as "native/TERMS/", brings both. Every other event string goes to the
 * kernel source, and the PMU that one of its events names selects the format.
 */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/source.h"

#define MAX_UNIT_CHECKS 2

struct unit_ops;

/* A line of doctor's. */
struct machine_check {
	const char *key;
	const char *title;
	/* Says what it has found, or else fails with the reason and the cure. */
	struct error *(*run)(struct buffer *found);
};

/* A row has ->software, or else ->is_present and ->create_format. */
struct trace_unit_kind {
	const char *pmu;
	const char *title;
	const char *default_event;
	struct machine_check checks[MAX_UNIT_CHECKS];
	const struct unit_ops *software;
	bool (*is_present)(const char *root);
	struct error *(*create_format)(struct record_plan *plan, struct event_source *source,
				       struct itrace_record **format);
};

/* The best comes first. The last row is zero. */
extern const struct trace_unit_kind trace_unit_kinds[];

#define for_each_trace_unit_kind(kind) \
	for (const struct trace_unit_kind *(kind) = trace_unit_kinds; (kind)->pmu; (kind)++)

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
bool backend_would_trace(struct record_plan *plan);
/* Frees the format, then the source. Also for a zeroed backend, or after a failed init. */
void backend_deinit(struct backend *backend);
