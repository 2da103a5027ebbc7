#include "util/flow/paths.h"

#define PATH_SLOTS (1U << 21)
#define NODE_SLOTS (2 * GRAPH_NODE_LIMIT)

#define PATH_MAX_STEPS 96
#define PATH_MAX_SLOTS (2 * (PATH_MAX_OUTCOMES + 2))

/* A path ends where the chance of getting further on it falls below this. */
#define LEAST_CHANCE 0.12F

/* A path is made anew for a fault that at least this part of its uses get to. */
#define WORTHWHILE_PART 5
#define WRONG_PERCENT 56
/* The most that one review adds to a node's ->seen. */
#define LESSON_WEIGHT 64

struct pushes {
	uint32_t nodes[RETURN_STACK_SLACK];
	unsigned int count;
};

struct draft_exit {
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
	unsigned int given; /* the outcomes of ->pattern that are settled beforehand */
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
		.heads = pages_alloc(NODE_SLOTS * sizeof(*set->heads)),
		.details = pages_alloc(NODE_SLOTS * sizeof(*set->details)),
		.used = 1,
	};
}

void path_set_deinit(struct path_set *set)
{
	pages_free(set->slots, PATH_SLOTS * sizeof(*set->slots));
	pages_free(set->first, PATH_SLOTS * sizeof(*set->first));
	pages_free(set->heads, NODE_SLOTS * sizeof(*set->heads));
	pages_free(set->details, NODE_SLOTS * sizeof(*set->details));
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
	if (!exit.next)
		exit.next = EXIT_REFUSES;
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

static void draft_mark_end(struct draft *draft, uint32_t next)
{
	draft->end = draft->here;
	draft->end.next = next;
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

static bool draft_predict(struct draft *draft, const struct node *node)
{
	if (node->kind != BRANCH_CONDITIONAL)
		return node->step != STEP_FALL;
	if (draft->here.outcomes < draft->given)
		return draft->pattern >> (31 - draft->here.outcomes) & 1;

	bool taken = node->seen[1] > node->seen[0];

	draft->chance *= ((float)node->seen[taken] + 0.25F) /
			 ((float)(node->seen[0] + node->seen[1]) + 0.5F);
	return taken;
}

/* Each of these adds a node to the path, and returns whether the path goes on. */

static bool draft_add_direct(struct draft *draft, struct node *node)
{
	bool taken = draft_predict(draft, node);
	uint32_t next = graph_successor(draft->graph, node, taken);

	if (!next || !draft_may_pass(draft, node, taken) ||
	    (node->pushes && !draft_push(draft, node)))
		return false;
	draft_add_step(draft, node, taken);
	draft->here.next = next;
	if (node->step == STEP_OUTCOME)
		draft_mark_end(draft, draft->here.next);
	return draft->chance >= LEAST_CHANCE;
}

static bool draft_add_return(struct draft *draft, struct node *node)
{
	struct pushes *pushes = &draft->here.pushes;

	draft_add_step(draft, node, true);
	if (!pushes->count) {
		draft_mark_end(draft, EXIT_RETURNS);
		return false;
	}
	draft->here.next = pushes->nodes[--pushes->count];
	/* In ETM only a further outcome proves that this return has no target. */
	if (node->step == STEP_RETURN)
		draft_mark_end(draft, draft->here.next);
	return true;
}

static bool draft_add_indirect(struct draft *draft, struct node *node)
{
	if (!node->pushes || draft_push(draft, node)) {
		draft_add_step(draft, node, true);
		draft_mark_end(draft, EXIT_TAKES_TARGET | draft->here.next);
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
	uint32_t stop = 1U << (31 - draft->end.outcomes);
	uint32_t first = set->used;

	set->heads[node] = (struct path_head){ (draft->pattern & -stop) | stop, first };
	set->details[node].steps = set->steps.count;
	set->used += exit_count;
	draft->exits[draft->end.outcomes] = draft->end;
	for (uint32_t slot = first; slot < first + exit_count; slot++) {
		const struct draft_exit *exit = &draft->exits[slot - first];
		bool returns = exit->next == EXIT_RETURNS;
		bool any_stored = set->used > first + exit_count;
		uint32_t pushes = exit->pushes.count ?
					  path_store_pushes(set, &exit->pushes, any_stored) :
					  slot;

		set->slots[slot].exit = (struct path_exit){
			.next = exit->next,
			.last = exit->instructions,
			.outcomes = exit->outcomes,
			/* In ETM a return has no target only if another outcome comes first. */
			.needed = exit->outcomes +
				  (returns && draft->graph->rules.every_branch_has_outcome),
			.depth_change = returns ? -1 : (int)exit->pushes.count,
			.pushes = pushes - slot,
		};
	}
	array_push(&set->steps, draft->end_step_count);
	for (unsigned int i = 0; i < draft->end_step_count; i++)
		array_push(&set->steps, draft->steps[i]);
}

/* The path starts with the first @given outcomes of @pattern. */
static void path_build_from(struct path_set *set, struct graph *graph, uint32_t node,
			    enum flow_detail detail, uint32_t pattern, unsigned int given)
{
	struct draft draft;

	/* The arrays are long, and each item is written before it is read. */
	draft.graph = graph;
	draft.detail = detail;
	draft.pattern = pattern & ~(UINT32_MAX >> given);
	draft.given = given;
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

void path_build(struct path_set *set, struct graph *graph, uint32_t node, enum flow_detail detail)
{
	path_build_from(set, graph, node, detail, 0, 0);
}

/* Lets the branches on a path be predicted by what its exits have counted. */
static void path_teach_nodes(const struct path_set *set, struct graph *graph, uint32_t head,
			     uint64_t reached)
{
	const uint32_t *steps = &set->steps.items[set->details[head].steps];
	const union path_slot *slot = &set->slots[set->heads[head].exits];

	for (uint32_t i = 1; i <= steps[0] && reached >= LESSON_WEIGHT; i++) {
		struct node *node = &graph->nodes[steps[i] / 2];
		bool predicted = steps[i] % 2;

		if (!node_takes_outcome(node))
			continue;

		uint64_t left = (slot++)->exit.count;
		unsigned int against = left * LESSON_WEIGHT / reached;

		node->seen[predicted] = node->seen[predicted] / 2 + LESSON_WEIGHT - against;
		node->seen[!predicted] = node->seen[!predicted] / 2 + against;
		reached -= left;
	}
}

void path_review(struct path_set *set, struct graph *graph, uint32_t node, enum flow_detail detail,
		 const struct visit_sink *sink)
{
	struct path_head head = set->heads[node];
	const union path_slot *exits = &set->slots[head.exits];
	unsigned int length = path_outcome_count(&head);
	unsigned int given = 0;
	uint64_t total = 0;

	for (unsigned int i = 0; i <= length; i++)
		total += exits[i].exit.count;

	/* Finds the first outcome that went clearly more often against the path than with it. */
	uint64_t reached = total;

	for (; given < length && exits[given].exit.count <= reached * WRONG_PERCENT / 100; given++)
		reached -= exits[given].exit.count;

	bool is_short = given == length && (int32_t)exits[length].exit.next > EXIT_REFUSES &&
			!set->details[node].is_longest;

	if (reached < total / WORTHWHILE_PART || (given == length && !is_short))
		return;
	path_teach_nodes(set, graph, node, total);
	path_spread(set, graph, node, sink);
	if (is_short)
		path_build_from(set, graph, node, detail, head.pattern, length);
	else
		path_build_from(set, graph, node, detail, head.pattern ^ 1U << (31 - given),
				given + 1);
	set->details[node].is_longest = is_short && set->heads[node].pattern == head.pattern;
}
