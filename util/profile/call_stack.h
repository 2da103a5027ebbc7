/*
 * Shadow call stacks, one for each thread, rebuilt from flow events of any detail.
 *
 * A trace has no stack pointer, so frames are matched by return address, and failing that by
 * function: a jump into the middle of a function that is on the stack unwinds to it, as longjmp
 * and exceptions do. A trace that starts in mid-stack learns its outer frames from later returns.
 * A gap closes all frames, and so does the end of a snapshot.
 */
#pragma once

#include "util/base/output.h"
#include "util/flow/call_log.h"
#include "util/profile/function.h"
#include "util/session/session.h"

/* Deeper than this, a stack starts again as after a gap. */
#define CALL_STACK_MAX_DEPTH 65536

enum frame_origin {
	FRAME_CALL,
	FRAME_JUMP,	 /* a tail call, or a part of the function below; they return together */
	FRAME_INTERRUPT, /* a signal or interrupt handler */
	FRAME_FOUND,	 /* the trace started in it */
	FRAME_INFERRED,	 /* the former outermost frame returned into it, so it was its caller */
};

struct frame {
	const struct function *function;
	/* NULL if unknown. In a cycle of tail calls it need not be the frame below. */
	const struct function *caller;
	enum frame_origin origin;
	bool at_entry; /* it was entered at its first instruction, so this is a call of it */
	bool is_stub;  /* the function that it jumps to takes its place */
	/* Where its caller was, and where that goes on; FLOW_NO_ADDRESS if unknown. */
	uint64_t site, return_address;
	const struct region *site_region;
	uint64_t time, instructions; /* of the thread, on entry */
	uint64_t self;		     /* instructions that have run in the frame itself */
	/*
	 * For the observer. On entry it holds what the observer left in the last frame that this
	 * branch entered, or 0, which makes a good guess at where to count this one.
	 */
	uint64_t cookie;
};

struct call_stacks;

struct call_stack {
	struct call_stacks *owner;
	const struct thread *thread; /* or NULL */
	ARRAY(struct frame) frames;  /* outermost first */
	uint64_t time, instructions;
	uint64_t cookie; /* for the observer */

	bool is_settled; /* the next run is known to be in the innermost frame */
	/* Where the thread was when tracing went off. */
	uint64_t paused_at;
	const struct region *paused_region;
};

/* Each is about the innermost frame. Either may be NULL. */
struct call_observer {
	void (*enter)(void *context, struct call_stack *stack, struct frame *frame);
	/* @is_cut: the trace broke off, and the function may not have ended. */
	void (*leave)(void *context, struct call_stack *stack, struct frame *frame, bool is_cut);
	void *context;
};

struct call_stacks {
	struct function_table *functions;
	struct call_observer observer;
	struct hashmap stacks;
	struct call_stack *current;
	uint64_t instructions;		/* of all */
	struct transition *transitions; /* a cache, by the run that a call event names */
	size_t transition_count;
};

/* @observer may be NULL. @stacks does not move between these two calls. */
void call_stacks_init(struct call_stacks *stacks, struct function_table *functions,
		      const struct call_observer *observer);
void call_stacks_deinit(struct call_stacks *stacks);

/* The stack of @thread, which may be NULL. It does not move. */
struct call_stack *call_stacks_of(struct call_stacks *stacks, const struct thread *thread);
/* A run's instructions are added to its stack before its branch enters or leaves a frame. */
void call_stacks_take(struct call_stacks *stacks, const struct flow_event *event);
/* Leaves the frames of @stack as at a gap. */
void call_stack_cut(struct call_stack *stack);
/* The same for every stack. */
void call_stacks_finish(struct call_stacks *stacks);

/* Hears now and then how many of all instructions have been walked. */
struct progress_listener {
	void (*update)(void *context, uint64_t done, uint64_t total);
	void *context;
	uint64_t total;
};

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
	bool coarse_time;	       /* see struct stream_options */
	const struct progress_listener *listener;
	const struct output *output; /* the walk ends early once this has failed */
};

/* Every frame that is entered is left by the end, after which the stacks are gone. */
MUST_CHECK struct error *call_walk(struct session *session, const struct call_walk *walk);
