/*
 * Shadow call stacks, one for each thread, rebuilt from transitions.
 *
 * A trace has no stack pointer, so frames are matched by return address, and failing that by
 * function: a jump into the middle of a function that is on the stack unwinds to it, as longjmp
 * and exceptions do. A trace that starts in mid-stack learns its outer frames from later returns.
 * A gap closes all frames, and so do the end of a snapshot and a pause of the recording.
 *
 * When a thread goes to another stack, its frames are left and kept (suspended.h). They are entered
 * again once the trace proves that this stack came back. Until then it is as in mid-stack.
 */
#pragma once

#include "util/base/output.h"
#include "util/profile/suspended.h"
#include "util/session/session.h"

/* Deeper than this, a stack starts again as after a gap. 16 MiB of real stack hold no more. */
#define CALL_STACK_MAX_DEPTH (1 << 20)

/* How often stacks were not what the program had. The values are stored. */
enum stack_fault {
	STACK_RESTARTED, /* after a gap or a pause, or where a thread's trace starts in mid-stack */
	STACK_SHORTENED, /* by a limit */
	STACK_GUESSED,	 /* which frame a jump went to */
	STACK_UNKNOWN,	 /* which stack came back after a switch */
	STACK_FAULTS,
};

/* Why the trace lacks the start or the end of a call. */
enum cut_cause {
	CUT_BY_END, /* of the trace, of a snapshot or of the selection */
	CUT_BY_GAP,
	CUT_BY_PAUSE,
	CUT_BY_DEPTH,
	CUT_BY_SWITCH,
	CUT_CAUSES,
};

struct call_stacks;

struct call_stack {
	struct call_stacks *owner;
	const struct thread *thread; /* or NULL */
	ARRAY(struct frame) frames;  /* outermost first */
	uint64_t time, instructions;
	uint64_t cookie; /* for the observer */

	/* Where the thread was when tracing went off. */
	uint64_t paused_at;
	const struct region *paused_region;
	uint32_t window;	  /* see recording_window_at() */
	bool is_cut;		  /* the next frame restarts it */
	bool is_restarted;	  /* and it has been counted as that */
	bool has_guessed;	  /* so it may have too many frames */
	enum cut_cause cut_cause; /* of the last cut, if there was one */

	struct suspended_stacks suspended;
	enum frame_origin origin; /* of the frame with which this stack started */
	uint64_t serial;	  /* from 1; it tells threads apart */
	uint64_t switched_at;	  /* the thread's instructions then */
};

/* Any may be NULL. */
struct call_observer {
	/* These two are about the innermost frame. */
	void (*enter)(void *context, struct call_stack *stack, struct frame *frame);
	/* @is_cut: the trace broke off or the frame is suspended, and its call may go on. */
	void (*leave)(void *context, struct call_stack *stack, struct frame *frame, bool is_cut);
	void *context;
	/* The outermost frame has turned out to be the last of these, which are entered next. */
	void (*identify)(void *context, const struct frame *frames, size_t count);
};

struct call_stacks {
	struct transition_finder finder;
	struct call_observer observer;
	struct hashmap stacks;
	struct call_stack *current;
	uint64_t serials;
	uint64_t switcher; /* the serial of the last thread that went back to a stack */
	bool may_share;	   /* two threads have, so a stack may come back on either */
	const struct share
		*share; /* in a timed walk, that of the event that is being taken, or NULL */
	uint64_t faults[STACK_FAULTS]; /* but for STACK_UNKNOWN, which takes hindsight */
};

/* @recording and @observer may be NULL. @stacks does not move between these two calls. */
void call_stacks_init(struct call_stacks *stacks, struct function_table *functions,
		      const struct recording *recording, const struct call_observer *observer);
void call_stacks_deinit(struct call_stacks *stacks);

/* The stack of @thread, which may be NULL. It does not move. */
struct call_stack *call_stacks_of(struct call_stacks *stacks, const struct thread *thread);
/* Takes an event of FLOW_CALLS or FLOW_BRANCHES. */
void call_stacks_take(struct call_stacks *stacks, const struct flow_event *event);
/* The @instructions of its run are added to @stack before the transition changes that. */
void call_stack_follow(struct call_stack *stack, const struct transition *transition,
		       uint64_t instructions);
/* Enters a copy of @frame. */
void call_stack_push(struct call_stack *stack, const struct frame *frame);
/* Leaves the frames of @stack, whose calls may go on. */
void call_stack_cut(struct call_stack *stack, enum cut_cause cause);
/* The same for every stack, at the end of the trace. */
void call_stacks_finish(struct call_stacks *stacks);
/* Makes @stack that of a thread that has not run yet. */
void call_stack_reset(struct call_stack *stack);

/* @context is the observer's, and @stack that of the event's thread. */
typedef void event_watcher(void *context, struct call_stack *stack, const struct flow_event *event);

/*
 * A pass over a session's trace, in time order, that keeps the call stacks of its threads. All
 * members but the first two may be left out.
 */
struct call_walk {
	struct function_table *functions;
	struct call_observer observer;
	event_watcher *before, *after; /* an event changes its stack */
	bool every_branch;	       /* else the events are those of FLOW_CALLS */
	bool is_timed; /* with ->every_branch: runs have shares, and there are waits */
	const struct output *output; /* the walk ends early once this has failed */
};

/* Every frame that is entered is left by the end, after which the stacks are gone. */
MUST_CHECK struct error *call_walk(struct session *session, const struct call_walk *walk);
