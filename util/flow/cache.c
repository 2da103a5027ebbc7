#include "util/flow/cache.h"

struct flow_cache *flow_cache_create(const struct flow_rules *rules, enum flow_detail detail,
				     struct tally *tally)
{
	struct flow_cache *cache = xcalloc(1, sizeof(*cache));

	cache->detail = detail;
	graph_init(&cache->graph, rules, flow_detail_is_calls(detail));
	hop_runs_init(&cache->runs);
	path_set_init(&cache->paths);
	edge_table_init(&cache->edges);
	cache->landings = pages_alloc(LANDING_COUNT * sizeof(*cache->landings));
	cache->counter = (struct counter){
		.graph = &cache->graph,
		.paths = &cache->paths,
		.edges = &cache->edges,
		.tally = tally,
	};
	return cache;
}

void flow_cache_destroy(struct flow_cache *cache)
{
	if (!cache)
		return;
	graph_deinit(&cache->graph);
	path_set_deinit(&cache->paths);
	edge_table_deinit(&cache->edges);
	pages_free(cache->landings, LANDING_COUNT * sizeof(*cache->landings));
	counter_deinit(&cache->counter);
	table_deinit(&cache->runs);
	array_deinit(&cache->walkers);
	free(cache);
}

bool flow_cache_has_rules(const struct flow_cache *cache, const struct flow_rules *rules)
{
	return !memcmp(&cache->graph.rules, rules, sizeof(*rules));
}

void flow_cache_clear_paths(struct flow_cache *cache)
{
	if (cache->detail == FLOW_COUNTS)
		counter_settle(&cache->counter);
	path_set_deinit(&cache->paths);
	path_set_init(&cache->paths);
}

void flow_cache_clear(struct flow_cache *cache)
{
	flow_cache_clear_paths(cache);
	edge_table_deinit(&cache->edges);
	edge_table_init(&cache->edges);
	memset(cache->landings, 0, LANDING_COUNT * sizeof(*cache->landings));
	/* Events that have not been read yet point to the sizes. */
	graph_clear(&cache->graph, cache->detail == FLOW_BRANCHES);
}
