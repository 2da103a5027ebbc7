/*
 * The terms of PMU/TERMS/: the PMU's own fields and events, a sink, and those of every event.
 * @pmu is NULL for a generic event.
 */
#pragma once

#include "util/record/kernel/pmu.h"
#include "util/record/plan.h"

/*
 * The term aux-action, with which events pause and resume a trace: the trace event takes
 * start-paused, and the others pause or resume.
 */

bool aux_action_is_set(const struct record_event *event);

/* Checks each action, and moves its event into the trace event's group, as the kernel wants. */
MUST_CHECK struct error *aux_action_settle(struct record_plan *plan);

/* Applies the text between the slashes. */
MUST_CHECK struct error *terms_apply(const struct pmu *pmu, struct record_event *event,
				     const char *terms);

/* A term that the PMU does not have is 0, and setting it does nothing. */
uint64_t term_get(const struct pmu *pmu, const struct record_event *event, const char *name);
void term_set(const struct pmu *pmu, struct record_event *event, const char *name, uint64_t value);

/* These two are for terms in attr.config. A default yields to the user's value. */
bool term_is_given(const struct pmu *pmu, const struct record_event *event, const char *name);
void term_set_default(const struct pmu *pmu, struct record_event *event, const char *name,
		      uint64_t value);
