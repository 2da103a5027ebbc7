#include "util/profile/call_stack.h"

/* A system call that is restarted resumes at most this far before where it stopped. */
#define MAX_SYSTEM_CALL_SIZE 4

ALWAYS_INLINE void stack_leave(struct call_stack *stack, bool is_cut)
{
	const struct call_observer *observer = &stack->owner->observer;

	if (observer->leave)
		observer->leave(observer->context, stack, array_last(&stack->frames), is_cut);
	stack->frames.count--;
}

static void stack_unwind(struct call_stack *stack, size_t depth, bool is_cut)
{
	while (stack->frames.count > depth)
		stack_leave(stack, is_cut);
}

void call_stack_cut(struct call_stack *stack, enum cut_cause cause)
{
	struct suspended_stacks *suspended = &stack->suspended;

	stack->is_cut |= stack->frames.count;
	stack->cut_cause = cause;
	stack_unwind(stack, 0, true);
	/* Any of them may have run in the meantime. */
	suspended->is_partial |= suspended->list.count;
	suspended_forget_candidates(suspended);
}

static void stack_start(struct call_stack *stack, enum frame_origin origin)
{
	stack->owner->faults[STACK_RESTARTED] += stack->is_cut;
	if (origin != FRAME_INFERRED) {
		stack->is_restarted = stack->is_cut;
		stack->origin = origin;
		stack->switched_at = stack->instructions;
	}
	stack->is_cut = false;
}

inline void call_stack_push(struct call_stack *stack, const struct frame *frame)
{
	const struct call_observer *observer = &stack->owner->observer;

	if (unlikely(stack->frames.count == CALL_STACK_MAX_DEPTH)) {
		stack->owner->faults[STACK_SHORTENED]++;
		stack->cut_cause = CUT_BY_DEPTH;
		stack_unwind(stack, 0, true);
	}
	array_push(&stack->frames, *frame);
	if (unlikely(stack->frames.count == 1))
		stack_start(stack, frame->origin);
	if (observer->enter)
		observer->enter(observer->context, stack, array_last(&stack->frames));
}

static inline const struct function *stack_function(const struct call_stack *stack)
{
	return stack->frames.count ? array_last(&stack->frames)->function : NULL;
}

/* The frame that @transition enters. Its caller is the innermost one, if there is any. */
ALWAYS_INLINE struct frame stack_new_frame(const struct call_stack *stack,
					   const struct transition *transition,
					   enum frame_origin origin, uint64_t return_address)
{
	return (struct frame){
		.function = transition->function,
		.caller = origin < FRAME_FOUND ? stack_function(stack) : NULL,
		.origin = origin,
		.at_entry = transition->flags & TO_CALLEE,
		.is_stub = transition->flags & TO_STUB,
		.is_run_into = transition->kind == TRANSITION_NONE,
		.is_resumed = origin == FRAME_SWITCHED ||
			      (origin == FRAME_INFERRED && stack->origin == FRAME_SWITCHED),
		.site = origin < FRAME_FOUND ? transition->from : FLOW_NO_ADDRESS,
		.return_address = return_address,
		.site_region = transition->region,
		.time = stack->time,
		.instructions = stack->instructions,
	};
}

ALWAYS_INLINE void stack_enter(struct call_stack *stack, const struct transition *transition,
			       enum frame_origin origin, uint64_t return_address)
{
	const struct frame frame = stack_new_frame(stack, transition, origin, return_address);

	call_stack_push(stack, &frame);
}

/* The frames of the innermost chain of tail calls return together. */
static size_t stack_chain_start(const struct call_stack *stack)
{
	return frames_chain_start(stack->frames.items, stack->frames.count);
}

static size_t stack_match(const struct call_stack *stack, size_t lowest,
			  const struct transition *transition, enum resume_match match)
{
	return frames_match(stack->frames.items, stack->frames.count, lowest, transition, match);
}

static void stack_guess(struct call_stack *stack)
{
	stack->owner->faults[STACK_GUESSED]++;
	stack->has_guessed = true;
}

/* Frames that never return were left by a guess, or by a jump that looked like a tail call. */
static void stack_note_stale_frames(struct call_stack *stack)
{
	stack->owner->faults[STACK_GUESSED] += !stack->has_guessed;
	stack->has_guessed = false;
}

/* Unwinds to the innermost frame from @lowest up that the target is part of, if there is one. */
static bool stack_unwind_to_function(struct call_stack *stack, const struct transition *transition,
				     size_t lowest)
{
	size_t depth = stack_match(stack, lowest, transition, MATCH_FUNCTION);

	if (!depth)
		return false;
	/* In a recursion, longjmp or an exception may as well have gone to an outer frame. */
	if (depth <= stack_chain_start(stack) &&
	    frames_match(stack->frames.items, frames_chain_start(stack->frames.items, depth), 0,
			 transition, MATCH_FUNCTION))
		stack_guess(stack);
	stack_unwind(stack, depth, false);
	if (stack_function(stack) != transition->function)
		stack_enter(stack, transition, FRAME_JUMP, FLOW_NO_ADDRESS);
	return true;
}

/* Leaves the innermost frame that returns to the target, if there is one, and those within it. */
static bool stack_unwind_to_address(struct call_stack *stack, const struct transition *transition)
{
	size_t depth = stack_match(stack, 0, transition, MATCH_RETURN_ADDRESS);

	if (depth)
		stack_unwind(stack, depth, false);
	return depth;
}

/* Nothing tells whether the target starts a function, or which one it is in. */
static bool transition_has_vague_target(const struct transition *transition)
{
	return (transition->flags & (TO_NAMELESS | TO_ENTRY)) == TO_NAMELESS;
}

/* Stack switches. */

static void stack_leave_suspended(struct call_stack *stack, size_t depth)
{
	while (stack->frames.count > depth) {
		array_last(&stack->frames)->is_suspended = true;
		stack_leave(stack, true);
	}
}

/* Keeps the frames from @depth on as a stack that may come back, and leaves them. */
static void stack_suspend(struct call_stack *stack, size_t depth)
{
	struct frame *frames = &stack->frames.items[depth];

	frames->origin = depth ? FRAME_ENTRY : stack->origin;
	frames->caller = NULL;
	frames->site = frames->return_address = FLOW_NO_ADDRESS;
	suspended_forget_candidates(&stack->suspended);
	suspended_add(&stack->suspended, frames, stack->frames.count - depth, stack->instructions);
	stack_leave_suspended(stack, depth);
}

/* If it is proven which stack the thread has come to, puts that in the place of its frames. */
static bool stack_restore(struct call_stack *stack)
{
	const struct call_observer *observer = &stack->owner->observer;
	struct suspended_stack *known = suspended_proven(&stack->suspended);

	if (!known)
		return false;

	size_t depth = known->depth;
	uint64_t elsewhere = (stack->frames.count ? stack->switched_at : stack->instructions) -
			     known->instructions;

	if (depth && stack->frames.count && observer->identify)
		observer->identify(observer->context, known->frames.items, depth);
	if (depth)
		stack_leave_suspended(stack, 0);
	/* The frames past ->depth have returned, without the thread having been seen in them. */
	for (size_t i = 0; i < depth; i++) {
		struct frame frame = known->frames.items[i];

		frame.is_resumed = true;
		frame.instructions += elsewhere;
		call_stack_push(stack, &frame);
	}
	suspended_remove(&stack->suspended, known);
	return depth;
}

/* The thread has come to a stack of which nothing is known. */
static void stack_switch_to_new(struct call_stack *stack, const struct transition *transition)
{
	stack_suspend(stack, 0);
	stack_enter(stack, transition, transition->flags & TO_ENTRY ? FRAME_ENTRY : FRAME_SWITCHED,
		    FLOW_NO_ADDRESS);
}

/* If a suspended stack can go on at the target, switches to it. The one that is left may too. */
static bool stack_switch_back(struct call_stack *stack, const struct transition *transition,
			      enum resume_match match)
{
	struct call_stacks *all = stack->owner;

	if (!suspended_has_match(&stack->suspended, transition, match))
		return false;
	all->may_share |= all->switcher && all->switcher != stack->serial;
	all->switcher = stack->serial;
	stack->suspended.is_partial |= all->may_share;
	stack_suspend(stack, 0);
	suspended_find(&stack->suspended, transition, match);
	if (!stack_restore(stack))
		stack_enter(stack, transition, FRAME_SWITCHED, FLOW_NO_ADDRESS);
	return true;
}

/* The same where the target is the return address of a call on the thread's own stack. */
static bool stack_switch_to_caller(struct call_stack *stack, const struct transition *transition)
{
	size_t depth = stack_match(stack, 0, transition, MATCH_RETURN_ADDRESS);

	if (!depth)
		return false;
	/* That call started a coroutine on a stack of its own, which now yields. */
	if (depth < stack_chain_start(stack))
		stack_suspend(stack, depth);
	else if (stack->suspended.is_partial)
		stack_switch_to_new(stack, transition);
	else
		stack_unwind(stack, depth, false);
	return true;
}

static void stack_jump(struct call_stack *stack, const struct transition *transition);

/* The stack pointer has been loaded. */
static void stack_switch(struct call_stack *stack, const struct transition *transition)
{
	stack->suspended.is_partial |= transition->flags & BY_SCHEDULER;
	if (stack_switch_back(stack, transition, MATCH_RETURN_ADDRESS) ||
	    stack_switch_to_caller(stack, transition))
		return;
	if (transition_has_vague_target(transition)) {
		stack_guess(stack);
		stack_jump(stack, transition);
	} else if (transition->flags & TO_ENTRY ||
		   !(stack_switch_back(stack, transition, MATCH_FUNCTION) ||
		     stack_unwind_to_function(stack, transition, 0))) {
		stack_switch_to_new(stack, transition);
	}
}

/* Jumps. */

/* A PLT stub has jumped on: the function that it stands for takes over its frame. */
static void stack_pass_stub(struct call_stack *stack, const struct transition *transition)
{
	struct frame frame = *array_last(&stack->frames);

	stack_leave(stack, false);
	frame.is_stub = transition_keeps_stub(transition, frame.function);
	frame.function = transition->function;
	if (unlikely(frame.origin == FRAME_INFERRED))
		frame.origin = stack->origin;
	frame.at_entry = frame.origin == FRAME_CALL || transition->flags & TO_ENTRY;
	frame.is_resumed = false;
	frame.time = stack->time;
	frame.instructions = stack->instructions;
	call_stack_push(stack, &frame);
}

/*
 * If the callee is already in this chain of tail calls, drops that frame, so cycles do not pile up.
 */
static void stack_tail_call(struct call_stack *stack, const struct transition *transition)
{
	const struct frame *frames = stack->frames.items;
	const struct frame frame = stack_new_frame(stack, transition, FRAME_JUMP, FLOW_NO_ADDRESS);

	for (size_t index = stack->frames.count - 1; index && frames[index].origin == FRAME_JUMP;
	     index--) {
		if (frames[index].function == transition->function) {
			stack_unwind(stack, index, false);
			break;
		}
	}
	call_stack_push(stack, &frame);
}

/* A jump into the middle of another function: a cold part, shared code, longjmp or an exception. */
static void stack_jump_far(struct call_stack *stack, const struct transition *transition)
{
	if (stack_unwind_to_function(stack, transition, stack_chain_start(stack)))
		return;
	if (transition_may_unwind(transition) &&
	    (stack_switch_back(stack, transition, MATCH_RETURN_ADDRESS) ||
	     stack_unwind_to_function(stack, transition, 0)))
		return;
	stack_enter(stack, transition, FRAME_JUMP, FLOW_NO_ADDRESS);
}

static void stack_jump(struct call_stack *stack, const struct transition *transition)
{
	if (!stack->frames.count)
		stack_enter(stack, transition, FRAME_FOUND, FLOW_NO_ADDRESS);
	else if (stack_function(stack) == transition->function)
		return;
	else if (array_last(&stack->frames)->is_stub)
		stack_pass_stub(stack, transition);
	else if (transition->flags & TO_ENTRY)
		stack_tail_call(stack, transition);
	else
		stack_jump_far(stack, transition);
}

/* Returns. */

/* The kernel will send the thread on to where the frame was to return to. */
static void stack_return_to_uprobes(struct call_stack *stack, const struct transition *transition)
{
	size_t start = stack_chain_start(stack);

	stack->paused_at = stack->frames.items[start].return_address;
	stack->paused_region = stack->frames.items[start].site_region;
	stack_unwind(stack, start, false);
	if (!start)
		stack_enter(stack, transition, FRAME_INFERRED, FLOW_NO_ADDRESS);
}

/* The outermost frame returns, which shows its caller and may show which stack this is. */
static void stack_return_from_outermost(struct call_stack *stack,
					const struct transition *transition)
{
	if (stack->origin == FRAME_SWITCHED) {
		suspended_rule_out(&stack->suspended, transition->to);
		if (stack_restore(stack) && stack_unwind_to_address(stack, transition))
			return;
		suspended_return(&stack->suspended);
	} else if (stack->origin == FRAME_FOUND && !stack->is_restarted) {
		/* The thread began with callers that its trace lacks, as the child of a fork does.
		 */
		stack->owner->faults[STACK_RESTARTED]++;
		stack->is_restarted = stack->suspended.is_partial = true;
	}
	stack_unwind(stack, 0, false);
	stack_enter(stack, transition, stack->origin == FRAME_ENTRY ? FRAME_ENTRY : FRAME_INFERRED,
		    FLOW_NO_ADDRESS);
}

/* No call on the stack returns to the target. */
static void stack_return_elsewhere(struct call_stack *stack, const struct transition *transition)
{
	size_t start = stack_chain_start(stack);

	/* A signal handler returns to a trampoline, which is part of the interruption. */
	if (stack->frames.items[start].origin == FRAME_INTERRUPT) {
		stack->frames.items[start].has_returned = true;
		stack_jump(stack, transition);
		return;
	}
	if (!start && !(array_last(&stack->frames)->is_stub && transition->flags & TO_ENTRY)) {
		stack_return_from_outermost(stack, transition);
	} else if (transition->flags & BY_FAR || transition_has_vague_target(transition)) {
		if (!(transition->flags & BY_FAR))
			stack_guess(stack);
		stack_unwind(stack, start, false);
		stack_jump(stack, transition);
	} else if (transition->flags & TO_ENTRY || transition->function == transition->source) {
		/* The address was pushed, so this is a jump. */
		stack_jump(stack, transition);
	} else if (!stack_switch_back(stack, transition, MATCH_RETURN_ADDRESS) &&
		   !stack_unwind_to_function(stack, transition, 0)) {
		stack_switch_to_new(stack, transition);
	}
}

static void stack_return(struct call_stack *stack, const struct transition *transition)
{
	size_t start = stack_chain_start(stack);
	bool is_expected = start && stack->frames.items[start].return_address == transition->to;
	bool skips_call = stack->frames.items[start].origin == FRAME_CALL &&
			  !stack->frames.items[start].is_stub && !(transition->flags & BY_FAR);

	if (likely(is_expected && !(transition->flags & BY_SWITCH)))
		stack_unwind(stack, start, false);
	else if (transition->flags & TO_UPROBES)
		stack_return_to_uprobes(stack, transition);
	else if (transition->flags & BY_SWITCH || (start && transition->flags & BY_NEW_STACK))
		stack_switch(stack, transition);
	else if (!stack_unwind_to_address(stack, transition))
		stack_return_elsewhere(stack, transition);
	else if (skips_call)
		stack_note_stale_frames(stack);
}

/* Tracing off and on. */

/* Nothing in a trace marks an exec, but only these system calls do not come back. */
static bool function_executes(const struct function *function)
{
	return function->symbol && strstr(function->symbol->raw_name, "execve");
}

static bool transition_is_to_handler(const struct transition *transition)
{
	return transition->from != FLOW_NO_ADDRESS &&
	       transition->from - transition->to > MAX_SYSTEM_CALL_SIZE &&
	       transition->flags & (TO_NAMELESS | TO_ENTRY);
}

/* A handler has returned, but has set where the thread goes on. That is now the interruption. */
static void stack_leave_handler(struct call_stack *stack, struct transition *transition)
{
	size_t start = stack_chain_start(stack);
	const struct frame *handler = &stack->frames.items[start];

	if (!start || !handler->has_returned)
		return;
	transition->from = handler->return_address;
	transition->region = handler->site_region;
	stack_unwind(stack, start, false);
}

/* Tracing is on again: where it went off, in a signal handler, or after one. */
static void stack_resume(struct call_stack *stack, struct transition transition)
{
	if (transition.window != stack->window)
		call_stack_cut(stack, CUT_BY_PAUSE);
	stack->window = transition.window;

	const struct function *current = stack_function(stack);

	transition.from = stack->paused_at;
	transition.region = stack->paused_region;
	stack->paused_at = FLOW_NO_ADDRESS;
	if (current &&
	    (transition.to == transition.from || stack_unwind_to_address(stack, &transition)))
		return;
	if (current)
		stack_leave_handler(stack, &transition);
	if (current && function_executes(current) && current != transition.function) {
		stack_unwind(stack, 0, false);
		suspended_deinit(&stack->suspended);
	}
	if (stack->frames.count && transition_is_to_handler(&transition))
		stack_enter(stack, &transition, FRAME_INTERRUPT, transition.from);
	else
		stack_jump(stack, &transition);
}

/* The run that @transition ends is in another function than the innermost frame. */
static void stack_settle(struct call_stack *stack, const struct transition *transition)
{
	stack_jump(stack, &(struct transition){
				  .function = transition->source,
				  .region = transition->region,
				  .from = transition->from,
				  .flags = function_target_flags(transition->source) | BY_INDIRECT,
			  });
}

void call_stack_follow(struct call_stack *stack, const struct transition *transition,
		       uint64_t instructions)
{
	if (unlikely(transition->source && transition->source != stack_function(stack)))
		stack_settle(stack, transition);
	stack->instructions += instructions;
	switch (transition->kind) {
	case TRANSITION_CALL:
		if (unlikely(transition->flags & BY_SWITCH))
			stack_switch(stack, transition);
		else
			stack_enter(stack, transition, FRAME_CALL,
				    transition->from + transition->size);
		break;
	case TRANSITION_RETURN:
		stack_return(stack, transition);
		break;
	case TRANSITION_JUMP:
		/* The lazy binder restores the stack pointer before it passes the call on. */
		if (transition->flags & BY_NEW_STACK && !array_last(&stack->frames)->is_stub)
			stack_switch(stack, transition);
		else
			stack_jump(stack, transition);
		break;
	case TRANSITION_INTERRUPT:
		stack_enter(stack, transition, FRAME_INTERRUPT, transition->from);
		break;
	case TRANSITION_BEGIN:
		stack_resume(stack, *transition);
		break;
	case TRANSITION_CUT:
		call_stack_cut(stack, transition->flags & BY_GAP ? CUT_BY_GAP : CUT_BY_END);
		break;
	default:
		break;
	}
	if (transition->flags & THEN_PAUSES) {
		stack->paused_at = transition->to;
		stack->paused_region = transition->region;
	}
}

void call_stack_reset(struct call_stack *stack)
{
	const struct recording *recording = stack->owner->finder.recording;
	bool is_excerpt =
		recording && (recording->mode != RECORDING_FULL || recording->starts_midway);

	stack->cut_cause = CUT_BY_END;
	stack_unwind(stack, 0, true);
	array_deinit(&stack->frames);
	suspended_deinit(&stack->suspended);
	*stack = (struct call_stack){ .owner = stack->owner,
				      .thread = stack->thread,
				      .serial = ++stack->owner->serials,
				      .paused_at = FLOW_NO_ADDRESS,
				      .is_cut = is_excerpt,
				      .suspended.is_partial = is_excerpt };
}
