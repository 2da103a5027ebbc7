#include "util/profile/suspended.h"

/* A stack goes on in the routine that switched, or in one of the few that led to that. */
#define SWITCH_DEPTH 6

void suspended_deinit(struct suspended_stacks *suspended)
{
	array_for_each(stack, &suspended->list)
		array_deinit(&stack->frames);
	array_deinit(&suspended->list);
	suspended->candidates = 0;
}

static bool frames_are_equal(const struct frame *a, const struct frame *b, size_t count)
{
	while (count--) {
		if (a[count].function != b[count].function || a[count].origin != b[count].origin ||
		    a[count].return_address != b[count].return_address)
			return false;
	}
	return true;
}

void suspended_add(struct suspended_stacks *suspended, const struct frame *frames, size_t count,
		   uint64_t instructions)
{
	array_for_each(stack, &suspended->list) {
		if (stack->frames.count != count ||
		    !frames_are_equal(stack->frames.items, frames, count))
			continue;
		stack->copies++;
		/* Nothing will tell when the calls of the copy that comes back began. */
		array_for_each(frame, &stack->frames)
			frame->at_entry = false;
		return;
	}
	if (suspended->list.count == MAX_SUSPENDED_STACKS) {
		suspended->is_partial = true;
		return;
	}
	array_push(&suspended->list,
		   (struct suspended_stack){
			   .frames = { xmemdup(frames, count * sizeof(*frames)), count, count },
			   .instructions = instructions,
			   .copies = 1,
		   });
}

size_t frames_match(const struct frame *frames, size_t count, size_t lowest,
		    const struct transition *target, enum resume_match match)
{
	for (size_t depth = count; depth > lowest; depth--) {
		const struct frame *frame = &frames[depth - 1];

		if (match == MATCH_RETURN_ADDRESS && frame->return_address == target->to)
			return depth - 1;
		if (match == MATCH_FUNCTION &&
		    function_is_part_of(target->function, frame->function))
			return depth;
	}
	return 0;
}

static size_t stack_match(const struct suspended_stack *stack, const struct transition *target,
			  enum resume_match match)
{
	size_t count = stack->frames.count;

	return frames_match(stack->frames.items, count, count - min_u64(count, SWITCH_DEPTH),
			    target, match);
}

bool suspended_has_match(const struct suspended_stacks *suspended, const struct transition *target,
			 enum resume_match match)
{
	array_for_each(stack, &suspended->list) {
		if (stack_match(stack, target, match))
			return true;
	}
	return false;
}

void suspended_find(struct suspended_stacks *suspended, const struct transition *target,
		    enum resume_match match)
{
	suspended->candidates = 0;
	array_for_each(stack, &suspended->list) {
		stack->depth = stack_match(stack, target, match);
		stack->is_candidate = stack->depth;
		suspended->candidates += stack->is_candidate;
	}
}

void suspended_forget_candidates(struct suspended_stacks *suspended)
{
	array_for_each(stack, &suspended->list)
		stack->is_candidate = false;
	suspended->candidates = 0;
}

static bool candidate_may_return_to(const struct suspended_stack *stack, uint64_t address)
{
	if (!stack->depth)
		return true;

	const struct frame *call =
		&stack->frames.items[frames_chain_start(stack->frames.items, stack->depth)];

	return call->return_address == address ||
	       (call->return_address == FLOW_NO_ADDRESS && call->origin != FRAME_ENTRY);
}

void suspended_rule_out(struct suspended_stacks *suspended, uint64_t address)
{
	array_for_each(stack, &suspended->list) {
		if (stack->is_candidate && !candidate_may_return_to(stack, address)) {
			stack->is_candidate = false;
			suspended->candidates--;
		}
	}
	/* This stack was left before the trace began, or by another thread. */
	suspended->is_partial |= !suspended->candidates;
}

void suspended_return(struct suspended_stacks *suspended)
{
	array_for_each(stack, &suspended->list) {
		if (stack->is_candidate && stack->depth)
			stack->depth = frames_chain_start(stack->frames.items, stack->depth);
	}
}

struct suspended_stack *suspended_proven(struct suspended_stacks *suspended)
{
	if (suspended->candidates != 1 || suspended->is_partial)
		return NULL;
	array_for_each(stack, &suspended->list) {
		if (stack->is_candidate)
			return stack;
	}
	return NULL;
}

void suspended_remove(struct suspended_stacks *suspended, struct suspended_stack *stack)
{
	suspended_forget_candidates(suspended);
	if (--stack->copies)
		return;
	array_deinit(&stack->frames);
	*stack = suspended->list.items[--suspended->list.count];
}
