#include "util/analysis/call_graph.h"

struct arc_key {
	const struct function *caller, *callee;
};

/* The weight of something that may be on a stack several times at once. */
struct presence {
	uint64_t total;
	uint32_t depth;
};

/* It does not move, and is used again rather than freed, so a frame may guess at it by address. */
struct open_arc {
	struct arc_key key;
	const struct call_stack *stack; /* NULL while it is spare */
	uint64_t calls, self;
	struct presence presence;
	struct presence *callee;
	struct open_arc *other;	    /* that was right when this one was last guessed wrongly */
	struct presence own_callee; /* all arcs to a function point to that of the first */
};

struct arc_entry {
	struct arc_key key;
	struct open_arc *arc;
};

struct function_entry {
	const struct function *function;
	struct presence *presence;
};

/*
 * The sums for one thread since its stack last started from nothing. They are kept apart, because
 * a return from the outermost frame shows that all of that had one more caller.
 */
struct episode {
	const struct call_stack *stack;
	struct table arcs, functions;
	uint64_t start; /* the thread's instructions before it */
	struct open_arc *outermost;
};

struct graph_builder {
	struct call_graph *graph;
	struct table arcs;
	ARRAY(struct episode) episodes; /* a stack's cookie is its index plus one */
	ARRAY(struct open_arc *) spare;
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
	array_for_each(arc, &builder->spare)
		free(*arc);
	array_deinit(&builder->spare);
}

/* Adds the episode to the graph, and leaves it empty. */
static void builder_close_episode(struct graph_builder *builder, struct episode *episode)
{
	table_for_each(const struct function_entry, entry, &episode->functions)
		*array_reach(&builder->graph->totals, entry->function->index) +=
			entry->presence->total;
	table_for_each(const struct arc_entry, entry, &episode->arcs) {
		struct open_arc *open = entry->arc;

		open->stack = NULL;
		array_push(&builder->spare, open);
		if (!open->calls && !open->presence.total)
			continue;

		struct call_arc *arc = table_insert(&builder->arcs, &open->key);

		arc->calls += open->calls;
		arc->self += open->self;
		arc->total += open->presence.total;
	}
	table_deinit(&episode->arcs);
	table_deinit(&episode->functions);
}

static struct episode *builder_episode(struct graph_builder *builder, struct call_stack *stack)
{
	if (!stack->cookie) {
		struct episode episode = { .stack = stack };

		table_init(&episode.arcs, sizeof(struct arc_key), sizeof(struct arc_entry));
		table_init(&episode.functions, sizeof(struct function *),
			   sizeof(struct function_entry));
		array_push(&builder->episodes, episode);
		stack->cookie = builder->episodes.count;
	}
	return &builder->episodes.items[stack->cookie - 1];
}

static struct open_arc *builder_find_arc(struct graph_builder *builder, struct episode *episode,
					 struct arc_key key)
{
	struct arc_entry *entry = table_insert(&episode->arcs, &key);

	if (entry->arc)
		return entry->arc;

	struct function_entry *callee = table_insert(&episode->functions, &key.callee);
	struct open_arc *arc = builder->spare.count ? builder->spare.items[--builder->spare.count] :
						      xmalloc(sizeof(*arc));

	if (!callee->presence)
		callee->presence = &arc->own_callee;
	*arc = (struct open_arc){ .key = key, .stack = episode->stack, .callee = callee->presence };
	entry->arc = arc;
	return arc;
}

/* The outermost frame has returned into @caller, which was below it all along. */
static void builder_learn_caller(struct graph_builder *builder, struct episode *episode,
				 const struct function *caller)
{
	struct open_arc *orphan = episode->outermost;

	if (orphan->key.caller)
		return;

	struct open_arc *arc =
		builder_find_arc(builder, episode, (struct arc_key){ caller, orphan->key.callee });

	arc->calls += orphan->calls;
	arc->self += orphan->self;
	arc->presence.total = orphan->presence.total;
	orphan->calls = orphan->self = orphan->presence.total = 0;
}

static inline void arc_enter(struct open_arc *arc, struct frame *frame)
{
	frame->memo = arc;
	arc->calls += frame->at_entry;
	arc->presence.depth++;
	arc->callee->depth++;
}

static __attribute__((noinline)) void
builder_enter_slowly(struct graph_builder *builder, struct call_stack *stack, struct frame *frame)
{
	struct episode *episode = builder_episode(builder, stack);
	bool is_outermost = stack->frames.count == 1;

	if (frame->origin == FRAME_INFERRED) {
		builder_learn_caller(builder, episode, frame->function);
	} else if (is_outermost) {
		builder_close_episode(builder, episode);
		episode->start = stack->instructions;
	}

	struct open_arc *guess = frame->memo;
	struct open_arc *arc = builder_find_arc(builder, episode,
						(struct arc_key){ frame->caller, frame->function });

	if (guess)
		guess->other = arc;
	if (is_outermost)
		episode->outermost = arc;
	arc_enter(arc, frame);
}

static void builder_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct open_arc *guess = frame->memo;

	if (guess && guess->key.callee != frame->function)
		guess = guess->other;
	if (likely(guess && guess->stack == stack && guess->key.caller == frame->caller &&
		   guess->key.callee == frame->function && stack->frames.count > 1))
		arc_enter(guess, frame);
	else
		builder_enter_slowly(context, stack, frame);
}

static inline void presence_leave(struct presence *presence, uint64_t weight)
{
	presence->total += --presence->depth ? 0 : weight;
}

static void builder_leave(void *context, struct call_stack *stack, struct frame *frame,
			  UNUSED bool is_cut)
{
	const struct graph_builder *builder = context;
	struct open_arc *arc = frame->memo;
	uint64_t weight = stack->instructions - frame->instructions;

	arc->self += frame->self;
	presence_leave(&arc->presence, weight);
	presence_leave(arc->callee, weight);
	if (unlikely(stack->frames.count == 1))
		arc->presence.total = arc->callee->total =
			stack->instructions - builder->episodes.items[stack->cookie - 1].start;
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
		struct open_arc *arc = builder_find_arc(builder, episode, key);

		arc->self += site == leaf ? weight : 0;
		arc->presence.total = arc->callee->total = weight;
	}
	builder_close_episode(builder, episode);
}

void call_graph_from_samples(struct call_graph *graph, const struct samples *samples,
			     struct image_set *images, struct function_table *functions)
{
	AUTO_FREE const struct function **of_site = samples_functions(samples, images, functions);
	struct graph_builder builder;

	builder_init(&builder, graph);

	struct call_stack none = { 0 };
	struct episode *episode = builder_episode(&builder, &none);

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
