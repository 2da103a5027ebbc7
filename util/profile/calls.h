/*
 * What the call stacks of a profile add up to, in the forms that views and exports read.
 *
 * The tree has a node for each chain of calls that led to a function: what a flame graph draws.
 * Threads share nodes. It is bounded: what would lie deeper than CALL_TREE_MAX_DEPTH, or need more
 * nodes than CALL_TREE_MAX_NODES, is given to the function's node under the deepest caller that has
 * room, or else under the root. So the weights of one function always add up to its exact total.
 *
 * The graph has exact sums by call site, by pair of caller and callee, and by function. A total
 * there is the cost of the time on the stack, counted once however often the function or the pair
 * was there at once, so recursion does not inflate it.
 */
#pragma once

#include "util/profile/call_digest.h"

enum call_form {
	CALLS_TREE = 1 << 0,
	CALLS_GRAPH = 1 << 1, /* its arcs and totals */
	CALLS_SITES = 1 << 2, /* its sites */
};

#define CALL_TREE_MAX_DEPTH 512

/* Nodes name each other by index. A parent comes before its children. */
struct call_node {
	const struct function *function; /* NULL for the root */
	uint32_t parent;
	uint32_t first_child, next_sibling; /* in the order of function_compare(); 0 for none */
	uint32_t depth;			    /* 0 for the root */
	struct cost self;
	struct cost total; /* with all below it */
	uint64_t calls;	   /* 0 for samples */
};

struct call_tree {
	ARRAY(struct call_node) nodes;
	bool is_shortened; /* a bound was reached */
};

struct call_site_key {
	struct image *image;
	uint64_t offset;
	const struct function *callee;
};

/* Only a trace has these. A tail call or an interrupt is a call too. */
struct call_site {
	struct call_site_key key;
	uint64_t calls;
	/* In the callee and below it, but for calls made within another of its own. */
	struct cost total;
};

struct call_arc_key {
	const struct function *caller; /* NULL where no caller is known */
	const struct function *callee;
};

struct call_arc {
	struct call_arc_key key;
	uint64_t calls;	  /* 0 for samples */
	struct cost self; /* in the callee itself; over all arcs, these add up to everything */
	struct cost total;
};

struct call_graph {
	struct hashmap sites, arcs;
	ARRAY(struct cost) totals; /* by the index of a function; those past the end have none */
};

struct calls {
	unsigned int forms; /* those of enum call_form that are filled */
	/* Set before the profile is filled: a trace's calls are then followed while it is counted.
	 */
	unsigned int wanted;
	struct call_tree tree;
	struct call_graph graph;
};

void calls_init(struct calls *calls);
void calls_deinit(struct calls *calls);

/* The node after @at, depth first, or CALL_TREE_ROOT. */
static inline uint32_t call_tree_next(const struct call_node *nodes, uint32_t at)
{
	if (nodes[at].first_child)
		return nodes[at].first_child;
	while (at != CALL_TREE_ROOT && !nodes[at].next_sibling)
		at = nodes[at].parent;
	return nodes[at].next_sibling;
}

/* The indices of the graph's arcs by callee, then by caller, for the caller to free. */
struct sort_item *call_graph_order_arcs(const struct call_graph *graph,
					const struct function_table *functions);

struct profile;

/* Samples have them, and a trace with all its shards. @what needs them, as "--to folded". */
bool profile_has_stacks(const struct profile *profile);
MUST_CHECK struct error *profile_expect_stacks(const struct profile *profile, const char *what);

/*
 * Fills those of @forms that a profile with stacks does not have yet. If they were not ->wanted, a
 * trace is decoded again, with @options.
 */
MUST_CHECK struct error *profile_find_calls(struct profile *profile, unsigned int forms,
					    const struct count_options *options);

/* Of the calls that have been found. */
uint64_t profile_stack_faults(const struct profile *profile, enum stack_fault fault);
bool profile_has_exact_stacks(const struct profile *profile);
