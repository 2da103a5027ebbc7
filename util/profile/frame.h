/* A frame of a shadow stack (call_stack.h). */
#pragma once

#include "util/profile/function.h"

/* The values are stored. From FRAME_FOUND on, a frame is the outermost of its stack. */
enum frame_origin {
	FRAME_CALL,
	FRAME_JUMP,	 /* a tail call, or a part of the function below; they return together */
	FRAME_INTERRUPT, /* a signal or interrupt handler */
	FRAME_FOUND,	 /* the trace started in it */
	FRAME_INFERRED,	 /* the former outermost frame returned into it, so it was its caller */
	FRAME_ENTRY,	 /* a coroutine started with it, so it has no caller */
	FRAME_SWITCHED,	 /* the thread came to it on another stack, whose callers are not known */
};

struct frame {
	const struct function *function;
	/* NULL if unknown. In a cycle of tail calls it need not be the frame below. */
	const struct function *caller;
	enum frame_origin origin;
	bool at_entry;	   /* it was entered at its first instruction, so this is a call of it */
	bool is_stub;	   /* the function that it jumps to takes its place */
	bool is_run_into;  /* no branch led to it, and ->site is in the function itself */
	bool is_resumed;   /* it is entered to go on with a call that began earlier */
	bool is_suspended; /* it is left because the thread goes to another stack */
	bool has_returned; /* of a signal handler: the thread is in the trampoline */
	/* Where its caller was, and where that goes on; FLOW_NO_ADDRESS if unknown. */
	uint64_t site, return_address;
	const struct region *site_region;
	/* Of the thread, on entry. Instructions that ran on other stacks since are added. */
	uint64_t time, instructions;
};

/* Where the chain of tail calls that ends with the last of @count frames starts. */
static inline size_t frames_chain_start(const struct frame *frames, size_t count)
{
	size_t index = count - 1;

	while (index && frames[index].origin == FRAME_JUMP)
		index--;
	return index;
}
