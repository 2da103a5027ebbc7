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

/* A zeroed one is empty. */
struct return_stack {
	uint32_t depth;
	/* The floor and what lies below it are 0, which is no node. The top is ->depth above it. */
	uint32_t room[RETURN_STACK_LOOK_BACK + RETURN_STACK_LIMIT + RETURN_STACK_SLACK];
};

#define RETURN_STACK_FLOOR (RETURN_STACK_LOOK_BACK - 1)

static inline uint32_t *return_stack_floor(struct return_stack *stack)
{
	return &stack->room[RETURN_STACK_FLOOR];
}

/*
 * No superblock starts with the top there or above. So only return_stack_push() trims a deep stack,
 * and what is forgotten does not depend on which superblocks there are.
 */
static inline const uint32_t *return_stack_limit(const struct return_stack *stack)
{
	return &stack->room[RETURN_STACK_FLOOR + RETURN_STACK_LIMIT - RETURN_STACK_SLACK];
}

/* The entry that is @distance below the top. */
static inline uint32_t return_stack_at(const struct return_stack *stack, uint32_t distance)
{
	return stack->room[RETURN_STACK_FLOOR + stack->depth - distance];
}

/* Forgets the oldest entries. */
static inline void return_stack_trim(struct return_stack *stack)
{
	uint32_t *oldest = return_stack_floor(stack) + 1;

	if (stack->depth <= RETURN_STACK_KEPT)
		return;
	memmove(oldest, oldest + stack->depth - RETURN_STACK_KEPT,
		RETURN_STACK_KEPT * sizeof(*oldest));
	stack->depth = RETURN_STACK_KEPT;
}

static inline void return_stack_push(struct return_stack *stack, uint32_t node)
{
	if (stack->depth >= RETURN_STACK_LIMIT)
		return_stack_trim(stack);
	return_stack_floor(stack)[++stack->depth] = node;
}

/* Returns 0 if it is empty. */
static inline uint32_t return_stack_pop(struct return_stack *stack)
{
	return stack->depth ? return_stack_floor(stack)[stack->depth--] : 0;
}
