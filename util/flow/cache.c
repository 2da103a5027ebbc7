#include "util/flow/cache.h"

#include "util/flow/ledger.h"

struct flow_cache *flow_cache_create(const struct flow_rules *rules, enum flow_detail detail,
				     struct counts *counts)
{
	struct flow_cache *cache = xcalloc(1, sizeof(*cache));

	cache->detail = detail;
	graph_init(&cache->graph, rules, flow_detail_is_calls(detail));
	cache->graph.marks_unsplit = counts;
	call_runs_init(&cache->runs);
	superblock_set_init(&cache->superblocks);
	edge_table_init(&cache->edges);
	cache->lookups = pages_alloc(LOOKUP_COUNT * sizeof(*cache->lookups));
	cache->counter = (struct counter){
		.graph = &cache->graph,
		.superblocks = &cache->superblocks,
		.edges = &cache->edges,
		.counts = counts,
		.has_call_events = detail != FLOW_COUNTS,
	};
	return cache;
}

void flow_cache_destroy(struct flow_cache *cache)
{
	if (!cache)
		return;
	if (cache->ledger)
		ledger_settle(cache->ledger);
	ledger_destroy(cache->ledger);
	graph_deinit(&cache->graph);
	superblock_set_deinit(&cache->superblocks);
	edge_table_deinit(&cache->edges);
	pages_free(cache->lookups, LOOKUP_COUNT * sizeof(*cache->lookups));
	counter_deinit(&cache->counter);
	hashmap_deinit(&cache->runs);
	array_deinit(&cache->walkers);
	free(cache);
}

bool flow_cache_has_rules(const struct flow_cache *cache, const struct flow_rules *rules)
{
	return !memcmp(&cache->graph.rules, rules, sizeof(*rules));
}

void flow_cache_clear_superblocks(struct flow_cache *cache)
{
	if (flow_cache_counts(cache))
		counter_settle(&cache->counter);
	if (cache->ledger)
		ledger_settle(cache->ledger);
	superblock_set_deinit(&cache->superblocks);
	superblock_set_init(&cache->superblocks);
}

void flow_cache_clear(struct flow_cache *cache)
{
	flow_cache_clear_superblocks(cache);
	edge_table_deinit(&cache->edges);
	edge_table_init(&cache->edges);
	memset(cache->lookups, 0, LOOKUP_COUNT * sizeof(*cache->lookups));
	/* Events that have not been read yet point to the sizes. */
	graph_clear(&cache->graph, cache->detail == FLOW_BRANCHES);
}
