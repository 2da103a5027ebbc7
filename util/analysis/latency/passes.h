/* What the two passes over the trace share. */
#pragma once

#include "util/analysis/latency/latency.h"

/* Whether a frame is the function's. */
bool latency_matches(struct latency *latency, const struct frame *frame);

/* Whether the trace has both ends of a frame that is being left. */
static inline bool frame_is_whole(const struct frame *frame, bool is_cut)
{
	return !is_cut && frame->at_entry && frame->origin != FRAME_INFERRED;
}

/* @take, if not NULL, sees each event before the stacks do. It gets the observer's context. */
MUST_CHECK struct error *
latency_walk(struct latency *latency, struct session *session, const struct call_observer *observer,
	     void (*take)(void *context, struct call_stack *stack, const struct flow_event *event));
