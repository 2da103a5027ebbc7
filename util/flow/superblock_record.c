/*
 * Records a superblock, by a walk along the queued trace that consumes none of it, and rebuilds one
 * that predicts badly.
 */
#include "util/flow/ledger.h"

/* The part before the exits then takes one cache line. */
#define SUPERBLOCK_ALIGNMENT 64
#define NODE_SLOTS (1U << NODE_BITS)
#define SUPERBLOCK_MAX_EXITS \
	(SUPERBLOCK_MAX_OUTCOMES + 1 + SUPERBLOCK_MAX_TARGETS + SUPERBLOCK_MAX_POPS)
/* Each exit may have pushed nodes of its own. The fixed-size copy of call events fits too. */
#define SUPERBLOCK_MAX_SIZE                                                           \
	(sizeof(struct superblock) +                                                  \
	 SUPERBLOCK_MAX_EXITS *                                                       \
		 (2 * sizeof(struct superblock_exit) + sizeof(struct exit_account)) + \
	 (SUPERBLOCK_MAX_STEPS + 1) *                                                 \
		 (sizeof(struct superblock_step) + sizeof(struct call_event)) +       \
	 SUPERBLOCK_ALIGNMENT)

_Static_assert(GRAPH_CAPACITY <= NODE_SLOTS, "a node must fit in a key and in a step");
_Static_assert(2 * SUPERBLOCK_MAX_EXITS <= UINT8_MAX, "places in a path must fit in a byte");
_Static_assert(2 * SUPERBLOCK_MAX_OUTCOMES <= QUEUE_MAX_APPEND, "one look must serve two paths");

struct pushes {
	uint32_t nodes[RETURN_STACK_SLACK];
	unsigned int count;
};

/* What it takes to get from the head to some place on a superblock. */
struct progress {
	unsigned int steps, outcomes, targets, pops;
	unsigned int calls, instructions;
	struct pushes pushes;
};

struct draft_exit {
	struct superblock_link next;
	struct progress progress;
};

/* A superblock in the making. */
struct draft {
	const struct superblock_run *run;
	uint32_t node; /* that comes next */
	struct progress here;
	/*
	 * The last place at which the superblock may end. The walker is lazy, so that is just after
	 * something was taken from the trace.
	 */
	struct draft_exit end;

	uint32_t pattern;
	uint8_t guarded_pops;
	uint32_t target_keys[SUPERBLOCK_MAX_TARGETS];
	struct superblock_step steps[SUPERBLOCK_MAX_STEPS];
	struct draft_exit outcome_exits[SUPERBLOCK_MAX_OUTCOMES];
	struct draft_exit target_exits[SUPERBLOCK_MAX_TARGETS];
	struct draft_exit pop_exits[SUPERBLOCK_MAX_POPS];
	struct call_event calls[SUPERBLOCK_MAX_STEPS];
};

void superblock_set_init(struct superblock_set *set)
{
	*set = (struct superblock_set){
		.bytes = pages_alloc(SUPERBLOCK_SET_SIZE),
		.heads = pages_alloc(NODE_SLOTS * sizeof(*set->heads)),
		/*
		 * A link to a node leads to this first superblock, whose pattern is that
		 * of none.
		 */
		.used = sizeof(struct superblock),
		.recent_runs = pages_alloc(RECENT_RUNS * sizeof(*set->recent_runs)),
	};
}

void superblock_set_deinit(struct superblock_set *set)
{
	pages_free(set->bytes, SUPERBLOCK_SET_SIZE);
	pages_free(set->heads, NODE_SLOTS * sizeof(*set->heads));
	array_deinit(&set->counted);
	pages_free(set->recent_runs, RECENT_RUNS * sizeof(*set->recent_runs));
}

bool superblock_set_is_full(const struct superblock_set *set)
{
	return set->used + SUPERBLOCK_MAX_SIZE > SUPERBLOCK_SET_SIZE;
}

uint32_t superblock_set_find_run(struct superblock_set *set, const struct graph *graph,
				 struct hashmap *runs, uint32_t node, bool taken, uint32_t next)
{
	uint64_t key = RUN_KEY_OF_NODE | (uint64_t)(node * 2 + taken) << 32 | next;
	struct recent_run *recent = superblock_set_recent_run(set, key);

	if (recent->key != key) {
		struct flow_event run = { 0 };

		graph_describe_run(graph, &graph->nodes[node], taken, next, &run);
		run.flags |= node_takes_nothing(&graph->nodes[node]) ? FLOW_IMPLIED : 0;
		*recent = (struct recent_run){ key, call_runs_add(runs, &run) };
	}
	return recent->run;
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

static uint32_t draft_target_node(const struct draft *draft)
{
	return target_key_node(draft->run->queue->keys[draft_target(draft)]);
}

static bool draft_is_event(const struct draft *draft, const struct node *node, bool taken)
{
	return draft->run->log && node_is_call_event(node, taken);
}

/* A return of PT has an outcome only if it is compressed. */
static bool draft_takes_outcome(const struct draft *draft, const struct node *node)
{
	return node_takes_outcome(node) &&
	       (node->step != STEP_RETURN || draft_outcomes_left(draft));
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
static struct superblock_step *draft_add_step(struct draft *draft, const struct node *node,
					      bool taken, uint32_t next)
{
	struct progress *here = &draft->here;
	struct superblock_step *step = &draft->steps[here->steps++];

	*step = (struct superblock_step){ .node = draft->node,
					  .taken = taken,
					  .takes_outcome = draft_takes_outcome(draft, node) };
	here->instructions += node->length;
	if (step->takes_outcome) {
		unsigned int index = here->outcomes++;

		draft->outcome_exits[index] = draft_other_way(draft, node, taken);
		draft->pattern |= taken ? (1U << 31) >> index : 0;
	}
	if (draft_is_event(draft, node, taken)) {
		const struct superblock_run *run = draft->run;

		draft->calls[here->calls++] = (struct call_event){
			superblock_set_find_run(run->superblocks, run->graph, run->log->runs,
						draft->node, taken, next),
			here->instructions,
		};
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

/* Each of these adds a node to the superblock, or returns false. */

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
	} else if (here->pops < min_u64(SUPERBLOCK_MAX_POPS, returns->depth)) {
		struct draft_exit *exit = &draft->pop_exits[here->pops];

		draft_add_step(draft, node, true, returns->nodes[returns->depth - here->pops])
			->pops = true;
		draft->guarded_pops |= 1U << (SUPERBLOCK_MAX_POPS - ++here->pops);
		*exit = (struct draft_exit){ { .offset = LINK_POPS }, *here };
	} else {
		return false;
	}
	/* In ETM only a further outcome proves that this return has no target. */
	if (node->step == STEP_RETURN)
		draft_mark_end(draft);
	return true;
}

/* Has @step take the next target, which is of @kind. If that differs, it leaves by @link. */
static void draft_guard_target(struct draft *draft, struct superblock_step *step,
			       enum target_kind kind, struct superblock_link link)
{
	unsigned int index = draft->here.targets;

	draft->node = draft_target_node(draft);
	step->takes_target = true;
	draft->here.targets++;
	draft->target_keys[index] = target_key(draft->node, kind, draft->here.outcomes);
	draft->target_exits[index] = (struct draft_exit){ link, draft->here };
}

/* Adds a branch that takes a target of @kind. Returns its step, or NULL. */
static struct superblock_step *draft_add_branch(struct draft *draft, const struct node *node,
						enum target_kind kind)
{
	struct progress *here = &draft->here;
	bool returns = node->step == STEP_RETURN;
	struct superblock_link link = { .node = draft->node,
					returns ? LINK_RETURNS : LINK_TAKES_TARGET };

	if (returns && !here->pushes.count && here->pops == SUPERBLOCK_MAX_POPS)
		return NULL;

	struct superblock_step *step = draft_add_step(draft, node, true, draft_target_node(draft));

	if (returns && here->pushes.count) {
		here->pushes.count--;
	} else if (returns) {
		/* Whatever it pops will do, so this exit only keeps the others in their places. */
		step->pops = true;
		draft->pop_exits[here->pops++] = (struct draft_exit){ .next.offset = LINK_REFUSES };
	}
	step->has_edge = true;
	draft_guard_target(draft, step, kind, link);
	return step;
}

static bool draft_add_indirect(struct draft *draft, const struct node *node)
{
	uint32_t key = draft->run->queue->keys[draft_target(draft)];

	if (!target_key_node(key) || target_key_kind(key) != TARGET_BRANCH ||
	    draft->here.targets == SUPERBLOCK_MAX_TARGETS ||
	    !draft_add_branch(draft, node, TARGET_BRANCH))
		return false;
	draft_mark_end(draft);
	return true;
}

/* Whether the next two targets turn tracing off and on again, and a superblock may take them. */
static bool draft_may_pass_untraced(const struct draft *draft)
{
	const struct flow_queue *queue = draft->run->queue;
	uint32_t target = draft_target(draft);

	/* Call events, waits and probes need the walker at both places. */
	if (draft->run->log || draft->run->ledger || draft->run->scope->find_probe)
		return false;
	return draft->here.targets + 2 <= SUPERBLOCK_MAX_TARGETS &&
	       queue->kinds[target] == TARGET_LEAVE &&
	       flow_queue_toggles_at(queue, target + 1, draft_position(draft)) &&
	       queue->kinds[target + 1] == TARGET_ENABLE &&
	       queue->addresses[target + 1] != FLOW_NO_ADDRESS;
}

/* Tracing has gone off at the node that comes next. Adds the way to where it comes on. */
static void draft_add_untraced(struct draft *draft)
{
	struct superblock_step *step = &draft->steps[draft->here.steps++];

	*step = (struct superblock_step){ .node = draft->node, .taken = true, .is_untraced = true };
	draft_guard_target(draft, step, TARGET_ENABLE,
			   (struct superblock_link){ .offset = LINK_ENABLES });
	draft_mark_end(draft);
}

/* Tracing goes off before the next outcome. This does the usual cases of walker_leave(). */
static bool draft_add_leaving(struct draft *draft, struct node *node)
{
	struct graph *graph = draft->run->graph;
	uint64_t to = draft->run->queue->addresses[draft_target(draft)];
	struct superblock_step *step;

	if (!draft_may_pass_untraced(draft) || node->step == STEP_OUTCOME ||
	    (graph_index_of(graph, node, to) > 0 && node->kind != BRANCH_FAR))
		return false;
	if (node_takes_nothing(node)) {
		bool taken = node->step == STEP_DIRECT;
		bool stays_in_region = graph_successor(graph, node, taken);

		if (!stays_in_region && to == FLOW_NO_ADDRESS)
			return false;
		if (!node_ends_trace(node, to, draft->run->scope, node->region))
			return draft_add_direct(draft, node, taken);
		step = draft_add_step(draft, node, taken, 0);
		step->has_edge = taken && !stays_in_region;
		draft_guard_target(draft, step, TARGET_LEAVE,
				   (struct superblock_link){ .offset = LINK_REFUSES });
	} else {
		step = draft_add_branch(draft, node, TARGET_LEAVE);
		if (!step)
			return false;
		step->has_edge = to != FLOW_NO_ADDRESS;
	}
	draft_add_untraced(draft);
	return true;
}

static bool draft_has_room(const struct draft *draft, struct node *node)
{
	const struct progress *here = &draft->here;

	if (here->steps + 1 >= SUPERBLOCK_MAX_STEPS ||
	    (draft->run->log && here->instructions + node->length > UINT8_MAX))
		return false;
	if (draft_takes_outcome(draft, node) &&
	    (here->outcomes == SUPERBLOCK_MAX_OUTCOMES || !draft_outcomes_left(draft)))
		return false;
	return !node->pushes || (here->pushes.count < RETURN_STACK_SLACK &&
				 graph_successor(draft->run->graph, node, false));
}

static bool draft_add_node(struct draft *draft)
{
	struct node *node = &draft->run->graph->nodes[draft->node];
	bool taken = flow_queue_peek(draft->run->queue, draft_position(draft)) >> 63;

	/* A return from an interrupt may have a probe's instruction to account for. */
	if (!node_has_code(node) || node->trait == TRAIT_INTERRUPT_RETURN ||
	    !draft_has_room(draft, node))
		return false;
	if (flow_queue_toggles_at(draft->run->queue, draft_target(draft), draft_position(draft)))
		return draft_add_leaving(draft, node);
	switch (node->step) {
	case STEP_OUTCOME:
		return draft_add_direct(draft, node, taken);
	case STEP_TARGET:
		return draft_add_indirect(draft, node);
	case STEP_RETURN:
		if (!draft_outcomes_left(draft))
			return draft_add_indirect(draft, node);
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
static void superblock_add_exits(struct superblock *superblock, unsigned int first,
				 const struct draft_exit *exits, unsigned int count)
{
	_Static_assert(sizeof(exits->progress.pushes.nodes) == sizeof(struct superblock_exit),
		       "pushed nodes take the room of one exit");

	for (unsigned int i = 0; i < count; i++) {
		const struct progress *progress = &exits[i].progress;
		const struct pushes *pushes = &progress->pushes;
		size_t size = pushes->count * sizeof(pushes->nodes[0]);

		if (size && (superblock->accounts == superblock->exit_count ||
			     memcmp(&superblock->exits[superblock->accounts - 1], pushes->nodes,
				    size) != 0)) {
			memcpy(&superblock->exits[superblock->accounts++], pushes->nodes,
			       sizeof(pushes->nodes));
		}
		superblock->exits[first + i] = (struct superblock_exit){
			.next = exits[i].next,
			.calls = progress->calls,
			.instructions = progress->instructions,
			.outcomes = progress->outcomes,
			.targets = progress->targets,
			.pops = progress->pops,
			.pushes = pushes->count,
			.pushed = size ? superblock->accounts - 1 - (first + i) : 0,
		};
	}
}

/* Fills @superblock, which is zeroed, and returns where it ends. */
static uint8_t *superblock_fill(struct superblock *superblock, const struct draft *draft)
{
	const struct progress *end = &draft->end.progress;
	const struct return_stack *returns = draft->run->returns;
	uint32_t stop = 1U << (31 - end->outcomes);

	memcpy(superblock->target_keys, draft->target_keys,
	       end->targets * sizeof(superblock->target_keys[0]));
	memcpy(superblock->return_sites, return_stack_recent(&returns->nodes[returns->depth]),
	       sizeof(superblock->return_sites));
	superblock->pattern = (draft->pattern & -stop) | stop;
	superblock->guarded_pops = draft->guarded_pops;
	superblock->first_target_exit = end->outcomes + 1;
	superblock->first_pop_exit = superblock->first_target_exit + end->targets;
	superblock->accounts = superblock->exit_count = superblock->first_pop_exit + end->pops;
	superblock->step_count = end->steps;

	superblock_add_exits(superblock, 0, draft->outcome_exits, end->outcomes);
	superblock_add_exits(superblock, superblock_end_exit(superblock), &draft->end, 1);
	superblock_add_exits(superblock, superblock->first_target_exit, draft->target_exits,
			     end->targets);
	superblock_add_exits(superblock, superblock->first_pop_exit, draft->pop_exits, end->pops);
	memcpy(superblock_steps(superblock), draft->steps, end->steps * sizeof(draft->steps[0]));
	superblock_steps(superblock)[end->steps].node = draft->end.next.node;
	return mempcpy(superblock_call_events(superblock), draft->calls,
		       end->calls * sizeof(draft->calls[0]));
}

void superblock_record(const struct superblock_run *run, uint32_t head, unsigned int length)
{
	struct superblock_set *set = run->superblocks;
	struct draft draft;

	/* The arrays are long, and each item is written before it is read. */
	draft.run = run;
	draft.node = head;
	draft.here = (struct progress){ 0 };
	draft.end.progress.steps = 0;
	draft.pattern = 0;
	draft.guarded_pops = 0;
	while (draft.here.outcomes + draft.here.targets < length && draft_add_node(&draft))
		;
	if (!draft.end.progress.steps)
		return;

	struct superblock_link link = { .offset = set->used };
	struct superblock *superblock = superblock_at(set, link);

	set->used =
		align_up(superblock_fill(superblock, &draft) - set->bytes, SUPERBLOCK_ALIGNMENT);
	superblock->head = head;
	link.pattern = superblock->pattern;
	set->heads[head] = link;
	if (run->ledger)
		ledger_add_superblock(run->ledger, link.offset);
}

#define EXIT_BUDGET UINT8_MAX
/* An exit causes a rebuild only if it takes at least one in so many of its superblock's uses. */
#define WORTHWHILE_PART 12
/* It must also take this share of the uses that get as far as its branch. */
#define WRONG_PERCENT 55
/* The new superblock may run at least this many outcomes and targets past that exit. */
#define LEAST_GAIN 12
/* After N rebuilds, an exit needs 1 + N * N / REBUILD_BACKOFF budgets of uses to cause another. */
#define REBUILD_BACKOFF 8
/* After this many rebuilds, refusals cause no more. */
#define MOST_FUTILE_REBUILDS 16

static void exit_resolve(struct superblock_exit *exit, struct graph *graph)
{
	uint32_t next =
		graph_successor(graph, &graph->nodes[exit->next.node / 2], exit->next.node % 2);

	exit->next = (struct superblock_link){ .node = next, next ? LINK_TO_NODE : LINK_REFUSES };
}

/* Orders the exits of a superblock by their distance from its head. */
static unsigned int exit_rank(const struct superblock_exit *exit)
{
	return exit->outcomes + exit->targets + exit->pops;
}

/* Whether the program leaves by this exit so often that the superblock should go that way. */
static bool superblock_misses_exit(struct superblock *superblock, unsigned int index)
{
	unsigned int rank = exit_rank(&superblock->exits[index]);
	uint64_t left = superblock_exit_count(superblock, index);
	uint64_t went_on = superblock_exit_count(superblock, superblock_end_exit(superblock));
	uint64_t total = 0;

	/* Without the backoff, a branch with many targets would cause rebuilds for ever. */
	if (left <
	    (uint64_t)EXIT_BUDGET *
		    (1 + superblock->rebuild_count * superblock->rebuild_count / REBUILD_BACKOFF))
		return false;
	for (unsigned int i = 0; i < superblock->exit_count; i++) {
		uint32_t count = superblock_exit_count(superblock, i);

		total += count;
		went_on += i != superblock_end_exit(superblock) &&
					   exit_rank(&superblock->exits[i]) > rank ?
				   count :
				   0;
	}
	if (left < total / WORTHWHILE_PART)
		return false;
	if (index == superblock_end_exit(superblock))
		return !superblock->is_longest;
	return left * 100 > (left + went_on) * WRONG_PERCENT;
}

static void superblock_replace(const struct superblock_run *run, struct superblock *old,
			       const struct superblock_exit *exit)
{
	unsigned int reach = exit->outcomes + exit->targets;

	if (superblock_set_is_full(run->superblocks))
		return;
	superblock_record(run, old->head, reach + max_u64(reach, LEAST_GAIN));

	struct superblock *fresh =
		superblock_at(run->superblocks, run->superblocks->heads[old->head]);

	if (fresh == old)
		return;
	fresh->rebuild_count = min_u64(old->rebuild_count + 1, UINT8_MAX);
	fresh->is_longest = fresh->pattern == old->pattern &&
			    fresh->step_count == old->step_count &&
			    exit == &old->exits[superblock_end_exit(old)];
	old->pattern = 0;
}

void superblock_note_refusal(const struct superblock_run *run, struct superblock *superblock,
			     const struct superblock_exit *exit)
{
	if (++superblock->refusals < EXIT_BUDGET ||
	    superblock->rebuild_count >= MOST_FUTILE_REBUILDS)
		return;
	superblock->refusals = 0;
	superblock_replace(run, superblock, exit);
}

bool superblock_refill(const struct superblock_run *run, struct superblock *superblock,
		       struct superblock_exit *exit)
{
	unsigned int index = exit - superblock->exits;
	struct exit_account *account = &superblock_accounts(superblock)[index];

	if (exit->next.offset == LINK_UNRESOLVED)
		exit_resolve(exit, run->graph);
	if (exit->next.offset == LINK_REFUSES)
		return false;
	if (!superblock->is_listed && run->is_counting) {
		superblock->is_listed = true;
		array_push(&run->superblocks->counted, superblock);
	}
	if (!account->granted) {
		account->first_tick = run->tick;
	} else {
		superblock->refusals = 0;
		if (superblock_misses_exit(superblock, index))
			superblock_replace(run, superblock, exit);
	}
	exit->budget = EXIT_BUDGET;
	account->granted += EXIT_BUDGET;
	return true;
}
