/* A pass over a session's trace that keeps the call stacks of its threads, for an observer. */
#pragma once

#include "util/analysis/call_stack.h"
#include "util/session/session.h"

/* Hears now and then how many of all instructions have been walked. */
struct progress_listener {
	void (*update)(void *context, uint64_t done, uint64_t total);
	void *context;
	uint64_t total;
};

/* Every frame that is entered is left by the end. @listener may be NULL. */
MUST_CHECK struct error *call_walk(struct session *session, struct function_table *functions,
				   const struct call_observer *observer,
				   const struct progress_listener *listener);
