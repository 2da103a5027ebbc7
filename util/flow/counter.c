#include "util/flow/counter.h"

#include <stdio.h>

#define FIRST_CAPACITY 8192
/* At most one entry in this many is used, so that few are away from their first place. */
#define SPARSENESS 8

static void edge_table_allocate(struct edge_table *table, size_t capacity)
{
	*table = (struct edge_table){
		.entries = pages_alloc(capacity * sizeof(*table->entries)),
		.capacity = capacity,
	};
}

void edge_table_init(struct edge_table *table)
{
	edge_table_allocate(table, FIRST_CAPACITY);
}

void edge_table_deinit(struct edge_table *table)
{
	pages_free(table->entries, table->capacity * sizeof(*table->entries));
	array_deinit(&table->counted);
}

static void edge_table_add(struct edge_table *table, uint64_t nodes, uint64_t count)
{
	size_t place = hash_word(nodes) & (table->capacity - 1);

	while (table->entries[place].nodes && table->entries[place].nodes != nodes)
		place = (place + 1) & (table->capacity - 1);

	struct node_edge *edge = &table->entries[place];

	table->count += !edge->nodes;
	if (!edge->count)
		array_push(&table->counted, place);
	edge->nodes = nodes;
	edge->count += count;
}

/* Entries without a count are dropped. */
static void edge_table_grow(struct edge_table *table)
{
	struct edge_table old = *table;

	edge_table_allocate(table, old.capacity * 2);
	array_for_each(index, &old.counted)
		edge_table_add(table, old.entries[*index].nodes, old.entries[*index].count);
	edge_table_deinit(&old);
}

void edge_table_count_slowly(struct edge_table *table, uint64_t nodes, uint32_t count)
{
	if (table->count >= table->capacity / SPARSENESS)
		edge_table_grow(table);
	edge_table_add(table, nodes, count);
}

#define MAX_TICKS (1U << 16)
#define MAX_BATCHES (1U << 18)
/* A node runs at most once for each thing that is taken from the queue. */
_Static_assert(QUEUE_MAX_ITEMS < UINT32_MAX / MAX_BATCHES, "counts must fit in 32 bits");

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

ALWAYS_INLINE struct run_count *counter_find_run(struct counter *counter, struct node *node)
{
	if (node->run)
		return counts_run_at(counter->counts, node->run - 1);

	struct run_key key = node_run_key(node);
	struct run_count *run =
		counts_find_run(counter->counts, &key, graph_sizes(counter->graph, node));

	if (node->kind != BRANCH_NONE) {
		run->kind = node->kind;
		run->trait = node->trait;
	}
	node->run = run - counts_run_at(counter->counts, 0) + 1;
	return run;
}

uint32_t counter_run_index(struct counter *counter, struct node *node)
{
	counter_find_run(counter, node);
	return node->run - 1;
}

static struct visit counter_settle_node(struct counter *counter, struct node *node)
{
	struct run_count *run = counter_find_run(counter, node);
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
	struct thread_count sum = {
		.key = { thread ? thread->pid : -1, counter->owner.tid, counter->owner.snapshot },
		.cost.count = total->count,
		.first_time = total->first,
		.last_time = total->last,
	};

	if (thread)
		snprintf(sum.name, sizeof(sum.name), "%s",
			 thread_comm(thread, total->last ? total->last : UINT64_MAX));
	counts_add_thread(counter->counts, &sum);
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
		fetch_soon(counts_run_at(counter->counts, node->run - 1), sizeof(struct run_count));
	} else {
		struct run_key key = node_run_key(node);

		hashmap_prefetch(&counter->counts->runs, &key);
		__builtin_prefetch(graph_sizes(counter->graph, node));
	}
}

static void counter_settle_nodes(struct counter *counter)
{
	uint64_t time = counter->times.items[0];
	struct trace_interval *interval =
		time ? boundary_interval(counter->boundary, counter->counts, counter->owner.tid,
					 counter->owner.residency, time) :
		       NULL;
	struct visit total = { 0 };

	if (interval)
		array_reserve(&interval->visits, counter->counted.count);
	hashmap_reserve(&counter->counts->runs, counter->counted.count);
	for (size_t i = 0; i < counter->counted.count; i++) {
		struct node *node = counter_node_at(counter, i);
		struct visit visit = counter_settle_node(counter, node);

		counter_fetch_ahead(counter, i);
		node->visits = (struct node_visits){ 0 };
		if (interval)
			array_push(&interval->visits, visit);
		visit.count *= node->length;
		visit_add(&total, &visit);
	}
	if (interval)
		interval_compact(interval);
	counter_settle_thread(counter, &total);
	counter->counted.count = 0;
}

static void counter_settle_edge(struct counter *counter, const struct node_edge *counted)
{
	const struct node *from = &counter->graph->nodes[counted->nodes >> 32];
	const struct node *to = &counter->graph->nodes[(uint32_t)counted->nodes];
	struct edge_count edge = {
		.key = {
			.from_offset = region_offset(from->region, node_last(from)),
			.to_offset = to->region ? region_offset(to->region, to->address) : to->address,
			.from_image = from->region->image->index,
			.to_image = to->region ? to->region->image->index : NO_IMAGE,
			.from_mode = from->mode,
			.to_mode = to->mode,
		},
		.count = counted->count,
		.kind = from->kind,
		.trait = from->trait,
	};

	counts_add_edge(counter->counts, &edge);
}

/* Edges have no thread and no time, and 64 bits, so they can stay in their table. */
static void counter_settle_visits(struct counter *counter)
{
	counter->batches = 0;
	counter_spread_superblocks(counter);
	if (counter->counted.count && counter->owner.selected)
		counter_settle_nodes(counter);
	array_for_each(id, &counter->counted)
		counter->graph->nodes[*id].visits = (struct node_visits){ 0 };
	counter->counted.count = 0;

	/* The current tick goes on, as the first. */
	if (counter->times.count) {
		counter->times.items[0] = *array_last(&counter->times);
		counter->times.count = 1;
	}
}

void counter_settle(struct counter *counter)
{
	counter_settle_visits(counter);
	array_for_each(index, &counter->edges->counted) {
		struct node_edge *edge = &counter->edges->entries[*index];

		if (counter->owner.selected)
			counter_settle_edge(counter, edge);
		edge->count = 0;
	}
	counter->edges->counted.count = 0;
}

void counter_tick(struct counter *counter, uint64_t time)
{
	if (counter->times.count == MAX_TICKS || ++counter->batches == MAX_BATCHES ||
	    (counter->times.count && !counter->times.items[0] != !time))
		counter_settle_visits(counter);
	if (!counter->counted.count && !counter->superblocks->used_exits.count)
		counter->times.count = 0;
	if (!counter->times.count || time != *array_last(&counter->times))
		array_push(&counter->times, time);
}

void counter_break(struct counter *counter)
{
	/* Only revisit times depend on breaks, so counts without a time can stay where they are. */
	if (!counter->times.count || counter->times.items[0])
		counter_settle_visits(counter);
	boundary_break(counter->boundary, counter->counts);
}

void counter_set_owner(struct counter *counter, const struct flow_context *owner)
{
	const struct flow_context *old = &counter->owner;

	if (old->selected != owner->selected)
		counter_settle(counter);
	else if (old->tid != owner->tid || old->thread != owner->thread ||
		 old->residency.from != owner->residency.from || old->snapshot != owner->snapshot)
		counter_settle_visits(counter);
	counter->owner = *owner;
}

/* Adds @uses to the visits of a step's node. Returns whether they are its first. */
static inline bool step_add_uses(struct node *nodes, struct superblock_step step, uint32_t uses,
				 uint16_t first, uint16_t last)
{
	struct node_visits *sum = &nodes[step.node].visits;
	bool is_new = !(sum->counts[0] | sum->counts[1]);

	sum->counts[step.taken] += uses;
	sum->first = min_u64(sum->first | (uint16_t)-is_new, first);
	sum->last = max_u64(sum->last, last);
	return is_new;
}

static void counter_add_edges(struct counter *counter, const struct superblock_step *step,
			      const struct superblock_step *end, uint32_t uses)
{
	for (; step < end; step++) {
		if (step->has_edge)
			edge_table_count(counter->edges, step->node, step[1].node, uses);
	}
}

/* Each use of an exit is one of every node on the way to it. */
static void counter_spread_exit(struct counter *counter, struct used_exit used)
{
	struct superblock *superblock = superblock_at(counter->superblocks, used.superblock);
	struct superblock_exit *exit = &superblock->exits[used.index];
	struct exit_account *account = &superblock_accounts(superblock)[used.index];
	const struct superblock_step *step = superblock_steps(superblock);
	const struct superblock_step *last = step + account->steps - 1;
	struct node *nodes = counter->graph->nodes;
	unsigned int end_exit = superblock_end_exit(superblock);
	uint32_t uses = superblock_exit_uses(superblock, used.index);
	uint16_t last_tick = counter->has_call_events ? account->last_tick : exit->last_tick;

	/* At a guard's exit, the last branch went elsewhere, and has been counted as it did. */
	if (superblock->is_guarded)
		counter_add_edges(counter, step, used.index == end_exit ? last + 1 : last, uses);
	array_reserve(&counter->counted, account->steps);

	uint32_t *counted = &counter->counted.items[counter->counted.count];

	for (; step <= last; step++) {
		*counted = step->node;
		if (likely(!step->is_untraced))
			counted += step_add_uses(nodes, *step, uses, used.first_tick, last_tick);
	}
	counter->counted.count = counted - counter->counted.items;

	/* At an outcome's exit it went the other way, but for early stops. */
	uint32_t strayed = choose(used.index < end_exit, uses - account->stops, 0);

	nodes[last->node].visits.counts[last->taken] -= strayed;
	nodes[last->node].visits.counts[!last->taken] += strayed;
	exit->budget = BUDGET_UNUSED;
	account->refills = 0;
	account->stops = 0;
}

/* Three stages, as the address of each part is in the one before. */
static inline void counter_fetch_exits(const struct counter *counter, size_t index)
{
	const struct superblock_set *set = counter->superblocks;
	const struct used_exit *used = &set->used_exits.items[index];

	if (index + 3 * FETCH_AHEAD >= set->used_exits.count)
		return;

	struct superblock *far = superblock_at(set, used[3 * FETCH_AHEAD].superblock);
	struct superblock *near = superblock_at(set, used[2 * FETCH_AHEAD].superblock);
	struct superblock *next = superblock_at(set, used[FETCH_AHEAD].superblock);
	unsigned int steps = superblock_accounts(next)[used[FETCH_AHEAD].index].steps;

	__builtin_prefetch(far);
	__builtin_prefetch(&far->exits[used[3 * FETCH_AHEAD].index]);
	__builtin_prefetch(&superblock_accounts(near)[used[2 * FETCH_AHEAD].index]);
	__builtin_prefetch(superblock_steps(near));
	for (unsigned int i = 0; i < steps; i++)
		__builtin_prefetch(&counter->graph->nodes[superblock_steps(next)[i].node].visits);
}

void counter_spread_superblocks(struct counter *counter)
{
	struct superblock_set *set = counter->superblocks;

	for (size_t i = 0; i < set->used_exits.count; i++) {
		counter_fetch_exits(counter, i);
		counter_spread_exit(counter, set->used_exits.items[i]);
	}
	set->used_exits.count = 0;
	set->refills = 0;
}
