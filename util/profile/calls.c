/*
 * The call builder.
 *
 * A trace may start in mid-stack, and a later return from the outermost frame then reveals that all
 * that the thread did so far had one more caller. So each thread is summed into a partial call tree
 * and graph of its own, which are added to the profile's only when its stack starts from nothing
 * again, or the trace ends.
 *
 * Entering a frame has to find its sums. The frame's cookie has the indices that served the last
 * call from the same branch, so that nearly always takes a comparison and no hash.
 */
#include "util/profile/calls.h"

#include "util/profile/profile.h"

#define UNPLACED UINT32_MAX
#define NO_SITE UINT32_MAX
#define COOKIE_SITE_SHIFT 32 /* the index of the partial node is below it */

struct node_key {
	const struct function *function; /* NULL for the root of a partial tree */
	uint64_t parent;		 /* for such a root, a number of its own */
};

struct node_entry {
	struct node_key key;
	uint32_t node;
};

struct partial_node {
	struct node_key key;
	uint64_t self, calls;
};

/* A former root of a partial tree, and the node of the caller that it turned out to be. */
struct revealed_caller {
	uint32_t root, caller;
};

/* Unless CALLS_SITES is wanted, all sites of an arc are one, which has no address. */
struct partial_site_key {
	uint64_t address;
	const struct region *region;
	struct call_arc_key arc;
};

struct partial_site {
	struct partial_site_key key;
	uint32_t arc, callee; /* indices in the same partial graph */
	uint32_t summed;      /* its index in the profile's sites, or NO_SITE if it is not known */
	uint32_t other;	      /* the site that was right when this one was last a wrong guess */
	uint64_t calls, instructions;
};

/* In these two, ->depth is how often it is on the stack now. */

struct partial_arc {
	struct call_arc_key key;
	uint64_t calls, self, total;
	uint32_t depth;
};

struct partial_function {
	const struct function *function;
	uint64_t total;
	uint32_t depth;
	uint32_t site_depth; /* without the frames whose call site is not known */
};

/* The sums of one thread since its stack last started from nothing. */
struct partial_calls {
	struct hashmap nodes;
	ARRAY(struct revealed_caller) revealed;
	uint32_t root;

	struct hashmap sites, arcs, functions;
	uint32_t outermost; /* the arc of the outermost frame */
	uint64_t start;	    /* the thread's instructions before all this */
};

struct call_builder {
	struct calls *calls;
	unsigned int forms;
	struct hashmap nodes;		      /* finds those of the profile's tree */
	ARRAY(struct partial_calls) partials; /* a stack's cookie is its index plus one */
	size_t partial_node_count;	      /* in all of them */
};

/* As hashmap_entry(), but the size of an entry is a constant. */
#define ENTRY(type, table, index) ((struct type *)(table)->entries + (index))

void calls_init(struct calls *calls)
{
	*calls = (struct calls){ 0 };
	hashmap_init(&calls->graph.sites, sizeof(struct call_site_key), sizeof(struct call_site));
	hashmap_init(&calls->graph.arcs, sizeof(struct call_arc_key), sizeof(struct call_arc));
}

void calls_deinit(struct calls *calls)
{
	array_deinit(&calls->tree.nodes);
	hashmap_deinit(&calls->graph.sites);
	hashmap_deinit(&calls->graph.arcs);
	array_deinit(&calls->graph.totals);
}

/* Finds or makes the node of @function under @parent, or where the bounds put it instead. */
static uint32_t builder_child(struct call_builder *builder, uint32_t parent,
			      const struct function *function)
{
	struct call_tree *tree = &builder->calls->tree;
	struct node_key key = { function, parent };

	if (tree->nodes.items[parent].depth == CALL_TREE_MAX_DEPTH)
		key.parent = tree->nodes.items[parent].parent;
	if (tree->nodes.count >= CALL_TREE_MAX_NODES && !hashmap_find(&builder->nodes, &key))
		key.parent = CALL_TREE_ROOT;
	tree->is_shortened |= key.parent != parent;

	struct node_entry *entry = hashmap_insert(&builder->nodes, &key);

	if (!entry->node) {
		struct call_node node = { .function = function,
					  .parent = key.parent,
					  .depth = tree->nodes.items[key.parent].depth + 1 };

		entry->node = tree->nodes.count;
		array_push(&tree->nodes, node);
	}
	return entry->node;
}

static void tree_link_children(struct call_tree *tree, const struct function_table *functions)
{
	AUTO_FREE uint32_t *ranks = function_table_ranks(functions);
	struct call_node *nodes = tree->nodes.items;
	size_t count = tree->nodes.count - 1;
	AUTO_FREE struct sort_item *order = xcalloc(count, sizeof(*order));

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ ranks[nodes[i + 1].function->index], i + 1 };
	sort_items(order, count);
	for (size_t i = count; i--;) {
		struct call_node *node = &nodes[order[i].index];

		node->next_sibling = nodes[node->parent].first_child;
		nodes[node->parent].first_child = order[i].index;
	}
}

static void tree_finish(struct call_tree *tree, const struct function_table *functions)
{
	struct call_node *nodes = tree->nodes.items;

	for (size_t i = tree->nodes.count - 1; i != CALL_TREE_ROOT; i--) {
		nodes[i].total += nodes[i].self;
		nodes[nodes[i].parent].total += nodes[i].total;
	}
	tree_link_children(tree, functions);
}

/* The profile's node for each node of a partial tree, for the caller to free. */
static uint32_t *builder_place_nodes(struct call_builder *builder,
				     const struct partial_calls *partial)
{
	const struct partial_node *nodes = ENTRY(partial_node, &partial->nodes, 0);
	uint32_t *places = xreallocarray(NULL, partial->nodes.count, sizeof(*places));
	uint32_t place = CALL_TREE_ROOT;

	for (size_t i = 0; i < partial->nodes.count; i++)
		places[i] = i == partial->root ? CALL_TREE_ROOT : UNPLACED;
	for (size_t i = partial->revealed.count; i--;) {
		const struct revealed_caller *revealed = &partial->revealed.items[i];

		place = builder_child(builder, place, nodes[revealed->caller].key.function);
		places[revealed->root] = places[revealed->caller] = place;
	}
	for (size_t i = 0; i < partial->nodes.count; i++) {
		if (places[i] == UNPLACED)
			places[i] = builder_child(builder, places[nodes[i].key.parent],
						  nodes[i].key.function);
	}
	return places;
}

static void builder_add_tree(struct call_builder *builder, const struct partial_calls *partial)
{
	AUTO_FREE uint32_t *places = builder_place_nodes(builder, partial);

	for (size_t i = 0; i < partial->nodes.count; i++) {
		struct call_node *sum = &builder->calls->tree.nodes.items[places[i]];

		sum->self += ENTRY(partial_node, &partial->nodes, i)->self;
		sum->calls += ENTRY(partial_node, &partial->nodes, i)->calls;
	}
	builder->partial_node_count -= partial->nodes.count;
}

static void graph_add_sites(struct call_graph *graph, const struct partial_calls *partial)
{
	hashmap_for_each(const struct partial_site, site, &partial->sites) {
		if (site->summed == NO_SITE)
			continue;
		ENTRY(call_site, &graph->sites, site->summed)->calls += site->calls;
		ENTRY(call_site, &graph->sites, site->summed)->instructions += site->instructions;
	}
}

static void graph_add_arcs(struct call_graph *graph, const struct partial_calls *partial)
{
	hashmap_for_each(const struct partial_function, function, &partial->functions)
		array_reach(&graph->totals, function->function->index)->count += function->total;
	hashmap_for_each(const struct partial_arc, arc, &partial->arcs) {
		if (!arc->calls && !arc->total)
			continue;

		struct call_arc *sum = hashmap_insert(&graph->arcs, &arc->key);

		sum->calls += arc->calls;
		sum->self.count += arc->self;
		sum->total.count += arc->total;
	}
}

/* Adds @partial to the profile's sums, and leaves it empty. */
static void builder_flush(struct call_builder *builder, struct partial_calls *partial)
{
	if (partial->nodes.count)
		builder_add_tree(builder, partial);
	if (builder->forms & CALLS_GRAPH)
		graph_add_arcs(&builder->calls->graph, partial);
	graph_add_sites(&builder->calls->graph, partial);
	hashmap_deinit(&partial->nodes);
	array_deinit(&partial->revealed);
	hashmap_deinit(&partial->sites);
	hashmap_deinit(&partial->arcs);
	hashmap_deinit(&partial->functions);
}

static void builder_add_thread(struct call_builder *builder, struct call_stack *stack)
{
	struct partial_calls partial = { 0 };

	hashmap_init(&partial.nodes, sizeof(struct node_key), sizeof(struct partial_node));
	hashmap_init(&partial.sites, sizeof(struct partial_site_key), sizeof(struct partial_site));
	hashmap_init(&partial.arcs, sizeof(struct call_arc_key), sizeof(struct partial_arc));
	hashmap_init(&partial.functions, sizeof(struct function *),
		     sizeof(struct partial_function));
	array_push(&builder->partials, partial);
	stack->cookie = builder->partials.count;
}

static inline struct partial_calls *builder_partial(const struct call_builder *builder,
						    const struct call_stack *stack)
{
	return &builder->partials.items[stack->cookie - 1];
}

static inline uint32_t builder_node(struct call_builder *builder, struct partial_calls *partial,
				    struct node_key key)
{
	size_t count = partial->nodes.count;
	struct partial_node *node = hashmap_insert(&partial->nodes, &key);

	builder->partial_node_count += partial->nodes.count - count;
	return node - ENTRY(partial_node, &partial->nodes, 0);
}

static uint32_t builder_outermost_node(struct call_builder *builder, struct partial_calls *partial,
				       const struct frame *frame)
{
	struct revealed_caller revealed = { .root = partial->root };

	partial->root =
		builder_node(builder, partial, (struct node_key){ NULL, partial->nodes.count });
	revealed.caller =
		builder_node(builder, partial, (struct node_key){ frame->function, partial->root });
	if (frame->origin == FRAME_INFERRED)
		array_push(&partial->revealed, revealed);
	return revealed.caller;
}

/* The node of a frame that has another below it. */
ALWAYS_INLINE uint32_t builder_inner_node(struct call_builder *builder,
					  struct partial_calls *partial, const struct frame *frame)
{
	struct node_key key = { frame->function, (uint32_t)frame[-1].cookie };
	uint32_t guess = frame->cookie;

	if (guess < partial->nodes.count &&
	    ENTRY(partial_node, &partial->nodes, guess)->key.function == key.function &&
	    ENTRY(partial_node, &partial->nodes, guess)->key.parent == key.parent)
		return guess;
	if (builder->partial_node_count >= CALL_TREE_MAX_NODES &&
	    !hashmap_find(&partial->nodes, &key)) {
		key.parent = partial->root;
		builder->calls->tree.is_shortened = true;
	}
	return builder_node(builder, partial, key);
}

static uint32_t index_of(struct hashmap *table, const void *key)
{
	return hashmap_index(table, hashmap_insert(table, key));
}

static __attribute__((noinline)) uint32_t builder_find_site(struct call_builder *builder,
							    struct partial_calls *partial,
							    const struct frame *frame)
{
	bool by_site = builder->forms & CALLS_SITES;
	const struct partial_site_key key = { by_site ? frame->site : FLOW_NO_ADDRESS,
					      by_site ? frame->site_region : NULL,
					      { frame->caller, frame->function } };
	size_t known = partial->sites.count;
	struct partial_site *site = hashmap_insert(&partial->sites, &key);

	if (partial->sites.count == known)
		return site - ENTRY(partial_site, &partial->sites, 0);
	site->arc = index_of(&partial->arcs, &key.arc);
	site->callee = index_of(&partial->functions, &frame->function);
	site->summed = NO_SITE;
	if (key.address != FLOW_NO_ADDRESS && key.region)
		site->summed =
			index_of(&builder->calls->graph.sites,
				 &(struct call_site_key){ key.region->image,
							  region_offset(key.region, key.address),
							  frame->function });
	return known;
}

ALWAYS_INLINE bool site_is_of(const struct call_builder *builder, const struct partial_site *site,
			      const struct frame *frame)
{
	return site->key.arc.callee == frame->function && site->key.arc.caller == frame->caller &&
	       (!(builder->forms & CALLS_SITES) ||
		(site->key.address == frame->site && site->key.region == frame->site_region));
}

/* A call through a PLT enters two functions in turn, hence the second guess. */
ALWAYS_INLINE uint32_t builder_site(struct call_builder *builder, struct partial_calls *partial,
				    const struct frame *frame)
{
	uint32_t guess = frame->cookie >> COOKIE_SITE_SHIFT;

	if (unlikely(guess >= partial->sites.count))
		return builder_find_site(builder, partial, frame);

	const struct partial_site *sites = ENTRY(partial_site, &partial->sites, 0);

	if (likely(site_is_of(builder, &sites[guess], frame)))
		return guess;
	if (site_is_of(builder, &sites[sites[guess].other], frame))
		return sites[guess].other;

	uint32_t found = builder_find_site(builder, partial, frame);

	ENTRY(partial_site, &partial->sites, guess)->other = found;
	return found;
}

/* The outermost frame has returned into @caller, which was below it all along. */
static void partial_reveal_caller(struct partial_calls *partial, const struct function *caller)
{
	struct call_arc_key key = ENTRY(partial_arc, &partial->arcs, partial->outermost)->key;

	if (key.caller)
		return;
	key.caller = caller;

	struct partial_arc *arc = hashmap_insert(&partial->arcs, &key);
	struct partial_arc *orphan = ENTRY(partial_arc, &partial->arcs, partial->outermost);

	arc->calls += orphan->calls;
	arc->self += orphan->self;
	arc->total = orphan->total;
	orphan->calls = orphan->self = orphan->total = 0;
}

ALWAYS_INLINE void partial_enter_site(struct partial_calls *partial, uint32_t index,
				      const struct frame *frame)
{
	struct partial_site *site = ENTRY(partial_site, &partial->sites, index);
	struct partial_arc *arc = ENTRY(partial_arc, &partial->arcs, site->arc);
	struct partial_function *callee =
		ENTRY(partial_function, &partial->functions, site->callee);

	site->calls++;
	arc->calls += frame->at_entry;
	arc->depth++;
	callee->depth++;
	callee->site_depth += site->summed != NO_SITE;
}

ALWAYS_INLINE void partial_leave_site(struct partial_calls *partial, const struct call_stack *stack,
				      const struct frame *frame)
{
	struct partial_site *site =
		ENTRY(partial_site, &partial->sites, frame->cookie >> COOKIE_SITE_SHIFT);
	struct partial_arc *arc = ENTRY(partial_arc, &partial->arcs, site->arc);
	struct partial_function *callee =
		ENTRY(partial_function, &partial->functions, site->callee);
	uint64_t instructions = stack->instructions - frame->instructions;

	callee->site_depth -= site->summed != NO_SITE;
	site->instructions += callee->site_depth ? 0 : instructions;
	arc->self += frame->self;
	arc->total += --arc->depth ? 0 : instructions;
	callee->total += --callee->depth ? 0 : instructions;
	if (unlikely(stack->frames.count == 1))
		arc->total = callee->total = stack->instructions - partial->start;
}

static __attribute__((noinline)) void
builder_enter_outermost(struct call_builder *builder, struct call_stack *stack, struct frame *frame)
{
	if (!stack->cookie)
		builder_add_thread(builder, stack);

	struct partial_calls *partial = builder_partial(builder, stack);
	uint32_t node = 0, site = 0;

	if (frame->origin != FRAME_INFERRED) {
		builder_flush(builder, partial);
		partial->start = stack->instructions;
	}
	if (builder->forms & CALLS_TREE) {
		node = builder_outermost_node(builder, partial, frame);
		ENTRY(partial_node, &partial->nodes, node)->calls += frame->at_entry;
	}
	if (builder->forms & (CALLS_GRAPH | CALLS_SITES)) {
		if (frame->origin == FRAME_INFERRED)
			partial_reveal_caller(partial, frame->function);
		site = builder_find_site(builder, partial, frame);
		partial_enter_site(partial, site, frame);
		partial->outermost = ENTRY(partial_site, &partial->sites, site)->arc;
	}
	frame->cookie = (uint64_t)site << COOKIE_SITE_SHIFT | node;
}

static void builder_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct call_builder *builder = context;

	if (unlikely(stack->frames.count == 1)) {
		builder_enter_outermost(builder, stack, frame);
		return;
	}

	struct partial_calls *partial = builder_partial(builder, stack);
	uint32_t node = 0, site = 0;

	if (builder->forms & CALLS_TREE) {
		node = builder_inner_node(builder, partial, frame);
		ENTRY(partial_node, &partial->nodes, node)->calls += frame->at_entry;
	}
	if (builder->forms & (CALLS_GRAPH | CALLS_SITES)) {
		site = builder_site(builder, partial, frame);
		partial_enter_site(partial, site, frame);
	}
	frame->cookie = (uint64_t)site << COOKIE_SITE_SHIFT | node;
}

static void builder_leave(void *context, struct call_stack *stack, struct frame *frame,
			  UNUSED bool is_cut)
{
	const struct call_builder *builder = context;
	struct partial_calls *partial = builder_partial(builder, stack);

	if (builder->forms & CALLS_TREE)
		ENTRY(partial_node, &partial->nodes, (uint32_t)frame->cookie)->self += frame->self;
	if (builder->forms & (CALLS_GRAPH | CALLS_SITES))
		partial_leave_site(partial, stack, frame);
}

static struct error *builder_take_trace(struct call_builder *builder, struct profile *profile,
					const struct progress_listener *listener)
{
	const struct call_walk walk = {
		.functions = &profile->functions,
		.observer = { builder_enter, builder_leave, builder },
		.coarse_time = true,
		.listener = listener,
	};
	struct error *error = call_walk(profile->session, &walk);

	array_for_each(partial, &builder->partials)
		builder_flush(builder, partial);
	array_deinit(&builder->partials);
	return error;
}

/* Where a context of samples is summed up. */
struct context_place {
	const struct function *function;
	uint32_t node, arc;
	uint32_t first_callee, next_sibling; /* indices of contexts plus one, or 0 */
	struct cost total;		     /* with all that it called */
};

/* What a walk over the contexts has on its stack now, by the index of an arc or a function. */
struct context_depths {
	uint32_t *arcs, *functions;
};

static void graph_enter_context(struct call_graph *graph, const struct context_place *place,
				const struct context_depths *depths)
{
	if (!depths->arcs[place->arc]++)
		cost_add(&ENTRY(call_arc, &graph->arcs, place->arc)->total, place->total);
	if (!depths->functions[place->function->index]++)
		cost_add(array_reach(&graph->totals, place->function->index), place->total);
}

/* Depth first, so that a recursive function gets the total of its outermost contexts only. */
static void graph_add_totals(struct call_graph *graph, const struct profile *profile,
			     struct context_place *places)
{
	AUTO_FREE uint32_t *arcs = xcalloc(graph->arcs.count, sizeof(*arcs));
	AUTO_FREE uint32_t *functions =
		xcalloc(function_table_count(&profile->functions), sizeof(*functions));
	const struct context_depths depths = { arcs, functions };

	for (uint32_t root = 0; root < profile->contexts.count; root++) {
		if (profile_context(profile, root)->key.caller != CONTEXT_NO_CALLER)
			continue;
		graph_enter_context(graph, &places[root], &depths);
		for (uint32_t at = root; at != CONTEXT_NO_CALLER;) {
			struct context_place *place = &places[at];

			if (place->first_callee) {
				at = place->first_callee - 1;
				place->first_callee = places[at].next_sibling;
				graph_enter_context(graph, &places[at], &depths);
			} else {
				arcs[place->arc]--;
				functions[place->function->index]--;
				at = profile_context(profile, at)->key.caller;
			}
		}
	}
}

static void graph_add_contexts(struct call_graph *graph, const struct profile *profile,
			       struct context_place *places)
{
	for (size_t i = profile->contexts.count; i--;) {
		const struct call_context *context = profile_context(profile, i);
		struct context_place *place = &places[i];
		struct call_arc_key key = { NULL, place->function };

		cost_add(&place->total, context->cost);
		if (context->key.caller != CONTEXT_NO_CALLER) {
			struct context_place *caller = &places[context->key.caller];

			key.caller = caller->function;
			cost_add(&caller->total, place->total);
			place->next_sibling = caller->first_callee;
			caller->first_callee = i + 1;
		}
		place->arc = index_of(&graph->arcs, &key);
		cost_add(&ENTRY(call_arc, &graph->arcs, place->arc)->self, context->cost);
	}
	graph_add_totals(graph, profile, places);
}

static void builder_take_contexts(struct call_builder *builder, struct profile *profile)
{
	AUTO_FREE struct context_place *places = xcalloc(profile->contexts.count, sizeof(*places));

	for (size_t i = 0; i < profile->contexts.count; i++) {
		const struct call_context *context = profile_context(profile, i);
		uint32_t caller = context->key.caller;

		places[i].function = function_at_offset(&profile->functions,
							profile_image(profile, context->key.image),
							context->key.offset);
		if (!(builder->forms & CALLS_TREE))
			continue;
		places[i].node = builder_child(
			builder, caller == CONTEXT_NO_CALLER ? CALL_TREE_ROOT : places[caller].node,
			places[i].function);
		builder->calls->tree.nodes.items[places[i].node].self +=
			profile_weigh(profile, context->cost);
	}
	if (builder->forms & CALLS_GRAPH)
		graph_add_contexts(&builder->calls->graph, profile, places);
}

bool profile_has_stacks(const struct profile *profile)
{
	return profile->is_sampled || (profile->session && !profile->missing_shards);
}

struct error *profile_expect_stacks(const struct profile *profile, const char *what)
{
	if (profile_has_stacks(profile))
		return NULL;
	return error_hint(error_create("%s needs call stacks, which a %s does not have", what,
				       profile->session ? "shard" : "stored profile"),
			  "give it the whole recording");
}

struct error *profile_find_calls(struct profile *profile, unsigned int forms,
				 const struct progress_listener *listener)
{
	struct calls *calls = &profile->calls;
	struct call_builder builder = { .calls = calls, .forms = forms & ~calls->forms };
	struct error *error = NULL;

	if (!builder.forms)
		return NULL;
	calls->forms |= forms;
	hashmap_init(&builder.nodes, sizeof(struct node_key), sizeof(struct node_entry));
	array_reach(&calls->tree.nodes, CALL_TREE_ROOT);
	if (profile->is_sampled)
		builder_take_contexts(&builder, profile);
	else
		error = builder_take_trace(&builder, profile, listener);
	hashmap_deinit(&builder.nodes);
	if (builder.forms & CALLS_TREE)
		tree_finish(&calls->tree, &profile->functions);
	return error;
}
