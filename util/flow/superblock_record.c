/* Records a superblock, by a walk along the queued trace that consumes none of it. */
#include "util/flow/walker_parts.h"

_Static_assert(GRAPH_CAPACITY <= 1U << NODE_BITS, "a node must fit in a step");
_Static_assert(2 * SUPERBLOCK_MAX_EXITS <= UINT8_MAX, "places in a superblock must fit in a byte");
_Static_assert(sizeof(struct superblock_guards) % CACHE_LINE_SIZE == 0, "exits must stay aligned");

/* What it takes to get from the head to some place on a superblock. */
struct progress {
	unsigned int steps, outcomes, targets, pops, pushes;
	unsigned int calls, instructions;
	uint32_t pushed[SUPERBLOCK_MAX_PUSHES];
};

struct draft_exit {
	struct superblock_exit exit;
	uint32_t pushed[SUPERBLOCK_MAX_PUSHES];
	unsigned int steps;
};

/* A superblock in the making. */
struct draft {
	const struct superblock_run *run;
	const struct flow_queue *queue;
	uint32_t node; /* that comes next */
	struct progress here;
	unsigned int most_outcomes;
	bool may_end_open;
	/* Whether it takes the form with guards, so far. So must a route with a second push. */
	bool is_guarded;
	/*
	 * The last place at which the superblock may end. The walker is lazy, so that is just after
	 * something was taken from the trace.
	 */
	struct draft_exit end;
	bool end_is_guarded;

	struct superblock_guards guards;
	struct superblock_step steps[SUPERBLOCK_MAX_STEPS];
	struct draft_exit outcome_exits[SUPERBLOCK_MAX_OUTCOMES];
	struct draft_exit target_exits[SUPERBLOCK_MAX_TARGETS];
	struct draft_exit pop_exits[SUPERBLOCK_MAX_POPS];
	struct call_event calls[SUPERBLOCK_MAX_STEPS];
};

static uint32_t draft_position(const struct draft *draft)
{
	return draft->queue->next_outcome + draft->here.outcomes;
}

static uint32_t draft_target(const struct draft *draft)
{
	return draft->queue->next_target + draft->here.targets;
}

/* Before the next target. */
static uint32_t draft_outcomes_left(const struct draft *draft)
{
	return flow_queue_position(draft->queue, draft_target(draft)) - draft_position(draft);
}

static uint32_t draft_target_node(const struct draft *draft)
{
	return walker_find_target(draft->run->walker, draft_target(draft));
}

static bool draft_may_end_open(const struct draft *draft)
{
	return draft->may_end_open && !draft->is_guarded;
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

/*
 * Makes @out an exit from where the draft has got to. It copies field by field, as a wider load
 * would have to wait for the stores just before.
 */
static inline void draft_exit_here(const struct draft *draft, struct draft_exit *out, uint32_t node,
				   enum link_kind kind)
{
	const struct progress *here = &draft->here;

	out->exit.next = (struct superblock_link){ .node = node, kind };
	out->exit.calls = here->calls;
	out->exit.instructions = here->instructions;
	out->exit.budget = BUDGET_UNUSED;
	out->exit.outcomes = here->outcomes;
	out->exit.rise = here->pushes;
	out->exit.targets = here->targets;
	out->exit.pops = here->pops;
	out->exit.pushed = 0;
	memcpy(out->pushed, here->pushed, sizeof(out->pushed));
	out->steps = here->steps;
}

/* Adds the outcome @taken, and an exit for the other one. */
static inline void draft_add_outcome(struct draft *draft, const struct node *node, bool taken)
{
	unsigned int index = draft->here.outcomes++;
	struct draft_exit *other = &draft->outcome_exits[index];

	if (node->kind != BRANCH_CONDITIONAL || draft_is_event(draft, node, !taken))
		draft_exit_here(draft, other, 0, LINK_REFUSES);
	else if (node->next[!taken])
		draft_exit_here(draft, other, node->next[!taken], LINK_TO_NODE);
	else
		draft_exit_here(draft, other, draft->node * 2 + !taken, LINK_UNRESOLVED);
	draft->guards.pattern |= (uint64_t)taken << (63 - index);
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
	if (step->takes_outcome)
		draft_add_outcome(draft, node, taken);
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
		here->pushed[here->pushes++] = node->next[false];
	draft->is_guarded |= here->pushes > 1;
	draft->node = next;
	return step;
}

static void draft_mark_end(struct draft *draft)
{
	draft_exit_here(draft, &draft->end, draft->node, LINK_TO_NODE);
	draft->end_is_guarded = draft->is_guarded;
}

/* Adds a last node, whose branch goes wherever the return stack or the next target says. */
static void draft_end_open(struct draft *draft, const struct node *node, enum link_kind kind)
{
	uint32_t branch = draft->node;

	draft_add_step(draft, node, true, 0);
	draft_exit_here(draft, &draft->end, branch, kind);
	draft->end.exit.rise -= kind != LINK_JUMPS;
	draft->end.exit.outcomes |= kind == LINK_POPS ? 0 : EXIT_NEEDS_TARGET;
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
	const struct return_stack *returns = &draft->run->walker->returns;
	struct progress *here = &draft->here;
	/* In ETM only a further outcome proves that a return has no target. */
	bool is_proven = node->step == STEP_RETURN;

	if (here->pushes) {
		draft_add_step(draft, node, true, here->pushed[here->pushes - 1]);
		here->pushes--;
	} else if (is_proven && draft_may_end_open(draft)) {
		draft_end_open(draft, node, LINK_POPS);
		return false;
	} else if (here->pops < min_u64(SUPERBLOCK_MAX_POPS, returns->depth)) {
		unsigned int index = here->pops;

		draft->guards.return_sites[index] = return_stack_at(returns, index);
		draft->guards.guarded_pops |= 1U << index;
		draft_add_step(draft, node, true, draft->guards.return_sites[index])->pops = true;
		draft->is_guarded = true;
		here->pops++;
		draft_exit_here(draft, &draft->pop_exits[index], 0, LINK_POPS);
	} else {
		return false;
	}
	if (is_proven)
		draft_mark_end(draft);
	return true;
}

/* Has @step take the next target, which is of @kind. If that differs, it leaves by @link. */
static void draft_guard_target(struct draft *draft, struct superblock_step *step,
			       enum target_kind kind, struct superblock_link link)
{
	unsigned int index = draft->here.targets;

	draft->guards.addresses[index] = draft->queue->addresses[draft_target(draft)];
	draft->guards.marks[index] = target_mark(draft->here.outcomes, kind);
	draft->guards.strict_bits[index] =
		kind == TARGET_BRANCH ? strict_mark_bits(&draft->run->graph->rules, link.offset) :
					UINT16_MAX;
	draft->node = draft_target_node(draft);
	draft->is_guarded = true;
	step->takes_target = true;
	draft->here.targets++;
	draft_exit_here(draft, &draft->target_exits[index], link.node, link.offset);
}

/* Adds a branch that takes a target of @kind. Returns its step, or NULL. */
static struct superblock_step *draft_add_branch(struct draft *draft, const struct node *node,
						enum target_kind kind)
{
	struct progress *here = &draft->here;
	bool returns = node->step == STEP_RETURN;
	struct superblock_link link = { .node = draft->node, returns ? LINK_RETURNS : LINK_JUMPS };

	if (returns && !here->pushes && here->pops == SUPERBLOCK_MAX_POPS)
		return NULL;

	struct superblock_step *step = draft_add_step(draft, node, true, draft_target_node(draft));

	if (returns && here->pushes) {
		here->pushes--;
	} else if (returns) {
		/* Whatever it pops will do, so this exit only keeps the others in their places. */
		step->pops = true;
		draft_exit_here(draft, &draft->pop_exits[here->pops++], 0, LINK_REFUSES);
	}
	step->has_edge = true;
	draft_guard_target(draft, step, kind, link);
	return step;
}

static bool draft_add_indirect(struct draft *draft, const struct node *node)
{
	if (flow_queue_kind(draft->queue, draft_target(draft)) != TARGET_BRANCH)
		return false;
	if (draft_may_end_open(draft) && draft->here.pushes + node->pushes <= 1) {
		draft_end_open(draft, node, node->step == STEP_RETURN ? LINK_RETURNS : LINK_JUMPS);
		return false;
	}
	/* From a pipe, the mapping of a target may still come, in the same view. */
	if (draft->here.targets == SUPERBLOCK_MAX_TARGETS ||
	    !draft->run->graph->nodes[draft_target_node(draft)].region ||
	    !draft_add_branch(draft, node, TARGET_BRANCH))
		return false;
	draft_mark_end(draft);
	return true;
}

/* Whether the next two targets turn tracing off and on again, and a superblock may take them. */
static bool draft_may_pass_untraced(const struct draft *draft)
{
	const struct flow_queue *queue = draft->queue;
	uint32_t target = draft_target(draft);

	/* Call events, waits and probes need the walker at both places. */
	if (draft->run->log || draft->run->ledger || draft->run->walker->scope->find_probe)
		return false;
	return draft->here.targets + 2 <= SUPERBLOCK_MAX_TARGETS &&
	       flow_queue_kind(queue, target) == TARGET_LEAVE &&
	       queue->marks[target + 1] == target_mark(draft_position(draft), TARGET_ENABLE) &&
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
	uint64_t to = draft->queue->addresses[draft_target(draft)];
	struct superblock_step *step;

	if (!draft_may_pass_untraced(draft) || node->step == STEP_OUTCOME ||
	    (graph_index_of(graph, node, to) > 0 && node->kind != BRANCH_FAR))
		return false;
	if (node_takes_nothing(node)) {
		bool taken = node->step == STEP_DIRECT;
		bool stays_in_region = graph_successor(graph, node, taken);

		if (!stays_in_region && to == FLOW_NO_ADDRESS)
			return false;
		if (!node_ends_trace(node, to, draft->run->walker->scope, node->region))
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
	bool is_roomy = !draft_may_end_open(draft);
	unsigned int most_pushes = is_roomy || !draft->end.steps ? SUPERBLOCK_MAX_PUSHES : 1;

	if (here->steps + 1 >= SUPERBLOCK_MAX_STEPS ||
	    (draft->run->log && here->instructions + node->length > UINT8_MAX))
		return false;
	if (draft_takes_outcome(draft, node) &&
	    (here->outcomes == draft->most_outcomes || !draft_outcomes_left(draft)))
		return false;
	return !node->pushes ||
	       (here->pushes < most_pushes && graph_successor(draft->run->graph, node, false));
}

static bool draft_add_node(struct draft *draft)
{
	struct node *node = &draft->run->graph->nodes[draft->node];
	bool taken = flow_queue_peek(draft->queue, draft_position(draft)) >> 63;

	/* A return from an interrupt may have a probe's instruction to account for. */
	if (!node_has_code(node) || node->trait == TRAIT_INTERRUPT_RETURN ||
	    !draft_has_room(draft, node))
		return false;
	if (flow_queue_toggles_at(draft->queue, draft_target(draft), draft_position(draft)))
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
static uint8_t superblock_add_pushes(struct superblock *superblock, unsigned int index,
				     const struct draft_exit *draft)
{
	_Static_assert(sizeof(draft->pushed) == sizeof(struct superblock_exit),
		       "pushed nodes take the room of one exit");

	if (superblock->accounts == superblock->exit_count ||
	    memcmp(&superblock->exits[superblock->accounts - 1], draft->pushed,
		   sizeof(draft->pushed)) != 0)
		memcpy(&superblock->exits[superblock->accounts++], draft->pushed,
		       sizeof(draft->pushed));
	return superblock->accounts - 1 - index;
}

static void superblock_add_exit(struct superblock *superblock, unsigned int index,
				const struct draft_exit *draft)
{
	struct superblock_exit *exit = &superblock->exits[index];

	*exit = draft->exit;
	if (!superblock->is_guarded)
		/* NOLINTNEXTLINE(*-core.uninitialized.Assign): all exits up to the end are set */
		exit->pushed_node = draft->pushed[0];
	else if (draft->exit.rise)
		exit->pushed = superblock_add_pushes(superblock, index, draft);
}

/* The draft of the exit at @index of @superblock. */
static const struct draft_exit *
draft_exit_at(const struct draft *draft, const struct superblock *superblock, unsigned int index)
{
	if (index < superblock_end_exit(superblock))
		return &draft->outcome_exits[index];
	if (index < superblock->first_target_exit)
		return &draft->end;
	if (index < superblock->first_pop_exit)
		return &draft->target_exits[index - superblock->first_target_exit];
	return &draft->pop_exits[index - superblock->first_pop_exit];
}

/* Fills @superblock, which is zeroed, and returns where it ends. */
static uint8_t *superblock_fill(struct superblock *superblock, const struct draft *draft)
{
	const struct superblock_exit *end = &draft->end.exit;

	superblock->head = draft->steps[0].node;
	superblock->is_guarded = draft->end_is_guarded;
	superblock->first_target_exit = exit_outcomes(end) + 1;
	superblock->first_pop_exit = superblock->first_target_exit + end->targets;
	superblock->accounts = superblock->exit_count = superblock->first_pop_exit + end->pops;
	superblock->step_count = draft->end.steps;

	for (unsigned int i = 0; i < superblock->exit_count; i++)
		superblock_add_exit(superblock, i, draft_exit_at(draft, superblock, i));
	for (unsigned int i = 0; i < superblock->exit_count; i++)
		superblock_accounts(superblock)[i].steps =
			draft_exit_at(draft, superblock, i)->steps;
	memcpy(superblock_steps(superblock), draft->steps,
	       superblock->step_count * sizeof(draft->steps[0]));
	superblock_steps(superblock)[superblock->step_count].node = end->next.node;
	return mempcpy(superblock_call_events(superblock), draft->calls,
		       end->calls * sizeof(draft->calls[0]));
}

/* Puts the draft into the set, as the superblock of its head. */
static void draft_finish(const struct draft *draft)
{
	struct superblock_set *set = draft->run->superblocks;
	uint64_t stop = UINT64_C(1) << (63 - exit_outcomes(&draft->end.exit));
	uint64_t pattern = (draft->guards.pattern & -stop) | stop;
	uint32_t offset = draft->end_is_guarded ?
				  align_up(set->used, CACHE_LINE_SIZE) + sizeof(draft->guards) :
				  set->used;
	struct superblock *superblock = superblock_at(set, offset);

	set->used = align_up(superblock_fill(superblock, draft) - set->memory->bytes,
			     _Alignof(struct superblock));
	if (superblock->is_guarded) {
		struct superblock_guards *guards = superblock_guards(superblock);

		*guards = draft->guards;
		guards->pattern = pattern;
		guards->first_target_exit = superblock->first_target_exit;
		guards->first_pop_exit = superblock->first_pop_exit;
	}
	*superblock_set_head(set, superblock->head) = (struct superblock_link){
		.pattern = pattern >> 32,
		.offset = offset | (superblock->is_guarded ? LINK_IS_GUARDED : LINK_IS_UNGUARDED),
	};
	if (draft->run->ledger)
		ledger_add_superblock(draft->run->ledger, offset);
}

void superblock_record(const struct superblock_run *run, uint32_t head, unsigned int length,
		       bool wants_guards)
{
	struct draft draft;

	/* The arrays are long, and each item is written before it is read. */
	draft.run = run;
	draft.queue = &run->walker->queue;
	draft.node = head;
	draft.here = (struct progress){ 0 };
	/* A call event names where its branch went, which an open end does not know. */
	draft.may_end_open = !run->log;
	draft.is_guarded = draft.end_is_guarded = wants_guards;
	draft.most_outcomes = wants_guards ? SUPERBLOCK_MAX_OUTCOMES : SUPERBLOCK_FEW_OUTCOMES;
	draft.end = (struct draft_exit){ 0 };
	draft.guards = (struct superblock_guards){ .tag = run->tag };
	while (draft.here.outcomes + draft.here.targets < length && draft_add_node(&draft))
		;
	if (draft.end.steps)
		draft_finish(&draft);
}
