/* Following the queue: node by node, and by superblocks where there are some. */
#include "util/flow/walker_parts.h"

/* A node gets a superblock when it has been passed one by one this often. */
#define HOT_STEPS 4
/* The outcomes and targets that it then has at most. */
#define FIRST_SUPERBLOCK_LENGTH 16

static void walker_join_straddler(struct walker *walker)
{
	const struct node *node = walker_node(walker);
	uint8_t code[ISA_MAX_LENGTH];
	size_t size = 0;

	while (size < sizeof(code)) {
		uint64_t address = node->address + size;
		const struct region *region = code_view_find(&walker->context.view, address);
		const uint8_t *bytes;
		size_t more = region ? region_code(region, address, &bytes) : 0;

		if (!more)
			break;
		more = min_u64(more, sizeof(code) - size);
		memcpy(code + size, bytes, more);
		size += more;
	}
	walker->node = graph_find_straddler(&walker->cache->graph, node, code, size);
}

static __attribute__((noinline)) struct node *walker_enter_slowly(struct walker *walker)
{
	/* From a pipe, the mapping may have come since this node was made. */
	if (!walker_node(walker)->region && walker_node(walker)->address)
		walker->node = walker_find(walker, walker_node(walker)->address,
					   walker_node(walker)->mode);
	if (walker_node(walker)->step == STEP_UNDECODED)
		graph_decode(&walker->cache->graph, walker_node(walker));
	if (walker_node(walker)->step == STEP_STRADDLES)
		walker_join_straddler(walker);

	struct node *node = walker_node(walker);

	if (node_has_code(node))
		return node;
	if (!region_is_uprobes(node->region)) {
		walker_fail(walker, node->step == STEP_INVALID ? CAUSE_MISMATCH : CAUSE_NO_CODE);
		return NULL;
	}

	struct flow_event *event = walker_report(walker, FLOW_INTERRUPT);

	if (event)
		event->flags |= FLOW_ENDS_TRACE;
	walker_start_detour(walker, node);
	return NULL;
}

inline struct node *walker_enter(struct walker *walker)
{
	struct node *node = walker_node(walker);

	return likely(node_has_code(node)) ? node : walker_enter_slowly(walker);
}

static inline uint32_t walker_fall_through(struct walker *walker, struct node *node)
{
	uint32_t next = graph_successor(&walker->cache->graph, node, false);

	return likely(next) ? next : walker_find(walker, node_successor(node, false), node->mode);
}

/* Every node that runs outside a superblock comes through here. */
static inline void walker_complete(struct walker *walker, struct node *node, bool taken,
				   uint32_t next, unsigned int flags)
{
	if (walker_counts(walker))
		counter_add(&walker->cache->counter, walker->node, taken);
	if (unlikely(walker->timer))
		timer_take_node(walker, node);
	if (walker_reports(walker))
		walker_report_run(walker, taken, next, flags);
	if (taken && node->pushes)
		return_stack_push(&walker->returns, walker_fall_through(walker, node));
	walker->node = next;
}

static void walker_take_edge(struct walker *walker, uint32_t next)
{
	if (walker_counts(walker))
		edge_table_count(&walker->cache->edges, walker->node, next, 1);
}

inline void walker_pass(struct walker *walker, bool taken, unsigned int flags)
{
	struct node *node = walker_node(walker);
	uint32_t next = graph_successor(&walker->cache->graph, node, taken);

	if (unlikely(!next)) {
		next = walker_find(walker, node_successor(node, taken), node->mode);
		if (taken && node->kind != BRANCH_WAYPOINT)
			walker_take_edge(walker, next);
	}
	walker_complete(walker, node, taken, next, flags);
}

/* The branch goes to @next, which is 0 if that is not known. */
static inline void walker_branch(struct walker *walker, uint32_t next, unsigned int flags)
{
	struct node *node = walker_node(walker);

	if (next)
		walker_take_edge(walker, next);
	if (node->step == STEP_RETURN)
		return_stack_pop(&walker->returns);
	walker_complete(walker, node, true, next, flags);
	if (!next)
		walker->state = WALKER_LOST;
}

void walker_jump(struct walker *walker, uint64_t address, unsigned int flags)
{
	walker_branch(walker,
		      address == FLOW_NO_ADDRESS ? 0 : walker_find(walker, address, walker->mode),
		      flags);
}

inline void walker_pass_freely(struct walker *walker)
{
	if (unlikely(walker->idle_steps && walker->node == walker->cycle_mark)) {
		walker_fail(walker, CAUSE_ENDLESS_LOOP);
		return;
	}
	if (is_power_of_two(++walker->idle_steps))
		walker->cycle_mark = walker->node;
	walker_pass(walker, walker_node(walker)->step == STEP_DIRECT, FLOW_IMPLIED);
}

/* A return has found the stack empty. */
static void walker_lose_caller(struct walker *walker)
{
	const struct flow_rules *rules = &walker->cache->graph.rules;
	bool was_missed = walker->missed_calls && rules->return_stack;

	walker_fail(walker, was_missed ? CAUSE_UNKNOWN_CALLER : CAUSE_MISMATCH);
	/* An address of ETM does not depend on the code, so the next one will do. */
	if (rules->every_branch_has_outcome)
		walker->state = WALKER_LOST;
}

/* The branch goes to the top of the return stack. */
static void walker_return(struct walker *walker, struct node *node)
{
	uint32_t next = return_stack_pop(&walker->returns);

	if (next && node->kind != BRANCH_RETURN)
		walker_take_edge(walker, next);
	walker_complete(walker, node, true, next, 0);
	if (!next)
		walker_lose_caller(walker);
}

static inline bool queue_take_outcome(struct flow_queue *queue)
{
	return flow_queue_peek(queue, queue->next_outcome++) >> 63;
}

/* The kernel, which is traced too, may return to a thread that it has run a probe for. */
static __attribute__((noinline)) void walker_return_from_interrupt(struct walker *walker,
								   uint32_t next)
{
	uint64_t address = walker->cache->graph.nodes[next].address;
	uint64_t probe = walker_find_displaced(walker, address);

	if (probe == FLOW_NO_ADDRESS) {
		walker_branch(walker, next, 0);
		return;
	}
	walker_jump(walker, probe, 0);
	walker_pass_displaced(walker, address);
}

static inline void walker_take_target(struct walker *walker)
{
	uint32_t next = walker_next_target(walker);

	if (unlikely(walker_node(walker)->trait == TRAIT_INTERRUPT_RETURN))
		walker_return_from_interrupt(walker, next);
	else
		walker_branch(walker, next, 0);
}

/* These three return false if they must wait for more trace. */

static bool walker_step_to_target(struct walker *walker)
{
	struct flow_queue *queue = &walker->queue;
	uint32_t deferred = flow_queue_outcomes_left(queue);

	if (!flow_queue_has_target(queue) && deferred <= QUEUE_MAX_APPEND)
		return false;
	if (flow_queue_kind(queue, queue->next_target) == TARGET_BRANCH &&
	    deferred <= walker->cache->graph.rules.max_deferred_outcomes)
		walker_take_target(walker);
	else
		walker_fail(walker, CAUSE_MISMATCH);
	return true;
}

static bool walker_step_outcome_target(struct walker *walker, struct node *node)
{
	struct flow_queue *queue = &walker->queue;
	bool taken = flow_queue_peek(queue, queue->next_outcome) >> 63;
	bool is_last = flow_queue_outcomes_left(queue) == 1;

	if (taken && is_last && !flow_queue_has_target(queue))
		return false;
	queue->next_outcome++;
	if (!taken)
		walker_pass(walker, false, 0);
	else if (is_last)
		walker_take_target(walker);
	else
		walker_return(walker, node);
	return true;
}

static inline void walker_step_outcomes(struct walker *walker)
{
	if (walker->cache->detail != FLOW_BRANCHES || !walker_report_outcomes(walker))
		walker_pass(walker, queue_take_outcome(&walker->queue), 0);
}

ALWAYS_INLINE bool walker_step(struct walker *walker, struct node *node)
{
	struct flow_queue *queue = &walker->queue;
	bool has_outcome = flow_queue_outcomes_left(queue);

	if (node_takes_nothing(node)) {
		walker_pass_freely(walker);
		return true;
	}
	walker->idle_steps = 0;
	if (node->step == STEP_OUTCOME && has_outcome)
		walker_step_outcomes(walker);
	else if (node->step == STEP_OUTCOME_TARGET)
		return walker_step_outcome_target(walker, node);
	else if (node->step == STEP_TARGET || (node->step == STEP_RETURN && !has_outcome))
		return walker_step_to_target(walker);
	else if (has_outcome && queue_take_outcome(queue))
		walker_return(walker, node);
	else
		walker_fail(walker, CAUSE_MISMATCH);
	return true;
}

/* A target that no branch asks for. Mostly it is where the walker stands. */
static void walker_move_to(struct walker *walker, uint32_t next)
{
	const struct node *node = &walker->cache->graph.nodes[next];

	if (node->address != walker_node(walker)->address ||
	    node->mode != walker_node(walker)->mode)
		walker_resume_at(walker, next);
}

/* Skips what the walker cannot follow, because it does not know where it stands. */
static void walker_skip(struct walker *walker)
{
	struct flow_queue *queue = &walker->queue;

	if (walker->state == WALKER_IN_UPROBES) {
		walker_end_detour(walker);
		return;
	}
	if (walker->state == WALKER_OFF && !walker->cache->graph.rules.every_branch_has_outcome)
		walker_fail(walker, CAUSE_BAD_PACKET);
	if (walker->state == WALKER_OUT_OF_SYNC)
		queue->next_target = queue->tail.targets;
	queue->next_outcome = flow_queue_position(queue, queue->next_target);
	if (flow_queue_kind(queue, queue->next_target) == TARGET_BRANCH)
		walker_resume_at(walker, walker_next_target(walker));
}

static __attribute__((noinline)) uint32_t walker_run_timed(struct walker *walker,
							   struct superblock_run *run)
{
	struct ledger *ledger = run->ledger;
	size_t first = ledger->list.count;

	array_reserve(&ledger->list, QUEUE_MAX_ITEMS);

	uint32_t node = superblocks_run(run, walker->node);

	if (walker->context.selected)
		walker->timer->instructions += ledger_count_exits(ledger, first);
	else
		ledger->list.count = first;
	return node;
}

static inline void walker_run_superblocks(struct walker *walker, struct superblock_run *run)
{
	uint32_t taken_before = flow_queue_progress(&walker->queue);
	size_t first_call = walker_log_end(walker);

	/* A gap settles the counter in mid-queue, which numbers the ticks anew. */
	run->tick = counter_now(&walker->cache->counter);
	walker->node = unlikely(run->ledger) ? walker_run_timed(walker, run) :
					       superblocks_run(run, walker->node);
	if (walker->log.calls.count > first_call)
		walker_report_call_events(walker, first_call);
	walker->unreported += run->instructions;
	if (flow_queue_progress(&walker->queue) != taken_before)
		walker->idle_steps = 0;
	if (unlikely(!walker->node))
		walker_lose_caller(walker);
}

/* Whether the node at which it stands has a superblock, which it gets if it is hot. */
static inline bool walker_has_superblock(struct walker *walker, const struct superblock_run *run)
{
	struct node *node = walker_node(walker);

	if (likely(node->heat < HOT_STEPS)) {
		node->heat++;
		return false;
	}
	if (!superblock_set_head(run->superblocks, walker->node)->offset &&
	    !superblock_set_is_full(run->superblocks))
		superblock_record(run, walker->node, FIRST_SUPERBLOCK_LENGTH, false);
	if (!superblock_set_head(run->superblocks, walker->node)->offset)
		node->heat = 0;
	return node->heat;
}

/* Returns false if it must wait for more trace. */
ALWAYS_INLINE bool walker_follow_one(struct walker *walker)
{
	struct flow_queue *queue = &walker->queue;

	if (walker->cache->graph.rules.every_branch_has_outcome &&
	    !flow_queue_outcomes_left(queue)) {
		walker_move_to(walker, walker_next_target(walker));
		return true;
	}

	struct node *node = walker_enter(walker);

	return !node || walker_step(walker, node);
}

/* The stamps that are due are about the first branch in the queue. */
static __attribute__((noinline)) void walker_follow_to_stamp(struct walker *walker)
{
	const struct flow_queue *queue = &walker->queue;

	for (uint32_t start = flow_queue_progress(queue); flow_queue_progress(queue) == start;) {
		if (flow_queue_toggles_at(queue, queue->next_target, queue->next_outcome))
			walker_take_toggle(walker);
		else if (walker->state != WALKER_ACTIVE)
			walker_skip(walker);
		else if (!walker_follow_one(walker))
			return;
	}
	timer_settle(walker);
}

static void walker_follow(struct walker *walker)
{
	struct flow_cache *cache = walker->cache;
	const struct flow_queue *queue = &walker->queue;
	struct superblock_run run = {
		.superblocks = &cache->superblocks,
		.graph = &cache->graph,
		.walker = walker,
		.tag = walker_lookup_tag(walker, walker->mode),
		.is_counting = walker_counts(walker),
		.log = walker_reports(walker) ? &walker->log : NULL,
		.ledger = cache->ledger,
		.plain_until = cache->detail == FLOW_BRANCHES ? UINT32_MAX : 0,
	};

	while (!flow_queue_is_empty(queue)) {
		bool is_active = walker->state == WALKER_ACTIVE;

		if (is_active && flow_queue_progress(queue) >= run.plain_until &&
		    walker_has_superblock(walker, &run))
			walker_run_superblocks(walker, &run);
		else if (flow_queue_toggles_at(queue, queue->next_target, queue->next_outcome))
			walker_take_toggle(walker);
		else if (unlikely(!is_active))
			walker_skip(walker);
		else if (!walker_follow_one(walker))
			return;
	}
}

static void walker_count_branches(struct walker *walker)
{
	const struct flow_queue *queue = &walker->queue;

	for (size_t i = 0; i < queue->branch_count; i++)
		edge_table_count(&walker->cache->edges, queue->branches[i].from,
				 queue->branches[i].to, 1);
}

void walker_drain(struct walker *walker)
{
	struct flow_queue *queue = &walker->queue;

	if (flow_queue_is_empty(queue))
		return;
	walker_prepare(walker);
	queue->marks[queue->tail.targets] = target_mark(queue->tail.outcomes, TARGET_NONE);
	if (unlikely(walker->timer) && walker->timer->is_due)
		walker_follow_to_stamp(walker);
	walker_follow(walker);
	walker_count_branches(walker);

	/* All that can be left is a few outcomes that wait for a target. */
	unsigned int left = queue->tail.outcomes - queue->next_outcome;
	uint64_t outcomes = flow_queue_peek(queue, queue->next_outcome);

	flow_queue_clear(queue);
	if (left)
		flow_queue_add_outcomes(queue, &queue->tail, outcomes >> (64 - left), left);
}

/* The queue holds outcomes that wait for a target, and none is coming. */
static void walker_stop_waiting(struct walker *walker, bool breaks_off)
{
	const struct flow_rules *rules = &walker->cache->graph.rules;

	flow_queue_clear(&walker->queue);
	if (!rules->every_branch_has_outcome) {
		if (!breaks_off)
			walker_fail(walker, CAUSE_MISMATCH);
		return;
	}

	/* Since it was entered, the cache may have been cleared or the view may have changed. */
	struct node *node = walker_enter(walker);

	if (node && rules->return_stack && !breaks_off)
		walker_return(walker, node);
	else if (node)
		walker_jump(walker, FLOW_NO_ADDRESS, 0);
}

bool walker_catch_up(struct walker *walker, bool breaks_off)
{
	walker_drain(walker);
	walker_prepare(walker);
	walker->idle_steps = 0;
	if (!flow_queue_is_empty(&walker->queue))
		walker_stop_waiting(walker, breaks_off);
	return walker->state == WALKER_ACTIVE;
}
