/*
 * The counter moves counts from the flow cache, where they are cheap to make, into a struct counts.
 * That is called settling.
 *
 * In the cache a count has 32 bits, a time is a tick (an index into a short list of times), and all
 * belongs to one thread. So the counter settles when the thread changes, and before either number
 * can overflow.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/hashmap.h"
#include "util/flow/revisit.h"
#include "util/flow/superblock.h"

/* Counts where indirect branches, and direct ones that leave their region, have gone. */
struct node_edge {
	uint64_t nodes; /* from, above to; 0 in a free entry */
	uint64_t count;
};

struct edge_table {
	struct node_edge *entries;
	size_t capacity, count;
	ARRAY(uint32_t) counted; /* the entries whose count is not 0 */
};

void edge_table_init(struct edge_table *table);
void edge_table_deinit(struct edge_table *table);
void edge_table_count_slowly(struct edge_table *table, uint64_t nodes, uint32_t count);

static inline void edge_table_count(struct edge_table *table, uint32_t from, uint32_t to,
				    uint32_t count)
{
	uint64_t nodes = (uint64_t)from << 32 | to;
	struct node_edge *edge = &table->entries[hash_word(nodes) & (table->capacity - 1)];

	if (likely(edge->nodes == nodes && edge->count))
		edge->count += count;
	else
		edge_table_count_slowly(table, nodes, count);
}

struct counter {
	struct graph *graph;
	struct superblock_set *superblocks;
	struct edge_table *edges;
	struct counts *counts;
	struct unit_boundary *boundary; /* of the part of a queue that is being counted */
	bool has_call_events;		/* so the last ticks of exits are in their accounts */

	struct flow_context owner;
	uint32_t batches;
	ARRAY(uint64_t) times;	 /* by tick; all 0 or none */
	ARRAY(uint32_t) counted; /* the nodes that have visits */
};

void counter_deinit(struct counter *counter);

/* Comes before each queue's worth of trace is counted. A new time starts a new tick. */
void counter_tick(struct counter *counter, uint64_t time);
void counter_set_owner(struct counter *counter, const struct flow_context *owner);
/* The first step of settling: moves the counts of all superblocks to their nodes and edges. */
void counter_spread_superblocks(struct counter *counter);
void counter_settle(struct counter *counter);
/* The index in the counts of the run of @node, which is made if it is not there yet. */
uint32_t counter_run_index(struct counter *counter, struct node *node);
/* The trace is not contiguous here. */
void counter_break(struct counter *counter);

static inline uint16_t counter_now(const struct counter *counter)
{
	return counter->times.count - 1;
}

static inline void counter_add(struct counter *counter, uint32_t id, bool taken)
{
	struct node_visits *visits = &counter->graph->nodes[id].visits;

	if (!(visits->counts[0] | visits->counts[1])) {
		visits->first = counter_now(counter);
		array_push(&counter->counted, id);
	}
	visits->counts[taken]++;
	visits->last = counter_now(counter);
}
