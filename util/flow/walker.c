/* What a decoder can say besides outcomes and targets. */
#include "util/flow/walker.h"

#include "util/flow/walker_parts.h"

/* A node's meaning, apart from any cache. */
struct saved_place {
	uint64_t address;
	enum isa_mode mode;
};

struct parked_walker {
	struct saved_place node;
	struct saved_place returns[RETURN_STACK_KEPT];
};

void walker_init(struct walker *walker, struct flow_cache *cache, const struct flow_scope *scope)
{
	*walker = (struct walker){
		.cache = cache,
		.scope = scope,
		.tid = FLOW_NO_TID,
		.doubtful_address = FLOW_NO_ADDRESS,
		.log.runs = &cache->runs,
		.context_is_stale = true,
	};
	flow_queue_clear(&walker->queue);
	array_push(&cache->walkers, walker);
}

void walker_deinit(struct walker *walker)
{
	struct flow_cache *cache = walker->cache;

	array_for_each(other, &cache->walkers) {
		if (*other == walker)
			*other = cache->walkers.items[--cache->walkers.count];
	}
	timer_destroy(walker->timer);
	array_deinit(&walker->events);
	array_deinit(&walker->log.calls);
}

uint32_t walker_find_slowly(const struct walker *walker, uint64_t address, enum isa_mode mode)
{
	const struct region *region = code_view_find(&walker->context.view, address);
	uint32_t node = graph_find(&walker->cache->graph, region, address, mode);

	/* From a pipe, a mapping may still come. Counting starts when all have been read. */
	if (region || walker_counts(walker))
		*walker_lookup(walker, address) =
			(struct node_lookup){ address, walker_lookup_tag(walker, mode), node };
	return node;
}

static struct saved_place walker_place_of(const struct walker *walker, uint32_t id)
{
	const struct node *node = &walker->cache->graph.nodes[id];

	return (struct saved_place){ node->address, node->mode };
}

static void walker_park(struct walker *walker, struct parked_walker *parked)
{
	return_stack_trim(&walker->returns);
	parked->node = walker_place_of(walker, walker->node);
	for (uint32_t i = 0; i < walker->returns.depth; i++)
		parked->returns[i] =
			walker_place_of(walker, return_stack_floor(&walker->returns)[i + 1]);
}

static void walker_unpark(struct walker *walker, const struct parked_walker *parked)
{
	if (walker->node)
		walker->node = walker_find(walker, parked->node.address, parked->node.mode);
	for (uint32_t i = 0; i < walker->returns.depth; i++)
		return_stack_floor(&walker->returns)[i + 1] =
			walker_find(walker, parked->returns[i].address, parked->returns[i].mode);
	walker->idle_steps = 0;
}

static void walkers_clear_cache(struct flow_cache *cache)
{
	AUTO_FREE struct parked_walker *parked = xcalloc(cache->walkers.count, sizeof(*parked));

	for (size_t i = 0; i < cache->walkers.count; i++)
		walker_park(cache->walkers.items[i], &parked[i]);
	flow_cache_clear(cache);
	for (size_t i = 0; i < cache->walkers.count; i++)
		walker_unpark(cache->walkers.items[i], &parked[i]);
}

static bool context_has_other_owner(const struct flow_context *a, const struct flow_context *b)
{
	return a->tid != b->tid || a->thread != b->thread || a->snapshot != b->snapshot ||
	       a->selected != b->selected;
}

static void walker_load_context(struct walker *walker)
{
	struct flow_context context = { 0 };
	uint32_t old_view = walker->context.view.id;
	bool leaves_selection;

	walker->scope->resolve(walker->scope, walker->time, walker->tid, &context);

	bool resumes = walker->timer && context_has_other_owner(&context, &walker->context) &&
		       timer_hand_off(walker);

	if (context.thread != walker->context.thread || context.view.id != old_view ||
	    context.selected != walker->context.selected)
		walker_report_unreported(walker);
	leaves_selection = context.thread == walker->context.thread && walker->context.selected &&
			   !context.selected;
	if (leaves_selection)
		walker_report(walker, FLOW_CUT);
	walker->context = context;
	walker->context_is_stale = false;

	if (context.view.id != old_view) {
		struct parked_walker parked;

		walker_park(walker, &parked);
		walker_unpark(walker, &parked);
	}
	if (walker_counts(walker)) {
		counter_set_owner(&walker->cache->counter, &context);
		if (leaves_selection)
			counter_break(&walker->cache->counter);
	}
	if (resumes)
		timer_resume(walker);
}

void walker_prepare(struct walker *walker)
{
	if (unlikely(flow_cache_is_full(walker->cache)))
		walkers_clear_cache(walker->cache);
	if (unlikely(superblock_set_is_full(&walker->cache->superblocks)))
		flow_cache_clear_superblocks(walker->cache);
	if (unlikely(walker->context_is_stale))
		walker_load_context(walker);
	if (walker_counts(walker))
		counter_tick(&walker->cache->counter, walker->time);
}

void walker_set_time(struct walker *walker, uint64_t time)
{
	if (time == walker->time)
		return;
	walker_drain(walker);
	if (time >= walker->context.until || time < walker->time || !walker->time)
		walker->context_is_stale = true;
	walker->time = time;
}

void walker_set_mode(struct walker *walker, enum isa_mode mode)
{
	if (mode == walker->mode)
		return;
	walker_drain(walker);
	walker->mode = mode;
}

void walker_set_thread(struct walker *walker, int32_t tid)
{
	if (tid == walker->tid)
		return;
	walker_drain(walker);
	/* Nothing says where the old thread runs in the meantime, so its interval ends. */
	if (walker_counts(walker) && walker->tid != FLOW_NO_TID)
		counter_break(&walker->cache->counter);
	walker->tid = tid;
	walker->context_is_stale = true;
}

void walker_set_transaction(struct walker *walker, bool active)
{
	walker_drain(walker);
	walker->in_transaction = active;
}

void walker_refresh_context(struct walker *walker)
{
	walker_drain(walker);
	walker_load_context(walker);
}

/* No code has this many direct branches in a row, but for an endless loop. */
#define MAX_LOOK_AHEAD 4096

static void walker_turn_off(struct walker *walker)
{
	if (walker->timer)
		timer_pause(walker, 0);
	walker_report_unreported(walker);
	walker->node = 0;
	if (walker->state != WALKER_OUT_OF_SYNC)
		walker->state = WALKER_OFF;
}

/* The node, decoded, if it is plain code. Looking does not make a gap. */
static struct node *walker_peek(struct walker *walker, uint32_t id)
{
	struct node *node = &walker->cache->graph.nodes[id];

	if (node->step == STEP_UNDECODED)
		graph_decode(&walker->cache->graph, node);
	return node_has_code(node) ? node : NULL;
}

uint64_t walker_address(struct walker *walker)
{
	return walker_catch_up(walker, false) ? walker_node(walker)->address : FLOW_NO_ADDRESS;
}

/* The node that follows one that takes nothing from the trace; else 0. */
static uint32_t walker_peek_past(struct walker *walker, const struct node *node)
{
	if (!node_takes_nothing(node))
		return 0;
	return walker_find(walker, node_successor(node, node->step == STEP_DIRECT), node->mode);
}

bool walker_can_reach(struct walker *walker, uint64_t address)
{
	uint32_t id = walker_catch_up(walker, false) ? walker->node : 0;

	for (unsigned int steps = 0; id && steps < MAX_LOOK_AHEAD; steps++) {
		const struct node *node = walker_peek(walker, id);

		if (walker->cache->graph.nodes[id].address == address ||
		    (node && graph_index_of(&walker->cache->graph, node, address) >= 0))
			return true;
		id = node ? walker_peek_past(walker, node) : 0;
	}
	return false;
}

/* The node with the lowest address in the cycle that leads back to @address, or NULL. */
static const struct node *walker_find_cycle(struct walker *walker, uint64_t address)
{
	const struct node *node = walker_peek(walker, walker->node), *lowest = node;

	for (unsigned int steps = 0; node && steps < MAX_LOOK_AHEAD; steps++) {
		uint32_t next = node->trait == TRAIT_PTWRITE ? 0 : walker_peek_past(walker, node);

		node = next ? walker_peek(walker, next) : NULL;
		if (node && node->address < lowest->address)
			lowest = node;
		if (node && graph_index_of(&walker->cache->graph, node, address) >= 0)
			return node_takes_nothing(node) ? lowest : NULL;
	}
	return NULL;
}

void walker_doubt_turns(struct walker *walker)
{
	if (walker->scope->marks_turns || walker->state != WALKER_ACTIVE ||
	    !walker_counts(walker) || !walker->context.selected)
		return;

	const struct node *head = walker_find_cycle(walker, walker_node(walker)->address);

	if (head)
		hashmap_insert(&walker->cache->counter.counts->uncounted_loops,
			       &(struct uncounted_loop){ region_offset(head->region, head->address),
							 head->region->image->index });
}

bool walker_take_turn(struct walker *walker, uint64_t to)
{
	if (!walker->scope->marks_turns || walker_address(walker) != to ||
	    walker->state != WALKER_ACTIVE)
		return false;

	const struct node *node = walker_enter(walker);

	if (!node || node->step != STEP_DIRECT || node->length != 1 ||
	    node_successor(node, true) != to)
		return false;
	walker_pass(walker, true, 0);
	return true;
}

enum instruction_trait walker_next_trait(struct walker *walker)
{
	const struct node *node =
		walker_catch_up(walker, false) ? walker_peek(walker, walker->node) : NULL;

	return node && node->length == 1 ? node->trait : TRAIT_NONE;
}

void walker_restart(struct walker *walker)
{
	walker_drain(walker);
	if (walker->state == WALKER_OUT_OF_SYNC)
		walker->state = WALKER_LOST;
	walker->returns.depth = 0;
	walker->missed_calls = false;
}

/* A walker that starts here must count the same as one that comes by, so neither knows the stop. */
void walker_sync(struct walker *walker)
{
	walker_restart(walker);
	walker->stop.address = 0;
}

void walker_begin(struct walker *walker, uint64_t address)
{
	walker_catch_up(walker, true);
	if (walker->state != WALKER_OUT_OF_SYNC)
		walker_resume_at(walker, walker_find(walker, address, walker->mode));
}

static void walker_turn_on(struct walker *walker, uint64_t address)
{
	uint64_t probe = walker_find_displaced(walker, address);

	if (walker->state == WALKER_OUT_OF_SYNC)
		return;
	walker_resume_at(walker, walker_find(walker, probe == FLOW_NO_ADDRESS ? address : probe,
					     walker->mode));
	if (probe != FLOW_NO_ADDRESS)
		walker_pass_displaced(walker, address);
}

void walker_enable(struct walker *walker, uint64_t address)
{
	walker_catch_up(walker, true);
	walker_turn_on(walker, address);
}

/* Runs the first @length instructions of the node at which it stands. */
static void walker_pass_prefix(struct walker *walker, unsigned int length)
{
	walker->node = graph_find_prefix(&walker->cache->graph, walker_node(walker), length);
	if (walker_enter(walker))
		walker_pass(walker, false, 0);
}

bool walker_run_to(struct walker *walker, uint64_t address)
{
	walker_catch_up(walker, false);
	while (walker->state == WALKER_ACTIVE && walker_node(walker)->address != address) {
		const struct node *node = walker_enter(walker);
		int index = node ? graph_index_of(&walker->cache->graph, node, address) : -1;

		if (index > 0)
			walker_pass_prefix(walker, index);
		else if (node && node_takes_nothing(node))
			walker_pass_freely(walker);
		else if (node)
			walker_fail(walker, CAUSE_MISMATCH);
	}
	if (walker->timer)
		timer_settle(walker);
	return walker->state == WALKER_ACTIVE;
}

uint64_t walker_run_through(struct walker *walker, enum instruction_trait trait)
{
	walker_drain(walker);
	if (!flow_queue_is_empty(&walker->queue))
		return FLOW_NO_ADDRESS;
	walker_catch_up(walker, false);
	while (walker->state == WALKER_ACTIVE) {
		const struct node *node = walker_enter(walker);

		if (!node || !node_takes_nothing(node))
			break;
		walker_pass_freely(walker);
		if (node->trait == trait)
			return node_last(node);
	}
	return FLOW_NO_ADDRESS;
}

void walker_take_branch_at(struct walker *walker, uint64_t address)
{
	walker_catch_up(walker, false);
	while (walker->state == WALKER_ACTIVE) {
		const struct node *node = walker_enter(walker);

		if (!node)
			return;
		if (node_last(node) == address && node->kind != BRANCH_NONE) {
			walker_add_outcomes(walker, 1, 1);
			return;
		}
		if (node_end(node) > address)
			walker_fail(walker, CAUSE_MISMATCH);
		else
			walker_pass(walker, false, 0);
	}
}

static void walker_interrupt_here(struct walker *walker, uint64_t to, unsigned int flags)
{
	bool was_active = walker->state == WALKER_ACTIVE;
	uint32_t next = to == FLOW_NO_ADDRESS ? 0 : walker_find(walker, to, walker->mode);

	if (walker->timer && (flags & FLOW_ENDS_TRACE || !next))
		timer_pause(walker, flags);
	else if (walker->timer)
		timer_settle(walker);

	struct flow_event *event = was_active ? walker_report(walker, FLOW_INTERRUPT) : NULL;

	if (was_active)
		walker_note_stop(walker);
	if (event) {
		event->flags |= flags;
		event->to = to;
		event->to_region = walker->cache->graph.nodes[next].region;
	}
	if ((flags & FLOW_ENDS_TRACE) || !next)
		walker_turn_off(walker);
	else if (was_active)
		walker->node = next;
	else if (walker->state != WALKER_OUT_OF_SYNC)
		walker_resume_at(walker, next);
	if (!(flags & FLOW_ENDS_TRACE) && walker->state == WALKER_OFF)
		walker->state = WALKER_LOST;
}

void walker_interrupt(struct walker *walker, uint64_t to, unsigned int flags)
{
	walker_catch_up(walker, false);
	walker_interrupt_here(walker, to, flags);
}

/* Runs the node, and returns whether that was the last. */
static bool walker_leave_node(struct walker *walker, const struct node *node, uint64_t to)
{
	int index = graph_index_of(&walker->cache->graph, node, to);

	if (index > 0 && node->kind != BRANCH_FAR) {
		walker_pass_prefix(walker, index);
		if (walker->timer)
			timer_stray(walker);
		walker_interrupt_here(walker, to, FLOW_ENDS_TRACE);
	} else if (node_takes_nothing(node)) {
		uint64_t next = node_successor(node, node->step == STEP_DIRECT);

		if (!node_ends_trace(node, to, walker->scope,
				     code_view_find(&walker->context.view, next))) {
			walker_pass_freely(walker);
			return false;
		}
		walker_pass(walker, node->step == STEP_DIRECT, FLOW_ENDS_TRACE);
	} else if (node->step != STEP_OUTCOME) {
		walker_jump(walker, to, FLOW_ENDS_TRACE);
	} else if (to == FLOW_NO_ADDRESS || to == node_successor(node, true) ||
		   to == node_end(node)) {
		walker_pass(walker, to != node_end(node), FLOW_ENDS_TRACE);
	} else {
		walker_fail(walker, CAUSE_MISMATCH);
	}
	return true;
}

static void walker_leave_from_here(struct walker *walker, uint64_t to)
{
	while (walker->state == WALKER_ACTIVE) {
		const struct node *node = walker_enter(walker);

		if (!node || !walker_leave_node(walker, node, to))
			continue;
		if (walker->timer)
			timer_leave(walker, node);
		break;
	}
	walker_turn_off(walker);
}

void walker_leave(struct walker *walker, uint64_t to)
{
	walker_catch_up(walker, false);
	walker_leave_from_here(walker, to);
}

void walker_take_toggle(struct walker *walker)
{
	struct flow_queue *queue = &walker->queue;
	uint64_t address = queue->addresses[queue->next_target];

	walker->idle_steps = 0;
	if (flow_queue_kind(queue, queue->next_target++) == TARGET_LEAVE)
		walker_leave_from_here(walker, address);
	else if (walker->state == WALKER_ACTIVE &&
		 walker_node(walker)->address != walker->doubtful_address)
		walker_fail(walker, CAUSE_BAD_PACKET);
	else if (address != FLOW_NO_ADDRESS)
		walker_turn_on(walker, address);
}

static void walker_stop(struct walker *walker)
{
	walker->state = WALKER_OFF;
	walker_turn_off(walker);
	if (walker_counts(walker))
		counter_settle(&walker->cache->counter);
}

void walker_hand_over(struct walker *walker)
{
	bool is_active = walker_catch_up(walker, true);

	if (walker->timer)
		timer_pause(walker, 0);

	struct flow_event *event = is_active ? walker_report(walker, FLOW_INTERRUPT) : NULL;

	if (event)
		event->flags |= FLOW_ENDS_TRACE;
	walker_stop(walker);
}

void walker_pause(struct walker *walker, bool may_migrate)
{
	walker_catch_up(walker, true);
	walker_stop(walker);
	walker_sync(walker);
	walker->tid = FLOW_NO_TID;
	walker->in_transaction = false;
	walker->context_is_stale = true;
	if (may_migrate && walker_counts(walker))
		counter_break(&walker->cache->counter);
}

void walker_cut(struct walker *walker)
{
	walker_catch_up(walker, true);
	if (walker->timer)
		timer_break(walker);
	walker_report(walker, FLOW_CUT);
	walker_pause(walker, true);
}

void walker_gap(struct walker *walker, enum gap_cause cause)
{
	walker_catch_up(walker, true);
	if (walker->state != WALKER_OUT_OF_SYNC || cause == CAUSE_LOST)
		walker_fail(walker, cause);
}

void walker_notice(struct walker *walker, enum flow_notice notice, uint64_t address,
		   uint64_t payload, bool has_own_address)
{
	walker_drain(walker);
	if (walker_counts(walker) || walker->state == WALKER_OUT_OF_SYNC)
		return;
	walker_prepare(walker);

	struct flow_event *event = walker_report(walker, FLOW_NOTICE);

	if (!event)
		return;
	event->notice = notice;
	event->payload = payload;
	event->has_own_address = has_own_address;
	if (address != FLOW_NO_ADDRESS) {
		event->from = address;
		event->region = code_view_find(&walker->context.view, address);
	}
}

void walker_run_range(struct walker *walker, const struct flow_range *range)
{
	bool is_active = walker_catch_up(walker, true);

	walker->mode = range->mode;
	if (!is_active || walker_node(walker)->address != range->start)
		walker_resume_at(walker, walker_find(walker, range->start, range->mode));
	else if (walker_node(walker)->mode != range->mode)
		walker->node = walker_find(walker, range->start, range->mode);

	/* A range that is longer than a node, or goes on in another region, takes several. */
	for (uint64_t address = range->start; address < range->end;) {
		walker->node = graph_find_range(&walker->cache->graph, walker_node(walker),
						range->end - address, range->kind);

		const struct node *node = walker_enter(walker);

		if (!node)
			return;
		address = node_end(node);
		if (address == range->end && range->taken && range->kind != BRANCH_WAYPOINT &&
		    range->kind != BRANCH_NONE)
			walker_jump(walker, range->to, 0);
		else
			walker_pass(walker, false, 0);
	}
}
