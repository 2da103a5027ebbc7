/*
 * A path is a memoised transition over many nodes at once.
 *
 * It is the way that the program once went from a node, its head: through conditional branches,
 * indirect ones, calls and returns. What that way needed from the trace and from the return stack
 * is kept, so that three comparisons tell how far the program keeps to it another time, and so by
 * which exit it leaves. An exit knows where to go on, what becomes of the return stack, and how
 * often it was used.
 *
 * There is an exit for each outcome that may differ, one for the end, and one for each guard. A
 * guard is an indirect branch, which may have another target, or a return from a call that was
 * made before the head, which may find another node on the stack.
 */
#pragma once

#include "util/flow/hops.h"
#include "util/flow/queue.h"
#include "util/flow/return_stack.h"

/* One look at the queue then serves two paths in a row. */
#define PATH_MAX_OUTCOMES 28
#define PATH_MAX_TARGETS QUEUE_LOOK_AHEAD
#define PATH_MAX_POPS RETURN_STACK_LOOK_BACK
#define PATH_MAX_STEPS 96

/* What a link has in place of a path's offset, and what it then has in place of a pattern. */
enum link_kind {
	LINK_TO_NODE,	   /* a node that had no path */
	LINK_UNRESOLVED,   /* a conditional branch's node, times two, plus the outcome */
	LINK_REFUSES,	   /* nothing; the walker has to go node by node */
	LINK_TAKES_TARGET, /* the node of the indirect branch */
	LINK_POPS,	   /* nothing */
};

/* With the pattern at hand, choosing an exit does not wait for a load from the path. */
struct path_link {
	union {
		uint32_t pattern;
		uint32_t node;
	};
	uint32_t offset; /* in the path set, or an enum link_kind */
};

/* Its numbers are sums from the head on, and include the branch by which it leaves. */
struct path_exit {
	struct path_link next;
	union {
		uint16_t last_tick;
		struct { /* where nothing is counted */
			uint8_t hops;
			uint8_t instructions; /* after the last of those */
		};
	};
	uint8_t credit; /* the uses that are left until path_attend() is due */
	uint8_t outcomes, targets;
	uint8_t pops, pushes; /* what is left of the return stack's changes, in this order */
	uint8_t pushed;	      /* where those nodes are: so many exits further on */
};

/* What running does not need of an exit. */
struct exit_account {
	uint32_t granted; /* its count, plus its credit */
	uint16_t first_tick;
};

struct path_step {
	uint32_t node : NODE_BITS;
	uint32_t taken : 1;
	uint32_t takes_outcome : 1;
	uint32_t takes_target : 1;
	uint32_t pops : 1; /* from the stack as it was at the head */
};

struct path {
	uint32_t target_keys[PATH_MAX_TARGETS]; /* as if the head were at position 0 */
	uint32_t return_sites[PATH_MAX_POPS];	/* the top of the stack, as it lies there */
	/* The outcomes from the top down, and a stop bit. 0 once another path has replaced it. */
	uint32_t pattern;
	uint32_t head : NODE_BITS;
	uint32_t is_longest : 1; /* recording it again would not make it longer */
	uint32_t is_listed : 1;	 /* among those that have counts */
	/* The exits of outcomes and the end come first. These are the indices of the others. */
	uint8_t first_target_exit, first_pop_exit, exit_count;
	uint8_t accounts;    /* where they are, counted in exits */
	uint8_t step_count;  /* one more follows, with only the node at the end */
	uint8_t forerunners; /* the paths that this head had before */
	/* Then come the pushed nodes, the accounts, the steps and any hops. */
	_Alignas(16) struct path_exit exits[];
};

static inline unsigned int path_end_exit(const struct path *path)
{
	return path->first_target_exit - 1;
}

static inline struct exit_account *path_accounts(struct path *path)
{
	return (struct exit_account *)&path->exits[path->accounts];
}

static inline struct path_step *path_steps(struct path *path)
{
	return (struct path_step *)&path_accounts(path)[path->exit_count];
}

static inline struct hop *path_hops(struct path *path)
{
	return (struct hop *)&path_steps(path)[path->step_count + 1];
}

static inline uint32_t path_exit_count(struct path *path, unsigned int index)
{
	return path_accounts(path)[index].granted - path->exits[index].credit;
}
