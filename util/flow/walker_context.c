#include "util/flow/walker_parts.h"

/* A node's meaning, apart from any cache. */
struct place {
	uint64_t address;
	enum isa_mode mode;
};

struct parked_walker {
	struct place node;
	struct place returns[RETURN_STACK_KEPT];
};

void walker_init(struct walker *walker, struct flow_cache *cache, const struct flow_scope *scope)
{
	*walker = (struct walker){
		.cache = cache,
		.scope = scope,
		.tid = FLOW_NO_TID,
		.log.runs = &cache->runs,
		.context_is_stale = true,
	};
	flow_queue_clear(&walker->queue);
	return_stack_init(&walker->returns);
	array_push(&cache->walkers, walker);
}

void walker_deinit(struct walker *walker)
{
	struct flow_cache *cache = walker->cache;

	array_for_each(other, &cache->walkers) {
		if (*other == walker)
			*other = cache->walkers.items[--cache->walkers.count];
	}
	array_deinit(&walker->events);
	array_deinit(&walker->log.calls);
}

uint32_t walker_find_slowly(const struct walker *walker, uint64_t address, enum isa_mode mode)
{
	const struct region *region = code_view_find(&walker->context.view, address);
	uint32_t node = graph_find(&walker->cache->graph, region, address, mode);

	/* From a pipe, a mapping may still come. */
	if (region)
		*walker_lookup(walker, address) =
			(struct node_lookup){ address, walker_lookup_tag(walker, mode), node };
	return node;
}

static struct place walker_place_of(const struct walker *walker, uint32_t id)
{
	const struct node *node = &walker->cache->graph.nodes[id];

	return (struct place){ node->address, node->mode };
}

static void walker_park(struct walker *walker, struct parked_walker *parked)
{
	return_stack_trim(&walker->returns);
	parked->node = walker_place_of(walker, walker->node);
	for (uint32_t i = 0; i < walker->returns.depth; i++)
		parked->returns[i] = walker_place_of(walker, walker->returns.nodes[i + 1]);
}

static void walker_unpark(struct walker *walker, const struct parked_walker *parked)
{
	if (walker->node)
		walker->node = walker_find(walker, parked->node.address, parked->node.mode);
	for (uint32_t i = 0; i < walker->returns.depth; i++)
		walker->returns.nodes[i + 1] =
			walker_find(walker, parked->returns[i].address, parked->returns[i].mode);
	walker->idle_steps = 0;
}

static void walkers_clear_cache(struct flow_cache *cache)
{
	AUTO_FREE struct parked_walker *parked = xcalloc(cache->walkers.count, sizeof(*parked));

	for (size_t i = 0; i < cache->walkers.count; i++)
		walker_park(cache->walkers.items[i], &parked[i]);
	flow_cache_clear(cache);
	for (size_t i = 0; i < cache->walkers.count; i++)
		walker_unpark(cache->walkers.items[i], &parked[i]);
}

static void walker_load_context(struct walker *walker)
{
	struct flow_context context = { 0 };
	uint32_t old_view = walker->context.view.id;
	bool leaves_selection;

	walker->scope->resolve(walker->scope, walker->time, walker->tid, &context);
	if (context.thread != walker->context.thread || context.view.id != old_view ||
	    context.selected != walker->context.selected)
		walker_report_unreported(walker);
	leaves_selection = context.thread == walker->context.thread && walker->context.selected &&
			   !context.selected;
	if (leaves_selection)
		walker_report(walker, FLOW_CUT);
	walker->context = context;
	walker->context_is_stale = false;

	if (context.view.id != old_view) {
		struct parked_walker parked;

		walker_park(walker, &parked);
		walker_unpark(walker, &parked);
	}
	if (walker_counts(walker)) {
		counter_set_owner(&walker->cache->counter, &context);
		if (leaves_selection)
			counter_break(&walker->cache->counter);
	}
}

void walker_prepare(struct walker *walker)
{
	if (unlikely(flow_cache_is_full(walker->cache)))
		walkers_clear_cache(walker->cache);
	if (unlikely(superblock_set_is_full(&walker->cache->superblocks)))
		flow_cache_clear_superblocks(walker->cache);
	if (unlikely(walker->context_is_stale))
		walker_load_context(walker);
	if (walker_counts(walker))
		counter_tick(&walker->cache->counter, walker->time);
}

void walker_set_time(struct walker *walker, uint64_t time)
{
	if (time == walker->time)
		return;
	walker_drain(walker);
	if (time >= walker->context.until || time < walker->time || !walker->time)
		walker->context_is_stale = true;
	walker->time = time;
}

void walker_set_mode(struct walker *walker, enum isa_mode mode)
{
	if (mode == walker->mode)
		return;
	walker_drain(walker);
	walker->mode = mode;
}

void walker_set_thread(struct walker *walker, int32_t tid)
{
	if (tid == walker->tid)
		return;
	walker_drain(walker);
	/* Nothing says where the old thread runs in the meantime, so its interval ends. */
	if (walker_counts(walker) && walker->tid != FLOW_NO_TID)
		counter_break(&walker->cache->counter);
	walker->tid = tid;
	walker->context_is_stale = true;
}

void walker_set_transaction(struct walker *walker, bool active)
{
	walker_drain(walker);
	walker->in_transaction = active;
}

void walker_refresh_context(struct walker *walker)
{
	walker_drain(walker);
	walker_load_context(walker);
}
