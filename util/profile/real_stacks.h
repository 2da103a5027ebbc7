/*
 * The real stacks that a recording has of its threads (thread_state.h) give a shadow stack the
 * outer callers that had left the ring.
 *
 * The join does not know in which snapshot a shadow stack ends. So it takes every real stack of the
 * thread whose inner frames are the same, and believes only the callers that all those share.
 */
#pragma once

#include "util/profile/digest_reader.h"

/* Innermost first. */
struct real_stack {
	ARRAY(const struct function *) functions;
};

struct real_stacks {
	ARRAY(ARRAY(struct real_stack)) threads; /* by index, plus one */
};

/* There are none if the reader's input has no session, or if the session has only some times. */
void real_stacks_init(struct real_stacks *stacks, struct digest_reader *reader);
void real_stacks_deinit(struct real_stacks *stacks);

/* The callers of the outermost frame of @shadow, where the trace ends. Returns their number. */
size_t real_stacks_find_callers(const struct real_stacks *stacks, uint32_t thread,
				const struct call_stack *shadow,
				const struct function *const **callers);
