#include "util/flow/paths.h"

#define PATH_SLOTS (1U << 21)
#define NODE_SLOTS (2 * GRAPH_NODE_LIMIT)

#define PATH_MAX_OUTCOMES 31
#define PATH_MAX_STEPS 96
#define PATH_MAX_SLOTS (2 * (PATH_MAX_OUTCOMES + 2))

/* A path ends where the chance of getting further on it falls below this. */
#define LEAST_CHANCE 0.12F

struct pushes {
	uint32_t nodes[RETURN_STACK_SLACK];
	unsigned int count;
};

struct draft_exit {
	enum exit_kind kind;
	uint32_t next;
	uint32_t instructions;
	unsigned int outcomes;
	struct pushes pushes;
};

/* A path in the making. */
struct draft {
	struct graph *graph;
	enum flow_detail detail;
	uint32_t pattern;
	float chance;
	struct draft_exit exits[PATH_MAX_OUTCOMES + 1];
	uint32_t steps[PATH_MAX_STEPS];
	unsigned int step_count;
	struct draft_exit here; /* an exit from the node that comes next */

	/*
	 * The last place at which the path may end. The walker is lazy, so that is just after
	 * something was taken from the trace.
	 */
	struct draft_exit end;
	unsigned int end_step_count;
};

void path_set_init(struct path_set *set)
{
	*set = (struct path_set){
		.slots = pages_alloc(PATH_SLOTS * sizeof(*set->slots)),
		.first = pages_alloc(PATH_SLOTS * sizeof(*set->first)),
		.of_node = pages_alloc(NODE_SLOTS * sizeof(*set->of_node)),
		.used = 1,
	};
}

void path_set_deinit(struct path_set *set)
{
	pages_free(set->slots, PATH_SLOTS * sizeof(*set->slots));
	pages_free(set->first, PATH_SLOTS * sizeof(*set->first));
	pages_free(set->of_node, NODE_SLOTS * sizeof(*set->of_node));
	array_deinit(&set->steps);
	array_deinit(&set->counted);
}

bool path_set_is_full(const struct path_set *set)
{
	return set->used + PATH_MAX_SLOTS > PATH_SLOTS;
}

static bool draft_may_pass(const struct draft *draft, const struct node *node, bool taken)
{
	return draft->detail != FLOW_CALLS || !node_is_call_event(node, taken);
}

/* The exit for when @node's outcome is not @taken. */
static struct draft_exit draft_other_way(const struct draft *draft, struct node *node, bool taken)
{
	struct draft_exit exit = draft->here;

	exit.next = node->kind == BRANCH_CONDITIONAL && draft_may_pass(draft, node, !taken) ?
			    graph_successor(draft->graph, node, !taken) :
			    0;
	exit.kind = exit.next ? EXIT_NODE : EXIT_REFUSE;
	exit.instructions += node->length;
	exit.outcomes++;
	return exit;
}

static void draft_add_step(struct draft *draft, struct node *node, bool taken)
{
	if (node_takes_outcome(node)) {
		draft->exits[draft->here.outcomes] = draft_other_way(draft, node, taken);
		draft->pattern |= (uint32_t)taken << (31 - draft->here.outcomes++);
	}
	draft->steps[draft->step_count++] = draft->here.next * 2 + taken;
	draft->here.instructions += node->length;
}

static void draft_mark_end(struct draft *draft, enum exit_kind kind)
{
	draft->end = draft->here;
	draft->end.kind = kind;
	draft->end_step_count = draft->step_count;
}

static bool draft_push(struct draft *draft, struct node *node)
{
	struct pushes *pushes = &draft->here.pushes;
	uint32_t site = graph_successor(draft->graph, node, false);

	if (!site || pushes->count == RETURN_STACK_SLACK)
		return false;
	pushes->nodes[pushes->count++] = site;
	return true;
}

/* Each of these adds a node to the path, and returns whether the path goes on. */

static bool draft_add_direct(struct draft *draft, struct node *node)
{
	bool taken = node->kind == BRANCH_CONDITIONAL ? node->seen[1] > node->seen[0] :
							node->step != STEP_FALL;
	uint32_t next = graph_successor(draft->graph, node, taken);

	if (!next || !draft_may_pass(draft, node, taken) ||
	    (node->pushes && !draft_push(draft, node)))
		return false;
	draft_add_step(draft, node, taken);
	draft->here.next = next;
	if (node->step == STEP_OUTCOME)
		draft_mark_end(draft, EXIT_NODE);
	if (node->kind == BRANCH_CONDITIONAL)
		draft->chance *= ((float)node->seen[taken] + 0.25F) /
				 ((float)(node->seen[0] + node->seen[1]) + 0.5F);
	return draft->chance >= LEAST_CHANCE;
}

static bool draft_add_return(struct draft *draft, struct node *node)
{
	struct pushes *pushes = &draft->here.pushes;

	draft_add_step(draft, node, true);
	if (!pushes->count) {
		draft_mark_end(draft, EXIT_RETURN);
		return false;
	}
	draft->here.next = pushes->nodes[--pushes->count];
	/* In ETM only a further outcome proves that this return has no target. */
	if (node->step == STEP_RETURN)
		draft_mark_end(draft, EXIT_NODE);
	return true;
}

static bool draft_add_indirect(struct draft *draft, struct node *node)
{
	if (!node->pushes || draft_push(draft, node)) {
		draft_add_step(draft, node, true);
		draft_mark_end(draft, EXIT_TARGET);
	}
	return false;
}

static bool draft_add_node(struct draft *draft)
{
	struct node *node = &draft->graph->nodes[draft->here.next];

	if (!node_has_code(node) || draft->step_count == PATH_MAX_STEPS ||
	    draft->here.outcomes == PATH_MAX_OUTCOMES)
		return false;
	if (node->step <= STEP_OUTCOME)
		return draft_add_direct(draft, node);
	if (!draft_may_pass(draft, node, true))
		return false;
	if (node->kind == BRANCH_RETURN && draft->graph->rules.return_stack)
		return draft_add_return(draft, node);
	return draft_add_indirect(draft, node);
}

/* Exits in a row mostly have the same pushes, and then share a slot. */
static uint32_t path_store_pushes(struct path_set *set, const struct pushes *pushes,
				  bool any_stored)
{
	size_t size = pushes->count * sizeof(pushes->nodes[0]);

	if (!any_stored || memcmp(set->slots[set->used - 1].pushes, pushes->nodes, size) != 0)
		memcpy(set->slots[set->used++].pushes, pushes->nodes, size);
	return set->used - 1;
}

static void path_store(struct path_set *set, struct draft *draft, uint32_t node)
{
	unsigned int exit_count = draft->end.outcomes + 1;
	uint32_t path = set->used;

	set->of_node[node] = path;
	set->used += 1 + exit_count;
	set->slots[path].head = (struct path_head){
		.pattern = draft->pattern,
		.stop = 1U << (31 - draft->end.outcomes),
		.node = node,
		.steps = set->steps.count,
	};
	draft->exits[draft->end.outcomes] = draft->end;
	for (unsigned int i = 0; i < exit_count; i++) {
		const struct draft_exit *exit = &draft->exits[i];
		bool any_stored = set->used > path + 1 + exit_count;
		uint32_t pushes = exit->pushes.count ?
					  path_store_pushes(set, &exit->pushes, any_stored) :
					  path;

		set->slots[path + 1 + i].exit = (struct path_exit){
			.next = exit->next,
			.count = draft->detail == FLOW_CALLS ? exit->instructions : 0,
			.outcomes = exit->outcomes,
			.kind = exit->kind,
			.push_count = exit->pushes.count,
			.pushes = pushes - path,
		};
	}
	array_push(&set->steps, draft->end_step_count);
	for (unsigned int i = 0; i < draft->end_step_count; i++)
		array_push(&set->steps, draft->steps[i]);
}

void path_build(struct path_set *set, struct graph *graph, uint32_t node, enum flow_detail detail)
{
	struct draft draft;

	/* The arrays are long, and each item is written before it is read. */
	draft.graph = graph;
	draft.detail = detail;
	draft.pattern = 0;
	draft.chance = 1;
	draft.step_count = 0;
	draft.end_step_count = 0;
	draft.here = (struct draft_exit){ .next = node };
	while (draft_add_node(&draft))
		;
	if (draft.end_step_count)
		path_store(set, &draft, node);
	else
		graph->nodes[node].starts_no_path = true;
}
