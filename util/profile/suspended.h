/*
 * The stacks that a thread has switched away from, and the search for the one that came back.
 *
 * A trace shows only where the thread goes on. Many coroutines may wait at that one place, so each
 * is a candidate, and the returns that follow rule out those that were called from elsewhere. When
 * one is left, the stack is known. Stacks with equal frames are one entry: for a profile it does
 * not matter which of them came back.
 */
#pragma once

#include "util/base/array.h"
#include "util/profile/frame.h"
#include "util/profile/transition.h"

#define MAX_SUSPENDED_STACKS 256

struct suspended_stack {
	ARRAY(struct frame) frames;
	uint64_t instructions; /* of the thread, when it left this stack */
	uint32_t copies;
	bool is_candidate;
	/* Of a candidate: the frames that have not returned, or 0 once it is past those known. */
	size_t depth;
};

/* A zeroed one is empty. */
struct suspended_stacks {
	ARRAY(struct suspended_stack) list;
	size_t candidates;
	/* Stacks that are not in the list may come back, so ruling out proves nothing. */
	bool is_partial;
};

void suspended_deinit(struct suspended_stacks *suspended);
void suspended_add(struct suspended_stacks *suspended, const struct frame *frames, size_t count,
		   uint64_t instructions);

enum resume_match {
	MATCH_RETURN_ADDRESS, /* a call that is open returns to the target */
	MATCH_FUNCTION,	      /* the target is in a function that is open, as after setjmp */
};

/* How many of @count frames stay if the thread goes on at @target; 0 if none from @lowest fits. */
size_t frames_match(const struct frame *frames, size_t count, size_t lowest,
		    const struct transition *target, enum resume_match match);

bool suspended_has_match(const struct suspended_stacks *suspended, const struct transition *target,
			 enum resume_match match);
/* The candidates are now the stacks that match. */
void suspended_find(struct suspended_stacks *suspended, const struct transition *target,
		    enum resume_match match);
void suspended_forget_candidates(struct suspended_stacks *suspended);
/* The frame that the thread came back to returns to @address. First this, and then the next. */
void suspended_rule_out(struct suspended_stacks *suspended, uint64_t address);
void suspended_return(struct suspended_stacks *suspended);

/* The candidate that must be the stack that came back, or NULL. */
struct suspended_stack *suspended_proven(struct suspended_stacks *suspended);
/* One copy of @stack is running again. */
void suspended_remove(struct suspended_stacks *suspended, struct suspended_stack *stack);
