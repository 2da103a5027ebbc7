#include "util/analysis/block_graph.h"

struct graph_draft {
	struct block_graph *graph;
	const struct profile *profile;
	const struct function **functions; /* of each block */
};

static size_t draft_index(const struct graph_draft *draft, const struct block *block)
{
	return block - draft->profile->blocks.items;
}

static bool draft_is_one_function(const struct graph_draft *draft, const struct block *a,
				  const struct block *b)
{
	const struct function *first = draft->functions[draft_index(draft, a)];
	const struct function *second = draft->functions[draft_index(draft, b)];

	return function_is_part_of(first, second) || function_is_part_of(second, first);
}

static bool draft_is_step(const struct graph_draft *draft, const struct edge *edge)
{
	return edge->to && !branch_is_call(edge->from->kind) && edge->from->kind != BRANCH_FAR &&
	       draft_is_one_function(draft, edge->from, edge->to);
}

static void draft_count_arrival(struct graph_draft *draft, const struct edge *edge)
{
	size_t to = draft_index(draft, edge->to);
	const struct symbol *symbol = draft->functions[to]->symbol;
	bool is_entry =
		symbol && symbol->start == edge->to->offset && !draft->functions[to]->is_part;

	draft->graph->blocks[to].jumped_to += edge->count;
	if (branch_is_call(edge->from->kind) || (is_entry && !draft_is_step(draft, edge)))
		draft->graph->blocks[to].called += edge->count;
}

/* How often the block after @block was reached from it, by not branching or by coming back. */
static uint64_t draft_fall_through(const struct graph_draft *draft, const struct block *block)
{
	const struct block *next = block + 1;
	uint64_t count = block_last_count(draft->profile, block);

	if (draft_index(draft, next) == draft->profile->blocks.count ||
	    next->image != block->image || next->offset != block->offset + block->size ||
	    !draft_is_one_function(draft, block, next))
		return 0;
	if (!branch_is_call(block->kind) && block->kind != BRANCH_FAR)
		return count - min_u64(count, block->taken);

	/* A call need not come back, but what no branch brought to the next block is returns. */
	uint64_t jumped_to = draft->graph->blocks[draft_index(draft, next)].jumped_to;

	return min_u64(count, next->count - min_u64(next->count, jumped_to));
}

static void draft_add_steps(struct graph_draft *draft)
{
	const struct profile *profile = draft->profile;
	struct block_graph *graph = draft->graph;
	size_t next_edge = 0;

	array_for_each(block, &profile->blocks) {
		size_t index = draft_index(draft, block);
		uint64_t fallen = draft_fall_through(draft, block);

		if (fallen)
			array_push(&graph->steps, (struct block_step){ index + 1, fallen });
		while (next_edge < profile->edges.count &&
		       profile->edges.items[next_edge].from == block) {
			const struct edge *edge = &profile->edges.items[next_edge++];

			if (draft_is_step(draft, edge))
				array_push(&graph->steps,
					   (struct block_step){ draft_index(draft, edge->to),
								edge->count });
		}
		graph->blocks[index + 1].first_step = graph->steps.count;
	}
}

void block_graph_init(struct block_graph *graph, struct profile *profile,
		      struct function_table *functions)
{
	size_t count = profile->blocks.count;
	AUTO_FREE const struct function **of_block = xcalloc(count, sizeof(*of_block));
	struct graph_draft draft = { graph, profile, of_block };

	*graph = (struct block_graph){ .blocks = xcalloc(count + 1, sizeof(*graph->blocks)) };
	array_reserve(&graph->steps, count + 1);
	profile_find_edges(profile);
	for (size_t i = 0; i < count; i++)
		of_block[i] = function_at_offset(functions, profile->blocks.items[i].image,
						 profile->blocks.items[i].offset);
	array_for_each(edge, &profile->edges) {
		if (edge->to)
			draft_count_arrival(&draft, edge);
	}
	draft_add_steps(&draft);
}

void block_graph_deinit(struct block_graph *graph)
{
	free(graph->blocks);
	array_deinit(&graph->steps);
}
