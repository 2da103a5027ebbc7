/*
 * The paths of a cache; see path.h.
 *
 * A node that is entered often gets a path, recorded from the trace that is queued just then. If
 * its counts show that the program mostly goes another way, it is recorded again when it does. Only
 * when the counter settles are the counts of exits spread over the nodes.
 */
#pragma once

#include "util/flow/graph.h"
#include "util/flow/path.h"

struct path_set {
	struct path_link *heads; /* by node; the offset is 0 if it has no path */
	uint8_t *bytes;
	uint32_t used;
	ARRAY(struct path *) counted; /* those that may have counts */
	struct table detours;
};

/* The run of a guard's hop, when its branch goes to another node. */
struct detour {
	struct detour_key {
		uint32_t run, node;
	} key;
	uint32_t run_plus_one;
};

void path_set_init(struct path_set *set);
void path_set_deinit(struct path_set *set);
/* When it is, it must be settled and made anew before another path is recorded. */
bool path_set_is_full(const struct path_set *set);

static inline struct path *path_at(const struct path_set *set, struct path_link link)
{
	return (struct path *)(set->bytes + link.offset);
}

/* What recording and running paths work on. */
struct path_run {
	struct path_set *paths;
	struct graph *graph;
	struct flow_queue *queue;
	struct return_stack *returns;

	uint16_t tick;	     /* under FLOW_COUNTS */
	struct hop_log *log; /* under any other detail; else NULL */

	/* What running leaves. */
	uint32_t instructions; /* after the last hop */
	uint32_t plain_until;  /* before this outcome, the walker has to go node by node */
};

/* Records a path from a decoded node, of up to @length outcomes and targets, if there is any. */
void path_record(const struct path_run *run, uint32_t head, unsigned int length);
/*
 * An exit that is about to be taken has no credit. Gives it some, or replaces its path. Returns
 * false if the exit cannot be taken.
 */
bool path_attend(const struct path_run *run, struct path *path, struct path_exit *exit);

/* Goes from path to path, starting at @node's, and returns the node at which it had to stop. */
uint32_t paths_run(struct path_run *run, uint32_t node);
