/* Under FLOW_BRANCHES, the events of one conditional branch after another. */
#include "util/flow/walker_parts.h"

/* No jump here depends on an outcome, since the processor could not foresee it. */
bool walker_report_outcomes(struct walker *walker)
{
	const struct graph *graph = &walker->cache->graph;
	struct flow_queue *queue = &walker->queue;
	const struct node *node = walker_node(walker);
	uint32_t most = min_u64(flow_queue_outcomes_left(queue), QUEUE_MAX_APPEND);

	if (!walker->context.selected)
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
