/*
 * A transition is a flow event as a call stack needs it: with the functions at both ends, and with
 * all that the code tells about the branch. Following one takes no look at any image, so it can be
 * put off, and be done by another process.
 */
#pragma once

#include "util/flow/event.h"
#include "util/profile/function.h"
#include "util/trace/recording.h"

/* The values of these two enums are stored. */
enum transition_kind {
	TRANSITION_NONE, /* the thread stays in its function, or the trace does not say */
	TRANSITION_CALL,
	TRANSITION_RETURN,
	TRANSITION_JUMP, /* or running on into the next function */
	TRANSITION_INTERRUPT,
	TRANSITION_BEGIN,
	TRANSITION_CUT, /* a gap, or the end of a snapshot */
	TRANSITION_KINDS,
};

enum transition_flag {
	TO_ENTRY = 1 << 0,    /* the first instruction of a function */
	TO_CALLEE = 1 << 1,   /* it counts as a call of the function */
	TO_STUB = 1 << 2,     /* code that only passes a call on */
	TO_NAMELESS = 1 << 3, /* code whose function has no known bounds */
	TO_UPROBES = 1 << 4,  /* where a return probe diverts a return to */
	BY_INDIRECT = 1 << 5, /* so it may leave any number of frames */
	BY_FAR = 1 << 6,      /* a branch between privilege levels */
	/* The stack pointer has just been loaded, so the target may be on another stack. */
	BY_NEW_STACK = 1 << 7,
	/* By a routine that is there to switch stacks, so even a return to its caller may. */
	BY_SWITCH = 1 << 8,
	BY_SCHEDULER = 1 << 9, /* of a runtime that moves stacks between threads */
	THEN_PAUSES = 1 << 10, /* tracing is off after it */
	TO_UNSPLIT = 1 << 11,  /* code that calls have not yet split; see call_digest.h */
	BY_GAP = 1 << 12,
};

struct transition {
	const struct function *source;	 /* of the run that it ends; NULL if there is none */
	const struct function *function; /* at ->to */
	const struct region *region;	 /* of ->from */
	uint64_t from;
	uint64_t to;	 /* with THEN_PAUSES, where the thread will go on */
	uint32_t window; /* of a TRANSITION_BEGIN; see recording_window_at() */
	uint16_t flags;
	uint8_t kind;
	uint8_t size; /* of the branch */
};

/* It belongs to one thread, as its function table does. */
struct transition_finder {
	struct function_table *functions;
	const struct recording *recording; /* or NULL */
	struct scanned_run *recent;
};

void transition_finder_init(struct transition_finder *finder, struct function_table *functions,
			    const struct recording *recording);
void transition_finder_deinit(struct transition_finder *finder);

/* @event is neither a notice nor a series. */
struct transition transition_of(struct transition_finder *finder, const struct flow_event *event);

/* Whether a jump into the middle of a function may leave frames, as longjmp does. */
static inline bool transition_may_unwind(const struct transition *transition)
{
	/* Without known bounds it may be a tail call too, and that must not unwind a real frame. */
	return (transition->flags & (BY_INDIRECT | TO_NAMELESS)) == BY_INDIRECT;
}

/* Whether the frame of @stub is still one when @transition has jumped on from it. */
static inline bool transition_keeps_stub(const struct transition *transition,
					 const struct function *stub)
{
	return transition->flags & TO_STUB || function_is_lazy_binder(transition->function, stub);
}

/* The flags of a transition into the middle of @function. */
static inline unsigned int function_target_flags(const struct function *function)
{
	return (function->is_stub ? TO_STUB : 0) |
	       (symbol_has_bounds(function->symbol) ? 0 : TO_NAMELESS);
}
