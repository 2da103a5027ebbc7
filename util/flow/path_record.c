/* Recording a path: a walk along the queued trace that takes nothing from it. */
#include "util/flow/paths.h"

#define PATH_SET_SIZE (64 * MIB)
#define NODE_SLOTS (1U << NODE_BITS)
#define PATH_MAX_EXITS (PATH_MAX_OUTCOMES + 1 + PATH_MAX_TARGETS + PATH_MAX_POPS)
/* Each exit may have pushed nodes of its own. Reading hops stays within this, too. */
#define PATH_MAX_SIZE                                                                    \
	(sizeof(struct path) +                                                           \
	 PATH_MAX_EXITS * (2 * sizeof(struct path_exit) + sizeof(struct exit_account)) + \
	 (PATH_MAX_STEPS + 1) * (sizeof(struct path_step) + sizeof(struct hop)) +        \
	 _Alignof(struct path))

_Static_assert(GRAPH_CAPACITY <= NODE_SLOTS, "a node must fit in a key and in a step");
_Static_assert(2 * PATH_MAX_EXITS <= UINT8_MAX, "places in a path must fit in a byte");
_Static_assert(2 * PATH_MAX_OUTCOMES <= QUEUE_MAX_APPEND, "one look must serve two paths");

struct pushes {
	uint32_t nodes[RETURN_STACK_SLACK];
	unsigned int count;
};

/* What it takes to get from the head to some place on a path. */
struct progress {
	unsigned int steps, outcomes, targets, pops;
	unsigned int hops, instructions;
	struct pushes pushes;
};

struct draft_exit {
	struct path_link next;
	struct progress progress;
};

/* A path in the making. */
struct draft {
	const struct path_run *run;
	uint32_t node; /* that comes next */
	struct progress here;
	/*
	 * The last place at which the path may end. The walker is lazy, so that is just after
	 * something was taken from the trace.
	 */
	struct draft_exit end;

	uint32_t pattern;
	uint32_t target_keys[PATH_MAX_TARGETS];
	struct path_step steps[PATH_MAX_STEPS];
	struct draft_exit outcome_exits[PATH_MAX_OUTCOMES];
	struct draft_exit target_exits[PATH_MAX_TARGETS];
	struct draft_exit pop_exits[PATH_MAX_POPS];
	struct hop hops[PATH_MAX_STEPS];
};

void path_set_init(struct path_set *set)
{
	*set = (struct path_set){
		.bytes = pages_alloc(PATH_SET_SIZE),
		.heads = pages_alloc(NODE_SLOTS * sizeof(*set->heads)),
		/* A link to a node leads to this first path, whose pattern is that of none. */
		.used = sizeof(struct path),
	};
	table_init(&set->detours, sizeof(struct detour_key), sizeof(struct detour));
}

void path_set_deinit(struct path_set *set)
{
	pages_free(set->bytes, PATH_SET_SIZE);
	pages_free(set->heads, NODE_SLOTS * sizeof(*set->heads));
	array_deinit(&set->counted);
	table_deinit(&set->detours);
}

bool path_set_is_full(const struct path_set *set)
{
	return set->used + PATH_MAX_SIZE > PATH_SET_SIZE;
}

static uint32_t draft_position(const struct draft *draft)
{
	return draft->run->queue->next_outcome + draft->here.outcomes;
}

static uint32_t draft_target(const struct draft *draft)
{
	return draft->run->queue->next_target + draft->here.targets;
}

/* Before the next target. */
static uint32_t draft_outcomes_left(const struct draft *draft)
{
	return draft->run->queue->positions[draft_target(draft)] - draft_position(draft);
}

static bool draft_is_event(const struct draft *draft, const struct node *node, bool taken)
{
	return draft->run->log && node_is_call_event(node, taken);
}

/* The exit for when the outcome that has just been added is not @taken. */
static struct draft_exit draft_other_way(const struct draft *draft, const struct node *node,
					 bool taken)
{
	bool is_plain = node->kind == BRANCH_CONDITIONAL && !draft_is_event(draft, node, !taken);

	return (struct draft_exit){
		.next = { .node = draft->node * 2 + !taken,
			  .offset = is_plain ? LINK_UNRESOLVED : LINK_REFUSES },
		.progress = draft->here,
	};
}

/* Adds the node that comes next, with all that does not depend on how its successor is found. */
static struct path_step *draft_add_step(struct draft *draft, const struct node *node, bool taken,
					uint32_t next)
{
	struct progress *here = &draft->here;
	struct path_step *step = &draft->steps[here->steps++];

	*step = (struct path_step){ .node = draft->node,
				    .taken = taken,
				    .takes_outcome = node_takes_outcome(node) };
	here->instructions += node->length;
	if (step->takes_outcome) {
		unsigned int index = here->outcomes++;

		draft->outcome_exits[index] = draft_other_way(draft, node, taken);
		draft->pattern |= taken ? (1U << 31) >> index : 0;
	}
	if (draft_is_event(draft, node, taken)) {
		struct flow_event run = { 0 };

		graph_describe_run(draft->run->graph, node, taken, next, &run);
		run.flags |= node_takes_nothing(node) ? FLOW_IMPLIED : 0;
		draft->hops[here->hops++] = (struct hop){ hop_runs_add(draft->run->log->runs, &run),
							  here->instructions };
		here->instructions = 0;
	}
	if (taken && node->pushes)
		here->pushes.nodes[here->pushes.count++] = node->next[false];
	draft->node = next;
	return step;
}

static void draft_mark_end(struct draft *draft)
{
	draft->end = (struct draft_exit){ { .node = draft->node, LINK_TO_NODE }, draft->here };
}

/* Each of these adds a node to the path, or returns false. */

static bool draft_add_direct(struct draft *draft, struct node *node, bool taken)
{
	uint32_t next = graph_successor(draft->run->graph, node, taken);

	if (!next)
		return false;
	if (draft_add_step(draft, node, taken, next)->takes_outcome)
		draft_mark_end(draft);
	return true;
}

static bool draft_add_return(struct draft *draft, const struct node *node)
{
	const struct return_stack *returns = draft->run->returns;
	struct progress *here = &draft->here;

	if (here->pushes.count) {
		draft_add_step(draft, node, true, here->pushes.nodes[here->pushes.count - 1]);
		here->pushes.count--;
	} else if (here->pops < min_u64(PATH_MAX_POPS, returns->depth)) {
		struct draft_exit *exit = &draft->pop_exits[here->pops];

		draft_add_step(draft, node, true, returns->nodes[returns->depth - here->pops])
			->pops = true;
		here->pops++;
		*exit = (struct draft_exit){ { .offset = LINK_POPS }, *here };
	} else {
		return false;
	}
	/* In ETM only a further outcome proves that this return has no target. */
	if (node->step == STEP_RETURN)
		draft_mark_end(draft);
	return true;
}

static bool draft_add_indirect(struct draft *draft, const struct node *node)
{
	uint32_t next = target_key_node(draft->run->queue->keys[draft_target(draft)]);
	struct path_link link = { .node = draft->node, LINK_TAKES_TARGET };
	unsigned int index = draft->here.targets;

	if (!next || index == PATH_MAX_TARGETS)
		return false;
	draft_add_step(draft, node, true, next)->takes_target = true;
	draft->here.targets++;
	draft->target_keys[index] = target_key(next, draft->here.outcomes);
	draft->target_exits[index] = (struct draft_exit){ link, draft->here };
	draft_mark_end(draft);
	return true;
}

static bool draft_has_room(const struct draft *draft, struct node *node)
{
	const struct progress *here = &draft->here;

	if (here->steps == PATH_MAX_STEPS ||
	    (draft->run->log && here->instructions + node->length > UINT8_MAX))
		return false;
	if (node_takes_outcome(node) &&
	    (here->outcomes == PATH_MAX_OUTCOMES || !draft_outcomes_left(draft)))
		return false;
	return !node->pushes || (here->pushes.count < RETURN_STACK_SLACK &&
				 graph_successor(draft->run->graph, node, false));
}

static bool draft_add_node(struct draft *draft)
{
	struct node *node = &draft->run->graph->nodes[draft->node];
	bool taken = flow_queue_peek(draft->run->queue, draft_position(draft)) >> 63;

	if (!node_has_code(node) || !draft_has_room(draft, node))
		return false;
	switch (node->step) {
	case STEP_OUTCOME:
		return draft_add_direct(draft, node, taken);
	case STEP_TARGET:
		return draft_add_indirect(draft, node);
	case STEP_RETURN:
		return taken && draft_add_return(draft, node);
	case STEP_OUTCOME_TARGET:
		if (taken && draft_outcomes_left(draft) == 1)
			return draft_add_indirect(draft, node);
		return taken && node->kind == BRANCH_RETURN &&
		       draft->run->graph->rules.return_stack && draft_add_return(draft, node);
	default:
		return draft_add_direct(draft, node, node->step == STEP_DIRECT);
	}
}

/* The nodes that exits push go after the last exit. Neighbours can mostly share them. */
static void path_add_exits(struct path *path, unsigned int first, const struct draft_exit *exits,
			   unsigned int count)
{
	_Static_assert(sizeof(exits->progress.pushes.nodes) == sizeof(struct path_exit),
		       "pushed nodes take the room of one exit");

	for (unsigned int i = 0; i < count; i++) {
		const struct progress *progress = &exits[i].progress;
		const struct pushes *pushes = &progress->pushes;
		size_t size = pushes->count * sizeof(pushes->nodes[0]);

		if (size && (path->accounts == path->exit_count ||
			     memcmp(&path->exits[path->accounts - 1], pushes->nodes, size) != 0)) {
			memcpy(&path->exits[path->accounts++], pushes->nodes,
			       sizeof(pushes->nodes));
		}
		path->exits[first + i] = (struct path_exit){
			.next = exits[i].next,
			.hops = progress->hops,
			.instructions = progress->instructions,
			.outcomes = progress->outcomes,
			.targets = progress->targets,
			.pops = progress->pops,
			.pushes = pushes->count,
			.pushed = size ? path->accounts - 1 - (first + i) : 0,
		};
	}
}

/* Fills @path, which is zeroed, and returns where it ends. */
static uint8_t *path_fill(struct path *path, const struct draft *draft)
{
	const struct progress *end = &draft->end.progress;
	const struct return_stack *returns = draft->run->returns;
	uint32_t stop = 1U << (31 - end->outcomes);

	memcpy(path->target_keys, draft->target_keys, end->targets * sizeof(path->target_keys[0]));
	memcpy(path->return_sites, return_stack_recent(&returns->nodes[returns->depth]),
	       sizeof(path->return_sites));
	path->pattern = (draft->pattern & -stop) | stop;
	path->first_target_exit = end->outcomes + 1;
	path->first_pop_exit = path->first_target_exit + end->targets;
	path->accounts = path->exit_count = path->first_pop_exit + end->pops;
	path->step_count = end->steps;

	path_add_exits(path, 0, draft->outcome_exits, end->outcomes);
	path_add_exits(path, path_end_exit(path), &draft->end, 1);
	path_add_exits(path, path->first_target_exit, draft->target_exits, end->targets);
	path_add_exits(path, path->first_pop_exit, draft->pop_exits, end->pops);
	memcpy(path_steps(path), draft->steps, end->steps * sizeof(draft->steps[0]));
	path_steps(path)[end->steps].node = draft->end.next.node;
	return mempcpy(path_hops(path), draft->hops, end->hops * sizeof(draft->hops[0]));
}

void path_record(const struct path_run *run, uint32_t head, unsigned int length)
{
	struct path_set *set = run->paths;
	struct draft draft;

	/* The arrays are long, and each item is written before it is read. */
	draft.run = run;
	draft.node = head;
	draft.here = (struct progress){ 0 };
	draft.end.progress.steps = 0;
	draft.pattern = 0;
	while (draft.here.outcomes + draft.here.targets < length && draft_add_node(&draft))
		;
	if (!draft.end.progress.steps)
		return;

	struct path_link link = { .offset = set->used };
	struct path *path = path_at(set, link);

	set->used = align_up(path_fill(path, &draft) - set->bytes, _Alignof(struct path));
	path->head = head;
	link.pattern = path->pattern;
	set->heads[head] = link;
}
