#include "util/analysis/call_graph.h"

#define RECENT_ARCS 16384

struct arc_key {
	const struct function *caller, *callee;
};

/* The weight of something that may be on a stack several times at once. */
struct presence {
	uint64_t total;
	uint32_t depth;
};

struct open_function {
	const struct function *function;
	struct presence presence;
};

struct open_arc {
	struct arc_key key;
	uint64_t calls, self;
	struct presence presence;
	uint32_t callee; /* in ->functions */
};

/*
 * The sums for one thread since its stack last started from nothing. They are kept apart, because
 * a return from the outermost frame shows that all of that had one more caller.
 */
struct episode {
	struct table arcs, functions;
	uint64_t start; /* the thread's instructions before it */
	uint32_t outermost_arc;
};

struct graph_builder {
	struct call_graph *graph;
	struct table arcs;
	ARRAY(struct episode) episodes; /* a stack's cookie is its index plus one */
	uint32_t recent[RECENT_ARCS];	/* by hash, a guess at an arc's index in its episode */
};

static void builder_init(struct graph_builder *builder, struct call_graph *graph)
{
	*builder = (struct graph_builder){ .graph = graph };
	table_init(&builder->arcs, sizeof(struct arc_key), sizeof(struct call_arc));
}

static void builder_finish(struct graph_builder *builder)
{
	table_for_each(const struct call_arc, arc, &builder->arcs)
		array_push(&builder->graph->arcs, *arc);
	table_deinit(&builder->arcs);
	array_deinit(&builder->episodes);
}

static void graph_add_total(struct call_graph *graph, const struct function *function,
			    uint64_t weight)
{
	while (graph->totals.count <= function->index)
		array_push(&graph->totals, 0);
	graph->totals.items[function->index] += weight;
}

/* Adds the episode to the graph, and leaves it empty. */
static void builder_close_episode(struct graph_builder *builder, struct episode *episode)
{
	table_for_each(const struct open_arc, open, &episode->arcs) {
		if (!open->calls && !open->presence.total)
			continue;

		struct call_arc *arc = table_insert(&builder->arcs, &open->key);

		arc->calls += open->calls;
		arc->self += open->self;
		arc->total += open->presence.total;
	}
	table_for_each(const struct open_function, open, &episode->functions)
		graph_add_total(builder->graph, open->function, open->presence.total);
	table_deinit(&episode->arcs);
	table_deinit(&episode->functions);
}

static inline struct episode *builder_episode(struct graph_builder *builder,
					      struct call_stack *stack)
{
	if (unlikely(!stack->cookie)) {
		struct episode episode = { 0 };

		table_init(&episode.arcs, sizeof(struct arc_key), sizeof(struct open_arc));
		table_init(&episode.functions, sizeof(struct function *),
			   sizeof(struct open_function));
		array_push(&builder->episodes, episode);
		stack->cookie = builder->episodes.count;
	}
	return &builder->episodes.items[stack->cookie - 1];
}

static inline struct open_arc *episode_arc_at(const struct episode *episode, uint32_t index)
{
	return (struct open_arc *)episode->arcs.entries + index;
}

static inline struct presence *episode_callee(const struct episode *episode,
					      const struct open_arc *arc)
{
	return &((struct open_function *)episode->functions.entries)[arc->callee].presence;
}

static uint32_t episode_find_arc(struct episode *episode, struct arc_key key)
{
	size_t count = episode->arcs.count;
	struct open_arc *arc = table_insert(&episode->arcs, &key);

	if (unlikely(episode->arcs.count > count))
		arc->callee = table_index(&episode->functions,
					  table_insert(&episode->functions, &key.callee));
	return arc - episode_arc_at(episode, 0);
}

static inline uint32_t builder_find_arc(struct graph_builder *builder, struct episode *episode,
					struct arc_key key)
{
	uint32_t hash = hash_word((uintptr_t)key.caller * 3 + (uintptr_t)key.callee);
	uint32_t *guess = &builder->recent[hash % RECENT_ARCS];

	if (unlikely(*guess >= episode->arcs.count ||
		     memcmp(episode_arc_at(episode, *guess), &key, sizeof(key)) != 0))
		*guess = episode_find_arc(episode, key);
	return *guess;
}

/* The outermost frame has returned into @caller, which was below it all along. */
static void episode_learn_caller(struct episode *episode, const struct function *caller)
{
	struct open_arc *orphan = episode_arc_at(episode, episode->outermost_arc);
	struct open_arc moved = *orphan;

	if (moved.key.caller)
		return;
	orphan->calls = orphan->self = orphan->presence.total = 0;

	struct open_arc *arc = episode_arc_at(
		episode, episode_find_arc(episode, (struct arc_key){ caller, moved.key.callee }));

	arc->calls += moved.calls;
	arc->self += moved.self;
	arc->presence.total = moved.presence.total;
}

static void builder_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct episode *episode = builder_episode(context, stack);
	bool is_outermost = stack->frames.count == 1;

	if (unlikely(frame->origin == FRAME_INFERRED)) {
		episode_learn_caller(episode, frame->function);
	} else if (unlikely(is_outermost)) {
		builder_close_episode(context, episode);
		episode->start = stack->instructions;
	}
	frame->cookie = builder_find_arc(context, episode,
					 (struct arc_key){ frame->caller, frame->function });
	if (unlikely(is_outermost))
		episode->outermost_arc = frame->cookie;

	struct open_arc *arc = episode_arc_at(episode, frame->cookie);

	arc->calls += frame->at_entry;
	arc->presence.depth++;
	episode_callee(episode, arc)->depth++;
}

static inline void presence_leave(struct presence *presence, uint64_t weight)
{
	presence->total += --presence->depth ? 0 : weight;
}

static void builder_leave(void *context, struct call_stack *stack, struct frame *frame,
			  UNUSED bool is_cut)
{
	struct episode *episode = builder_episode(context, stack);
	struct open_arc *arc = episode_arc_at(episode, frame->cookie);
	struct presence *callee = episode_callee(episode, arc);

	arc->self += frame->self;
	presence_leave(&arc->presence, stack->instructions - frame->instructions);
	presence_leave(callee, stack->instructions - frame->instructions);
	if (unlikely(stack->frames.count == 1))
		arc->presence.total = callee->total = stack->instructions - episode->start;
}

struct error *call_graph_from_trace(struct call_graph *graph, struct session *session,
				    struct function_table *functions,
				    const struct progress_listener *listener)
{
	struct graph_builder builder;
	const struct call_walk walk = {
		.functions = functions,
		.observer = { builder_enter, builder_leave, &builder },
		.coarse_time = true,
		.listener = listener,
	};

	builder_init(&builder, graph);

	struct error *error = call_walk(session, &walk);

	array_for_each(episode, &builder.episodes)
		builder_close_episode(&builder, episode);
	builder_finish(&builder);
	return error;
}

/* A chain is an episode of its own, in which everything is on the stack throughout. */
static void builder_add_chain(struct graph_builder *builder, struct episode *episode,
			      const struct samples *samples, const struct function **of_site,
			      uint32_t leaf)
{
	uint64_t weight = samples_site(samples, leaf)->samples;

	for (uint32_t site = leaf, caller; site != SITE_NO_CALLER; site = caller) {
		caller = samples_site(samples, site)->key.caller;

		struct arc_key key = { caller == SITE_NO_CALLER ? NULL : of_site[caller],
				       of_site[site] };
		struct open_arc *arc = episode_arc_at(episode, episode_find_arc(episode, key));

		arc->self += site == leaf ? weight : 0;
		arc->presence.total = episode_callee(episode, arc)->total = weight;
	}
	builder_close_episode(builder, episode);
}

void call_graph_from_samples(struct call_graph *graph, const struct samples *samples,
			     struct image_set *images, struct function_table *functions)
{
	AUTO_FREE const struct function **of_site = samples_functions(samples, images, functions);
	struct graph_builder builder;

	builder_init(&builder, graph);

	struct episode *episode = builder_episode(&builder, &(struct call_stack){ 0 });

	for (size_t site = 0; site < samples->sites.count; site++) {
		if (samples_site(samples, site)->samples)
			builder_add_chain(&builder, episode, samples, of_site, site);
	}
	builder_finish(&builder);
}

void call_graph_deinit(struct call_graph *graph)
{
	array_deinit(&graph->arcs);
	array_deinit(&graph->totals);
}
