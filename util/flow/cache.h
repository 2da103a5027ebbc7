/*
 * A cache holds all that walking has learnt about code. It belongs to one thread, whose walkers
 * share it. When it grows too big it forgets all but what events may still refer to.
 */
#pragma once

#include "util/flow/counter.h"

struct walker;

#define LANDING_BITS 16
#define LANDING_COUNT (1U << LANDING_BITS)

/* The node that an address led to lately. */
struct landing {
	uint64_t address;
	uint32_t tag; /* the view and the mode; 0 in a free entry */
	uint32_t node;
};

static inline size_t landing_index(uint64_t address)
{
	return address * GOLDEN_RATIO_64 >> (64 - LANDING_BITS);
}

struct flow_cache {
	enum flow_detail detail;
	struct graph graph;
	struct path_set paths;
	struct landing *landings;
	struct edge_table edges; /* under FLOW_COUNTS */
	struct counter counter;	 /* under FLOW_COUNTS */
	struct table runs;	 /* that hops name; it outlasts the nodes */
	ARRAY(struct walker *) walkers;
};

/* @tally is where FLOW_COUNTS counts, and NULL otherwise. */
struct flow_cache *flow_cache_create(const struct flow_rules *rules, enum flow_detail detail,
				     struct tally *tally);
void flow_cache_destroy(struct flow_cache *cache);

bool flow_cache_has_rules(const struct flow_cache *cache, const struct flow_rules *rules);

void flow_cache_clear_paths(struct flow_cache *cache);
/* Forgets all nodes. */
void flow_cache_clear(struct flow_cache *cache);

static inline bool flow_cache_is_full(const struct flow_cache *cache)
{
	return cache->graph.count > GRAPH_NODE_LIMIT || cache->edges.count >= GRAPH_NODE_LIMIT / 4;
}
