#include "util/flow/walker_parts.h"

static inline struct flow_event *walker_new_event(struct walker *walker)
{
	array_reserve(&walker->events, 1);
	return &walker->events.items[walker->events.count++];
}

static struct flow_event walker_event_here(const struct walker *walker, enum flow_event_type type)
{
	const struct node *node = walker->node ? walker_node(walker) : NULL;
	struct flow_event event = walker_now(walker);

	event.type = type;
	event.mode = node ? node->mode : walker->mode;
	event.from = node ? node->address : FLOW_NO_ADDRESS;
	event.to = FLOW_NO_ADDRESS;
	event.region = node ? node->region : NULL;
	return event;
}

void walker_report_unreported(struct walker *walker)
{
	if (walker->unreported && walker->context.selected) {
		struct flow_event event = walker_event_here(walker, FLOW_RUN);

		event.start = event.to = event.from;
		event.to_region = event.region;
		event.instructions = walker->unreported;
		*walker_new_event(walker) = event;
	}
	walker->unreported = 0;
}

struct flow_event *walker_report(struct walker *walker, enum flow_event_type type)
{
	walker_report_unreported(walker);
	if (!walker_reports(walker) || !walker->context.selected)
		return NULL;

	struct flow_event *event = walker_new_event(walker);

	*event = walker_event_here(walker, type);
	return event;
}

static void walker_log_run(struct walker *walker, bool taken, uint32_t next)
{
	struct flow_cache *cache = walker->cache;
	size_t first = walker_log_end(walker);
	const struct call_event call = {
		superblock_set_find_run(&cache->superblocks, &cache->graph, &cache->runs,
					walker->node, taken, next),
		walker_node(walker)->length,
	};

	array_push(&walker->log.calls, call);
	walker_report_call_events(walker, first);
}

void walker_report_run(struct walker *walker, bool taken, uint32_t next, unsigned int flags)
{
	const struct graph *graph = &walker->cache->graph;
	const struct node *node = walker_node(walker);
	uint64_t instructions = walker->unreported + node->length;

	if (flow_detail_is_calls(walker->cache->detail) && next && !(flags & FLOW_ENDS_TRACE) &&
	    !node_is_call_event(node, taken) && !(taken && node->is_range)) {
		walker->unreported = instructions;
		return;
	}
	if (walker->cache->detail == FLOW_CALL_SERIES && next && !(flags & FLOW_ENDS_TRACE)) {
		walker_log_run(walker, taken, next);
		return;
	}
	walker->unreported = 0;
	if (!walker->context.selected)
		return;

	struct flow_event *event = walker_new_event(walker);
	struct flow_event now = walker_now(walker);

	graph_describe_run(graph, node, taken, next, event);
	event->instructions = instructions;
	event->flags |= flags;
	flow_event_stamp(event, &now);
	event->sizes = walker->cache->detail == FLOW_BRANCHES ? graph_sizes(graph, node) : NULL;
}

/* Lets the last event take in the call events from the @first on, if that is their series. */
static bool walker_extend_series(struct walker *walker, size_t first)
{
	struct flow_event *last = walker->events.count ? array_last(&walker->events) : NULL;
	struct call_event *call = &walker->log.calls.items[first];

	if (!last || last->type != FLOW_SERIES || last->first_call + last->call_count != first ||
	    last->thread != walker->context.thread || !walker->context.selected ||
	    walker->unreported > UINT32_MAX - call->instructions)
		return false;
	call->instructions += walker->unreported;
	walker->unreported = 0;
	last->call_count = walker->log.calls.count - last->first_call;
	return true;
}

void walker_report_call_events(struct walker *walker, size_t first)
{
	if (walker_extend_series(walker, first))
		return;

	struct flow_event series = walker_now(walker);

	series.type = FLOW_SERIES;
	series.log = &walker->log;
	series.earlier_instructions = walker->unreported;
	series.first_call = first;
	series.call_count = walker->log.calls.count - first;
	walker->unreported = 0;
	if (!walker->context.selected)
		return;
	if (walker->cache->detail == FLOW_CALL_SERIES) {
		*walker_new_event(walker) = series;
		return;
	}
	array_reserve(&walker->events, series.call_count);

	struct flow_event *events = &walker->events.items[walker->events.count];

	for (size_t i = 0; i < series.call_count; i++)
		events[i] = series_event(&series, i);
	walker->events.count += series.call_count;
}

void walker_resume_at(struct walker *walker, uint32_t node)
{
	walker_report_unreported(walker);
	walker->node = 0;
	if (unlikely(region_is_uprobes(walker->cache->graph.nodes[node].region))) {
		walker_start_detour(walker, &walker->cache->graph.nodes[node]);
		return;
	}
	if (walker->timer)
		timer_resume(walker);

	struct flow_event *event = walker_report(walker, FLOW_BEGIN);

	walker->node = node;
	walker->state = WALKER_ACTIVE;
	walker->idle_steps = 0;
	if (event) {
		event->to = walker_node(walker)->address;
		event->to_region = walker_node(walker)->region;
	}
}

static void walker_count_gap(struct walker *walker, enum gap_kind kind)
{
	struct counter *counter = &walker->cache->counter;
	const struct region *blamed = walker->missed_region;

	/* Nothing says whose trace is lost, so a selection does not hide that. */
	if (kind != GAP_NO_CODE)
		counter->counts->gaps[kind] += walker->context.selected || kind == GAP_LOST;
	else if (walker->context.selected)
		counts_add_missing(counter->counts, blamed ? blamed->image->index : NO_IMAGE,
				   walker->missed_address, walker->missed_address, 1);
	/* A thread that no record describes has no code, so this may be all there is of it. */
	if (walker->context.selected && !walker->context.thread && walker->tid != FLOW_NO_TID)
		counts_add_thread(counter->counts,
				  &(struct thread_count){
					  .key = { -1, walker->tid, walker->context.snapshot } });
	counter_break(counter);
}

void walker_fail(struct walker *walker, enum gap_cause cause)
{
	enum gap_kind kind = gap_kind_of(cause);

	if (walker->timer)
		(kind == GAP_NO_CODE ? timer_stray : timer_break)(walker);

	struct flow_event *event = walker_report(walker, FLOW_GAP);

	if (event)
		event->gap = cause;
	if (cause == CAUSE_NO_CODE) {
		walker->missed_region = walker->node ? walker_node(walker)->region : NULL;
		walker->missed_address = walker->node ? walker_node(walker)->address : 0;
	}
	if (walker_counts(walker))
		walker_count_gap(walker, kind);
	walker->missed_calls = kind == GAP_NO_CODE;
	walker->returns.depth = 0;
	walker->node = 0;
	walker->state = kind == GAP_BAD_PACKET ? WALKER_OUT_OF_SYNC : WALKER_LOST;
}

/* Under FLOW_BRANCHES, the events of one conditional branch after another. */

/* No jump here depends on an outcome, since the processor could not foresee it. */
bool walker_report_outcomes(struct walker *walker)
{
	const struct graph *graph = &walker->cache->graph;
	struct flow_queue *queue = &walker->queue;
	const struct node *node = walker_node(walker);
	uint32_t most = min_u64(flow_queue_outcomes_left(queue), QUEUE_MAX_APPEND);

	if (!walker->context.selected || walker->timer)
		return false;
	array_reserve(&walker->events, most);

	struct flow_event *events = &walker->events.items[walker->events.count];
	const struct flow_event now = walker_now(walker);
	uint64_t outcomes = flow_queue_peek(queue, queue->next_outcome);
	uint32_t count = 0;

	for (; count < most && node->step == STEP_OUTCOME && !node->pushes; outcomes <<= 1) {
		bool taken = outcomes >> 63;
		uint32_t next = node->next[taken];

		if (unlikely(!next))
			break;

		struct flow_event *event = &events[count++];

		graph_describe_run(graph, node, taken, next, event);
		event->sizes = graph_sizes(graph, node);
		flow_event_stamp(event, &now);
		node = &graph->nodes[next];
	}
	walker->node = node - graph->nodes;
	walker->events.count += count;
	queue->next_outcome += count;
	return count;
}
