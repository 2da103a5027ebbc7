/* What the files of the latency analysis share. */
#pragma once

#include "util/analysis/latency.h"

/* Whether the trace has both ends of a frame that is being left. */
static inline bool frame_is_whole(const struct frame *frame, bool is_cut)
{
	return !is_cut && frame->at_entry && frame->origin != FRAME_INFERRED;
}

/* Whether a frame is the function's. */
bool latency_matches(struct latency *latency, const struct frame *frame);

/* latency_triggers.c, in the first pass: which calls fired the triggers. */
void latency_triggers_start(struct latency *latency);
void latency_triggers_take(void *latency, struct call_stack *stack, const struct flow_event *event);
/* Every frame is shown to it, after a whole call has been added to ->calls. */
void latency_triggers_leave(struct latency *latency, struct call_stack *stack,
			    const struct frame *frame, bool is_cut);
/* Leaves in ->triggered those that were found, the longest first. */
void latency_triggers_finish(struct latency *latency, const struct recording *recording);

/* latency_explain.c, the second pass. It completes ->slowest, and sets ->resolution. */
MUST_CHECK struct error *latency_explain(struct latency *latency, struct session *session);
