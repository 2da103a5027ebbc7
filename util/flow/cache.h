/*
 * A cache holds all that walking has learnt about code. It belongs to one thread, whose walkers
 * share it. When it grows too big it forgets all but what events may still refer to.
 */
#pragma once

#include "util/flow/counter.h"

struct ledger;
struct walker;

#define LOOKUP_BITS 16
#define LOOKUP_COUNT (1U << LOOKUP_BITS)

/* An entry of the direct-mapped cache from an address to its node. */
struct node_lookup {
	uint64_t address;
	uint32_t tag; /* the view and the mode; 0 in a free entry */
	uint32_t node;
};

static inline size_t lookup_index(uint64_t address)
{
	return address * GOLDEN_RATIO_64 >> (64 - LOOKUP_BITS);
}

struct flow_cache {
	enum flow_detail detail;
	struct graph graph;
	struct superblock_set superblocks;
	struct node_lookup *lookups;
	struct edge_table edges; /* if it counts */
	struct counter counter;	 /* the same */
	struct ledger *ledger;	 /* the same, once a walker has a timer */
	struct hashmap runs;	 /* that call events name; it outlasts the nodes */
	ARRAY(struct walker *) walkers;
};

/* Its walkers count into @counts, which only FLOW_COUNTS and FLOW_CALL_SERIES have. */
struct flow_cache *flow_cache_create(const struct flow_rules *rules, enum flow_detail detail,
				     struct counts *counts);
void flow_cache_destroy(struct flow_cache *cache);

bool flow_cache_has_rules(const struct flow_cache *cache, const struct flow_rules *rules);

void flow_cache_clear_superblocks(struct flow_cache *cache);
/* Forgets all nodes. */
void flow_cache_clear(struct flow_cache *cache);

static inline bool flow_cache_counts(const struct flow_cache *cache)
{
	return cache->counter.counts;
}

static inline bool flow_cache_is_full(const struct flow_cache *cache)
{
	return cache->graph.count > GRAPH_NODE_LIMIT || cache->edges.count >= GRAPH_NODE_LIMIT / 4;
}
