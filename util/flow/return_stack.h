/* The nodes that calls will return to, as the trace unit remembers them to compress returns. */
#pragma once

#include <string.h>

#include "util/base/common.h"

/* No trace unit remembers more. */
#define RETURN_STACK_KEPT 64
#define RETURN_STACK_LIMIT 512
/* How many entries may be written above the top at once. */
#define RETURN_STACK_SLACK 4
/* How many may be read at once, from the top down. */
#define RETURN_STACK_LOOK_BACK 4

struct return_stack {
	uint32_t depth;
	/* The top is nodes[depth]. nodes[0] and what lies below it are 0, which is no node. */
	uint32_t *nodes;
	uint32_t room[RETURN_STACK_LOOK_BACK + RETURN_STACK_LIMIT + RETURN_STACK_SLACK];
};

/* @stack is zeroed, and does not move. */
static inline void return_stack_init(struct return_stack *stack)
{
	stack->nodes = &stack->room[RETURN_STACK_LOOK_BACK - 1];
}

/* The entries that may be read at once, of which @top is the last. */
static inline const uint32_t *return_stack_recent(const uint32_t *top)
{
	return top - (RETURN_STACK_LOOK_BACK - 1);
}

/* Forgets the oldest entries. */
static inline void return_stack_trim(struct return_stack *stack)
{
	if (stack->depth <= RETURN_STACK_KEPT)
		return;
	memmove(&stack->nodes[1], &stack->nodes[1 + stack->depth - RETURN_STACK_KEPT],
		RETURN_STACK_KEPT * sizeof(stack->nodes[0]));
	stack->depth = RETURN_STACK_KEPT;
}

static inline void return_stack_push(struct return_stack *stack, uint32_t node)
{
	if (stack->depth >= RETURN_STACK_LIMIT)
		return_stack_trim(stack);
	stack->nodes[++stack->depth] = node;
}

/* Returns 0 if it is empty. */
static inline uint32_t return_stack_pop(struct return_stack *stack)
{
	return stack->depth ? stack->nodes[stack->depth--] : 0;
}
