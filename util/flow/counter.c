#include "util/flow/counter.h"

#include <stdio.h>

#define MAX_TICKS (1U << 16)
#define MAX_BATCHES (1U << 18)
/* A node runs at most once for each thing that is taken from the queue. */
#define MAX_COUNT_PER_BATCH \
	(QUEUE_OUTCOMES + QUEUE_SLACK_OUTCOMES + QUEUE_TARGETS + QUEUE_SLACK_TARGETS)
_Static_assert(MAX_COUNT_PER_BATCH < UINT32_MAX / MAX_BATCHES, "counts must fit in 32 bits");

void counter_deinit(struct counter *counter)
{
	array_deinit(&counter->times);
	array_deinit(&counter->counted);
}

static struct run_key node_run_key(const struct node *node)
{
	return (struct run_key){
		.offset = region_offset(node->region, node->address),
		.image = node->region->image->index,
		.size = node->size,
		.length = node->length,
		.mode = node->mode,
	};
}

static struct tally_run *counter_find_run(struct counter *counter, struct node *node)
{
	if (node->run)
		return tally_run_at(counter->tally, node->run - 1);

	struct run_key key = node_run_key(node);
	struct tally_run *run = tally_run(counter->tally, &key, graph_sizes(counter->graph, node));

	if (node->kind != BRANCH_NONE) {
		run->kind = node->kind;
		run->trait = node->trait;
	}
	node->run = run - tally_run_at(counter->tally, 0) + 1;
	return run;
}

static struct visit counter_settle_node(struct counter *counter, struct node *node)
{
	struct tally_run *run = counter_find_run(counter, node);
	const struct node_visits *visits = &node->visits;
	uint64_t count = (uint64_t)visits->counts[0] + visits->counts[1];

	run->count += count;
	run->taken += visits->counts[1];
	if (node->next[1] && branch_is_direct(node->kind)) {
		run->direct_taken += visits->counts[1];
		run->displacement = node->displacement;
	}
	return (struct visit){
		.run = node->run - 1,
		.count = count,
		.first = counter->times.items[visits->first],
		.last = counter->times.items[visits->last],
	};
}

static void counter_settle_thread(struct counter *counter, const struct visit *total)
{
	const struct thread *thread = counter->owner.thread;
	struct tally_thread sum = {
		.key = { thread ? thread->pid : -1, counter->owner.tid, counter->owner.snapshot },
		.instructions = total->count,
		.first_time = total->first,
		.last_time = total->last,
	};

	if (thread)
		snprintf(sum.name, sizeof(sum.name), "%s",
			 thread_comm(thread, total->last ? total->last : UINT64_MAX));
	tally_add_thread(counter->tally, &sum);
}

static struct node *counter_node_at(const struct counter *counter, size_t index)
{
	return &counter->graph
			->nodes[counter->counted.items[min_u64(index, counter->counted.count - 1)]];
}

ALWAYS_INLINE void counter_fetch_ahead(const struct counter *counter, size_t index)
{
	const struct node *node = counter_node_at(counter, index + FETCH_AHEAD);

	fetch_soon(counter_node_at(counter, index + 2 * FETCH_AHEAD), sizeof(*node));
	if (node->run) {
		fetch_soon(tally_run_at(counter->tally, node->run - 1), sizeof(struct tally_run));
	} else {
		struct run_key key = node_run_key(node);

		table_expect(&counter->tally->runs, &key);
		__builtin_prefetch(graph_sizes(counter->graph, node));
	}
}

static void counter_settle_nodes(struct counter *counter)
{
	uint64_t time = counter->times.items[0];
	struct stretch *stretch =
		time ? fringe_stretch(counter->fringe, counter->tally, counter->owner.tid,
				      counter->owner.stay, time) :
		       NULL;
	struct visit total = { 0 };

	if (stretch)
		array_reserve(&stretch->visits, counter->counted.count);
	table_reserve(&counter->tally->runs, counter->counted.count);
	for (size_t i = 0; i < counter->counted.count; i++) {
		struct node *node = counter_node_at(counter, i);
		struct visit visit = counter_settle_node(counter, node);

		counter_fetch_ahead(counter, i);
		node->visits = (struct node_visits){ 0 };
		if (stretch)
			array_push(&stretch->visits, visit);
		visit.count *= node->length;
		visit_add(&total, &visit);
	}
	if (stretch)
		stretch_compact(stretch);
	counter_settle_thread(counter, &total);
	counter->counted.count = 0;
}

static void counter_settle_edge(struct counter *counter, const struct node_edge *counted)
{
	const struct node *from = &counter->graph->nodes[counted->nodes >> 32];
	const struct node *to = &counter->graph->nodes[(uint32_t)counted->nodes];
	struct tally_edge edge = {
		.key = {
			.from_offset = region_offset(from->region, node_last(from)),
			.to_offset = to->region ? region_offset(to->region, to->address) : to->address,
			.from_image = from->region->image->index,
			.to_image = to->region ? to->region->image->index : TALLY_NO_IMAGE,
			.from_mode = from->mode,
			.to_mode = to->mode,
		},
		.count = counted->count,
		.kind = from->kind,
		.trait = from->trait,
	};

	tally_add_edge(counter->tally, &edge);
}

void counter_settle(struct counter *counter)
{
	counter->batches = 0;
	counter_spread_paths(counter);
	if (counter->counted.count && counter->owner.selected)
		counter_settle_nodes(counter);
	array_for_each(id, &counter->counted)
		counter->graph->nodes[*id].visits = (struct node_visits){ 0 };
	counter->counted.count = 0;

	array_for_each(index, &counter->edges->counted) {
		struct node_edge *edge = &counter->edges->entries[*index];

		if (counter->owner.selected)
			counter_settle_edge(counter, edge);
		edge->count = 0;
	}
	counter->edges->counted.count = 0;

	/* The current tick goes on, as the first. */
	if (counter->times.count) {
		counter->times.items[0] = *array_last(&counter->times);
		counter->times.count = 1;
	}
}

void counter_tick(struct counter *counter, uint64_t time)
{
	if (counter->times.count == MAX_TICKS || ++counter->batches == MAX_BATCHES ||
	    (counter->times.count && !counter->times.items[0] != !time))
		counter_settle(counter);
	if (!counter->counted.count && !counter->paths->counted.count)
		counter->times.count = 0;
	if (!counter->times.count || time != *array_last(&counter->times))
		array_push(&counter->times, time);
}

void counter_break(struct counter *counter)
{
	counter_settle(counter);
	fringe_break(counter->fringe, counter->tally);
}

void counter_set_owner(struct counter *counter, const struct flow_context *owner)
{
	const struct flow_context *old = &counter->owner;

	if (old->tid != owner->tid || old->thread != owner->thread ||
	    old->stay.from != owner->stay.from || old->snapshot != owner->snapshot ||
	    old->selected != owner->selected)
		counter_settle(counter);
	counter->owner = *owner;
}
