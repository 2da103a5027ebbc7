/*
 * The term aux-action, with which events pause and resume a trace: the trace event takes
 * start-paused, and the others pause or resume.
 */
#pragma once

#include "util/record/plan.h"

/* Takes the term's value. */
MUST_CHECK struct error *aux_action_parse(struct record_event *event, const char *name,
					  const char *text);
bool aux_action_is_set(const struct record_event *event);

/* Checks each action, and moves its event into the trace event's group, as the kernel wants. */
MUST_CHECK struct error *aux_action_settle(struct record_plan *plan);
