/*
 * A cache holds all that walking has learnt about code. It belongs to one thread, whose walkers
 * share it, and it empties itself when it grows too big.
 */
#pragma once

#include "util/flow/counter.h"

struct walker;

#define LANDING_COUNT 65536

/* The node that an address led to lately. */
struct landing {
	uint64_t address;
	uint32_t tag; /* the view and the mode; 0 in a free entry */
	uint32_t node;
};

struct flow_cache {
	enum flow_detail detail;
	struct graph graph;
	struct path_set paths;
	struct landing *landings;
	struct edge_table edges; /* under FLOW_COUNTS */
	struct counter counter;	 /* under FLOW_COUNTS */
	ARRAY(struct walker *) walkers;
};

/* @tally is where FLOW_COUNTS counts, and NULL otherwise. */
struct flow_cache *flow_cache_create(const struct flow_rules *rules, enum flow_detail detail,
				     struct tally *tally);
void flow_cache_destroy(struct flow_cache *cache);

bool flow_cache_has_rules(const struct flow_cache *cache, const struct flow_rules *rules);

/* Makes a path from @node, which is hot. */
void flow_cache_add_path(struct flow_cache *cache, uint32_t node);
void flow_cache_review_path(struct flow_cache *cache, uint32_t node);
/* Forgets all nodes. */
void flow_cache_clear(struct flow_cache *cache);

static inline bool flow_cache_is_full(const struct flow_cache *cache)
{
	return cache->graph.count > GRAPH_NODE_LIMIT || cache->edges.count >= GRAPH_NODE_LIMIT / 4;
}
