#include "util/analysis/loops.h"

#include "util/profile/function.h"
#include "util/profile/profile.h"

/*
 * How control passed between the blocks of each function. A call is a step to the block after it.
 * Blocks are named by their index in the profile.
 */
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

/* Declares @step as a pointer to each step out of @block in turn. */
#define steps_for_each(step, graph, block)                                     \
	for (const struct block_step *(step) =                                 \
		     (graph)->steps.items + (graph)->blocks[block].first_step; \
	     (step) < (graph)->steps.items + (graph)->blocks[(block) + 1].first_step; (step)++)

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

static void block_graph_init(struct block_graph *graph, struct profile *profile,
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

static void block_graph_deinit(struct block_graph *graph)
{
	free(graph->blocks);
	array_deinit(&graph->steps);
}

/* What lies deeper is part of the loop around it. This bounds the work on any input. */
#define MAX_DEPTH 64

struct vertex {
	uint32_t loop;			/* the innermost one found so far, plus one; or 0 */
	bool is_head;			/* steps to it are cut */
	bool is_rooted;			/* a call leads to it, as none does to a landing pad */
	uint64_t inflow, rooted_inflow; /* by steps and calls from outside its loop */

	/* For Tarjan's search, in which ->order is 0 until it is visited. */
	uint32_t order, lowest, next_step;
	bool is_pending;
};

struct indices {
	ARRAY(uint32_t) list;
};

struct finder {
	struct loops *loops;
	const struct block *blocks;
	struct block_graph graph;
	struct vertex *vertices;

	uint32_t depth;
	struct indices members; /* of the loops of this depth, loop by loop */
	uint32_t visits;
	ARRAY(uint32_t) path, pending;
};

static void finder_mark_rooted(struct finder *finder, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct vertex *vertex = &finder->vertices[i];

		vertex->inflow = vertex->rooted_inflow = finder->graph.blocks[i].called;
		vertex->is_rooted = vertex->inflow;
		if (vertex->is_rooted)
			array_push(&finder->path, i);
	}
	while (finder->path.count) {
		uint32_t block = finder->path.items[--finder->path.count];

		steps_for_each(step, &finder->graph, block) {
			if (!finder->vertices[step->to].is_rooted)
				array_push(&finder->path, step->to);
			finder->vertices[step->to].is_rooted = true;
		}
	}
}

static bool finder_steps_to_itself(const struct finder *finder, uint32_t block)
{
	steps_for_each(step, &finder->graph, block) {
		if (step->to == block)
			return !finder->vertices[block].is_head;
	}
	return false;
}

/* Takes the component of @root off the pending blocks, and makes it a loop if it has a cycle. */
static void finder_close_component(struct finder *finder, uint32_t root)
{
	bool is_loop =
		*array_last(&finder->pending) != root || finder_steps_to_itself(finder, root);
	struct loop loop = { .depth = finder->depth };
	uint32_t outer = finder->vertices[root].loop;
	uint32_t block;

	do {
		block = finder->pending.items[--finder->pending.count];
		finder->vertices[block].is_pending = false;
		if (!is_loop)
			return;
		finder->vertices[block].loop = finder->loops->list.count + 1;
		array_push(&finder->members.list, block);
		loop.instructions += finder->blocks[block].cost.count;
		loop.blocks++;
	} while (block != root);
	loop.self = loop.instructions;
	if (outer)
		finder->loops->list.items[outer - 1].self -= loop.instructions;
	array_push(&finder->loops->list, loop);
}

static void finder_visit(struct finder *finder, uint32_t block)
{
	struct vertex *vertex = &finder->vertices[block];

	vertex->order = vertex->lowest = ++finder->visits;
	vertex->next_step = finder->graph.blocks[block].first_step;
	vertex->is_pending = true;
	array_push(&finder->path, block);
	array_push(&finder->pending, block);
}

/* One step of Tarjan's search for strongly connected components, within one outer loop. */
static void finder_advance(struct finder *finder)
{
	uint32_t block = *array_last(&finder->path);
	struct vertex *vertex = &finder->vertices[block];

	if (vertex->next_step == finder->graph.blocks[block + 1].first_step) {
		finder->path.count--;
		if (vertex->lowest == vertex->order)
			finder_close_component(finder, block);
		return;
	}

	uint32_t to = finder->graph.steps.items[vertex->next_step].to;
	const struct vertex *target = &finder->vertices[to];
	bool is_followed = !target->is_head && target->loop == vertex->loop;

	if (is_followed && !target->order) {
		finder_visit(finder, to);
		return;
	}
	if (is_followed && target->is_pending)
		vertex->lowest = min_u64(vertex->lowest, target->lowest);
	vertex->next_step++;
}

/* Finds the loops of the next depth among @blocks, and what flows into them from there. */
static void finder_search(struct finder *finder, const struct indices *blocks)
{
	array_for_each(block, &blocks->list)
		finder->vertices[*block].order = 0;
	array_for_each(block, &blocks->list) {
		if (!finder->vertices[*block].order)
			finder_visit(finder, *block);
		while (finder->path.count)
			finder_advance(finder);
	}
	array_for_each(block, &blocks->list) {
		const struct vertex *from = &finder->vertices[*block];

		steps_for_each(step, &finder->graph, *block) {
			struct vertex *to = &finder->vertices[step->to];

			if (to->loop == from->loop)
				continue;
			to->inflow += step->count;
			to->rooted_inflow += from->is_rooted ? step->count : 0;
		}
	}
}

/* If the trace shows no way in, as a snapshot may not, the first block is the head. */
static void finder_choose_heads(struct finder *finder, struct loop *loop, const uint32_t *members)
{
	bool is_rooted = false;
	bool is_entered = false;
	uint32_t first = UINT32_MAX;

	for (size_t i = 0; i < loop->blocks; i++) {
		is_rooted |= finder->vertices[members[i]].rooted_inflow > 0;
		is_entered |= finder->vertices[members[i]].inflow > 0;
		first = min_u64(first, members[i]);
	}
	for (size_t i = 0; i < loop->blocks; i++) {
		struct vertex *vertex = &finder->vertices[members[i]];
		const struct block *block = &finder->blocks[members[i]];

		if (is_entered)
			vertex->is_head = is_rooted ? vertex->rooted_inflow : vertex->inflow;
		else
			vertex->is_head = members[i] == first;
		if (!vertex->is_head)
			continue;
		loop->entries += block->count;
		if (!loop->head || block->count > loop->head->count ||
		    (block->count == loop->head->count && block < loop->head))
			loop->head = block;
	}
}

/* ->entries has all runs of the heads so far. */
static void finder_count_trips(const struct finder *finder, struct loop *loop,
			       const uint32_t *members)
{
	uint64_t head_exits = 0;
	bool tests_at_bottom = false;

	for (size_t i = 0; i < loop->blocks; i++) {
		uint64_t back = 0;
		uint64_t out = 0;

		steps_for_each(step, &finder->graph, members[i]) {
			const struct vertex *to = &finder->vertices[step->to];

			if (to->loop != finder->vertices[members[i]].loop)
				out += step->count;
			else if (to->is_head)
				back += step->count;
		}
		loop->entries -= min_u64(loop->entries, back);
		tests_at_bottom |= back && out;
		if (&finder->blocks[members[i]] == loop->head)
			head_exits = out;
	}
	loop->iterations =
		loop->head->count - (tests_at_bottom ? 0 : min_u64(head_exits, loop->head->count));
}

/* Describes the loops among @blocks, and leaves the members of those loops in @blocks. */
static void finder_descend(struct finder *finder, struct indices *blocks)
{
	size_t next = finder->loops->list.count;

	finder->depth++;
	finder_search(finder, blocks);
	array_deinit(&blocks->list);
	*blocks = finder->members;
	finder->members = (struct indices){ 0 };
	for (const uint32_t *members = blocks->list.items; next < finder->loops->list.count;
	     next++) {
		struct loop *loop = &finder->loops->list.items[next];

		finder_choose_heads(finder, loop, members);
		finder_count_trips(finder, loop, members);
		members += loop->blocks;
	}
}

static int loop_compare(const void *left, const void *right)
{
	const struct loop *a = left;
	const struct loop *b = right;

	return (a->head > b->head) - (a->head < b->head);
}

void loops_find(struct loops *loops, struct profile *profile, struct function_table *functions)
{
	size_t count = profile->blocks.count;
	AUTO_FREE struct vertex *vertices = xcalloc(count, sizeof(*vertices));
	struct finder finder = { .loops = loops,
				 .blocks = profile->blocks.items,
				 .vertices = vertices };
	struct indices blocks = { 0 };

	block_graph_init(&finder.graph, profile, functions);
	finder_mark_rooted(&finder, count);
	for (size_t i = 0; i < count; i++)
		array_push(&blocks.list, i);
	while (blocks.list.count && finder.depth < MAX_DEPTH)
		finder_descend(&finder, &blocks);
	array_sort(&loops->list, loop_compare);
	array_deinit(&blocks.list);
	array_deinit(&finder.path);
	array_deinit(&finder.pending);
	block_graph_deinit(&finder.graph);
}
