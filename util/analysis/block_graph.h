/*
 * How control passed between the blocks of each function. A call is a step to the block after it.
 * Blocks are named by their index in the profile.
 */
#pragma once

#include "util/profile/function.h"
#include "util/profile/profile.h"

struct block_step {
	uint32_t to;
	uint64_t count;
};

struct block_links {
	uint32_t first_step; /* its steps end where those of the next block begin */
	uint64_t called;     /* how often a call or a tail call led here */
	uint64_t jumped_to;  /* how often any branch but a return did */
};

struct block_graph {
	struct block_links *blocks; /* with one more at the end */
	ARRAY(struct block_step) steps;
};

void block_graph_init(struct block_graph *graph, struct profile *profile,
		      struct function_table *functions);
void block_graph_deinit(struct block_graph *graph);

/* Declares @step as a pointer to each step out of @block in turn. */
#define steps_for_each(step, graph, block)                                     \
	for (const struct block_step *(step) =                                 \
		     (graph)->steps.items + (graph)->blocks[block].first_step; \
	     (step) < (graph)->steps.items + (graph)->blocks[(block) + 1].first_step; (step)++)
