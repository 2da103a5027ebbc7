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
