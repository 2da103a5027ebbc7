/*
 * Paths: memoised transitions over many nodes at once.
 *
 * A node that is entered often becomes the head of a path, which follows the likelier outcome of
 * each branch, through calls and their returns. The path's pattern is those outcomes. Comparing it
 * with the queued ones tells in one step how far the program kept to the path, and so by which exit
 * it left. An exit knows where to go on, what the return stack has gained, and how often it was
 * used. Only when the counter settles are those counts spread over the nodes.
 *
 * What is likely changes, so a path that is used much is reviewed now and then.
 */
#pragma once

#include "util/flow/event.h"
#include "util/flow/graph.h"
#include "util/flow/queue.h"
#include "util/flow/return_stack.h"

/* One look at the queue then serves two paths in a row. */
#define PATH_MAX_OUTCOMES 28

/* What an exit may have in place of the next node. */
#define EXIT_RETURNS 0		       /* the top of the return stack is next */
#define EXIT_REFUSES 1		       /* the walker has to go node by node */
#define EXIT_TAKES_TARGET TARGET_TAKEN /* with the node that branches */

struct path_head {
	uint32_t pattern; /* the first outcome at the top, and a stop bit after the last */
	uint32_t exits;	  /* the slot of the first; 0 if the node has no path */
};

struct path_exit {
	uint32_t next;
	uint32_t count;
	uint32_t last; /* tick; under FLOW_CALLS, the instructions up to here instead */
	uint8_t outcomes;
	uint8_t needed;	     /* the outcomes that must come before the next target */
	int8_t depth_change; /* of the return stack */
	uint8_t pushes;	     /* their slot, from this one */
};

/* A path has an exit for each outcome that may differ and one for none, and then their pushes. */
union path_slot {
	struct path_exit exit;
	uint32_t pushes[RETURN_STACK_SLACK];
};

/* What running a path does not need. */
struct path_details {
	uint32_t steps : 30;	 /* where its nodes are listed */
	uint32_t is_longest : 1; /* a review could not make it longer */
	uint32_t is_listed : 1;	 /* in ->counted */
};

struct path_set {
	struct path_head *heads;      /* by node */
	struct path_details *details; /* by node */
	union path_slot *slots;
	uint32_t *first; /* for each exit, its first tick */
	uint32_t used;
	ARRAY(uint32_t) steps;	 /* for each path: a count, then node * 2 + outcome for each */
	ARRAY(uint32_t) counted; /* the nodes whose paths may have counts */
};

/* Where a path's counts go. */
struct visit_sink {
	void (*add)(void *context, uint32_t node, const struct node_visits *visits);
	void *context;
};

void path_set_init(struct path_set *set);
void path_set_deinit(struct path_set *set);
/* When it is, it must be settled and made anew before another path is built. */
bool path_set_is_full(const struct path_set *set);

/* Makes a path from a decoded node, unless none can start there. */
void path_build(struct path_set *set, struct graph *graph, uint32_t node, enum flow_detail detail);
/* Makes @node's path anew if its counts show that it could be better. They go to @sink, if any. */
void path_review(struct path_set *set, struct graph *graph, uint32_t node, enum flow_detail detail,
		 const struct visit_sink *sink);

/* What running paths works on. */
struct path_run {
	struct path_set *paths;
	struct flow_queue *queue;
	struct return_stack *returns;
	const struct flow_rules *rules;
	uint32_t tick;
	uint64_t *instructions; /* under FLOW_CALLS, where they are added; else NULL */

	/* Why it stopped. */
	bool may_go_on;
	uint32_t to_review; /* a node whose path has been used much, or 0 */
};

/* Goes from path to path, starting at @node's, and returns the node at which it had to stop. */
uint32_t paths_run(struct path_run *run, uint32_t node);

/* These hand the counts of one path or of all to @sink, node by node, and zero them. */
void path_spread(struct path_set *set, const struct graph *graph, uint32_t node,
		 const struct visit_sink *sink);
void path_set_spread(struct path_set *set, const struct graph *graph,
		     const struct visit_sink *sink);

static inline unsigned int path_outcome_count(const struct path_head *head)
{
	return 31 - __builtin_ctz(head->pattern);
}

static inline bool node_takes_outcome(const struct node *node)
{
	return node->step == STEP_OUTCOME || node->step == STEP_RETURN ||
	       node->step == STEP_OUTCOME_TARGET;
}

/* Whether FLOW_CALLS has an event for this way out of @node. */
static inline bool node_is_call_event(const struct node *node, bool taken)
{
	return (node->leaves_symbol >> taken & 1) ||
	       (taken && node->kind >= BRANCH_CALL && node->kind <= BRANCH_FAR);
}
