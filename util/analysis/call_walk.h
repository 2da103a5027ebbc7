/* A pass over a session's trace, in time order, that keeps the call stacks of its threads. */
#pragma once

#include "util/analysis/call_stack.h"
#include "util/base/output.h"
#include "util/session/session.h"

/* Hears now and then how many of all instructions have been walked. */
struct progress_listener {
	void (*update)(void *context, uint64_t done, uint64_t total);
	void *context;
	uint64_t total;
};

/* @context is the observer's, and @stack that of the event's thread. */
typedef void event_watcher(void *context, struct call_stack *stack, const struct flow_event *event);

/* All but the first two may be left out. */
struct call_walk {
	struct function_table *functions;
	struct call_observer observer;
	event_watcher *before, *after; /* an event changes its stack */
	bool every_branch;	       /* else the events are those of FLOW_CALLS */
	bool coarse_time;	       /* see struct stream_options */
	const struct progress_listener *listener;
	const struct output *output; /* the walk ends early once this has failed */
};

/* Every frame that is entered is left by the end, after which the stacks are gone. */
MUST_CHECK struct error *call_walk(struct session *session, const struct call_walk *walk);
