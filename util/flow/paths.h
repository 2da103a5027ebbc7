/*
 * Paths: memoised transitions over many nodes at once.
 *
 * A node that is entered often becomes the head of a path, which follows the likelier outcome of
 * each branch, through calls and their returns. The path's pattern is those outcomes. Comparing it
 * with the queued ones tells in one step how far the program kept to the path, and so by which exit
 * it left. An exit knows where to go on, what the return stack has gained, and how often it was
 * used. Only when the counter settles are those counts spread over the nodes.
 */
#pragma once

#include "util/flow/event.h"
#include "util/flow/graph.h"
#include "util/flow/jumps.h"
#include "util/flow/queue.h"
#include "util/flow/return_stack.h"

enum exit_kind {
	EXIT_PATH,   /* ->next is a path */
	EXIT_NODE,   /* ->next is a node, which had no path when this was last used */
	EXIT_RETURN, /* the top of the return stack is next */
	EXIT_TARGET, /* the next target is next; ->next is the node that branches */
	EXIT_REFUSE, /* the walker has to go node by node */
};

struct path_head {
	uint32_t pattern; /* the first outcome at the top */
	uint32_t stop;	  /* the bit after the last outcome */
	uint32_t node;
	uint32_t steps : 31; /* where its nodes are listed */
	uint32_t counted : 1;
};

struct path_exit {
	uint32_t next;
	uint32_t count; /* under FLOW_CALLS, the instructions up to here instead */
	uint32_t last;	/* tick */
	uint8_t outcomes;
	uint8_t kind;
	uint8_t push_count;
	uint8_t pushes; /* their slot, from the head's */
};

/* A path is a head, an exit for each outcome that may differ and one for none, then pushes. */
union path_slot {
	struct path_head head;
	struct path_exit exit;
	uint32_t pushes[RETURN_STACK_SLACK];
};

struct path_set {
	union path_slot *slots; /* a path is named by its head's index; 0 is no path */
	uint32_t *first;	/* for each exit, its first tick */
	uint32_t *of_node;
	uint32_t used;
	ARRAY(uint32_t) steps;	 /* for each path: a count, then node * 2 + outcome for each */
	ARRAY(uint32_t) counted; /* the paths with an exit whose count is not 0 */
};

void path_set_init(struct path_set *set);
void path_set_deinit(struct path_set *set);
/* When it is, it must be settled and made anew before another path is built. */
bool path_set_is_full(const struct path_set *set);

/* Makes a path from a decoded node, unless none can start there. */
void path_build(struct path_set *set, struct graph *graph, uint32_t node, enum flow_detail detail);

/* What running paths works on. */
struct path_run {
	struct path_set *paths;
	struct jump_table *jumps;
	struct flow_queue *queue;
	struct return_stack *returns;
	const struct flow_rules *rules;
	uint32_t jump_tag;
	uint32_t tick;
};

/* These go from path to path, starting at @node's, and return the node at which they had to stop.
 */
uint32_t paths_run_counting(const struct path_run *run, uint32_t node);
uint32_t paths_run_adding(const struct path_run *run, uint32_t node, uint64_t *instructions);

/* Hands the counts of all exits to @add, node by node, and zeroes them. */
void path_set_spread(struct path_set *set, const struct graph *graph,
		     void (*add)(void *context, uint32_t node, const struct node_visits *visits),
		     void *context);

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
