/*
 * A call tree has a node for each chain of calls that led to a function: what a flame graph draws.
 * Threads share nodes. A weight is instructions for a trace, and samples for a sampled event.
 *
 * The tree is bounded. What would lie deeper than CALL_TREE_MAX_DEPTH, or need more nodes than
 * CALL_TREE_MAX_NODES, is given to the function's node under the deepest caller that has room, or
 * else under the root. So the weights of one function always add up to its exact total.
 */
#pragma once

#include "util/analysis/call_walk.h"
#include "util/analysis/samples.h"

#define CALL_TREE_ROOT 0
#define CALL_TREE_MAX_DEPTH 512
#define CALL_TREE_MAX_NODES (4 << 20)

/* Nodes name each other by index. A parent comes before its children. */
struct call_node {
	const struct function *function; /* NULL for the root */
	uint32_t parent;
	uint32_t first_child, next_sibling; /* in the order of function_compare(); 0 for none */
	uint32_t depth;			    /* 0 for the root */
	uint64_t self;
	uint64_t total; /* with all below it */
	uint64_t calls; /* 0 for samples */
};

struct call_tree {
	ARRAY(struct call_node) nodes;
	bool is_shortened; /* a bound was reached */
};

/* Both fill a zeroed @tree with functions of @functions. The first decodes the trace again. */
MUST_CHECK struct error *call_tree_from_trace(struct call_tree *tree, struct session *session,
					      struct function_table *functions,
					      const struct progress_listener *listener);
void call_tree_from_samples(struct call_tree *tree, const struct samples *samples,
			    struct image_set *images, struct function_table *functions);
void call_tree_deinit(struct call_tree *tree);
