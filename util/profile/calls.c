/* Makes the call tree and the call graph, from a trace's sums or from the contexts of samples. */
#include "util/profile/calls.h"

#include "util/profile/inlined_calls.h"
#include "util/profile/stored.h"

struct node_key {
	const struct function *function;
	uint64_t parent;
};

struct node_entry {
	struct node_key key;
	uint32_t node;
};

struct call_builder {
	struct calls *calls;
	unsigned int forms;
	struct hashmap nodes; /* finds those of the tree */
};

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

/* What elapsed is fine until here. It is rounded in an order that is the same in every run. */
static void tree_finish(struct call_tree *tree, const struct profile *profile)
{
	struct call_node *nodes = tree->nodes.items;
	struct share carry = { 0 };

	tree_link_children(tree, &profile->functions);
	for (uint32_t at = CALL_TREE_ROOT;
	     profile->is_timed && (at = call_tree_next(nodes, at)) != CALL_TREE_ROOT;)
		elapsed_round(&nodes[at].self.elapsed, &carry);
	for (size_t i = tree->nodes.count - 1; i != CALL_TREE_ROOT; i--) {
		cost_add(&nodes[i].total, nodes[i].self);
		cost_add(&nodes[nodes[i].parent].total, nodes[i].total);
	}
}

static struct call_arc *graph_arc(const struct call_graph *graph, size_t index)
{
	return hashmap_entry(&graph->arcs, index);
}

struct sort_item *call_graph_order_arcs(const struct call_graph *graph,
					const struct function_table *functions)
{
	const struct hashmap *arcs = &graph->arcs;
	AUTO_FREE uint32_t *ranks = function_table_ranks(functions);
	struct sort_item *order = xcalloc(arcs->count, sizeof(*order));

	for (size_t i = 0; i < arcs->count; i++) {
		const struct call_arc_key *key = hashmap_entry(arcs, i);
		uint64_t caller = key->caller ? ranks[key->caller->index] + 1 : 0;

		order[i] =
			(struct sort_item){ (uint64_t)ranks[key->callee->index] << 32 | caller, i };
	}
	sort_items(order, arcs->count);
	return order;
}

/* As tree_finish() does, so that the arcs add up to the total too. */
static void graph_round_arcs(struct call_graph *graph, const struct function_table *functions)
{
	AUTO_FREE struct sort_item *order = call_graph_order_arcs(graph, functions);
	struct share carry = { 0 };

	for (size_t i = 0; i < graph->arcs.count; i++) {
		struct call_arc *arc = graph_arc(graph, order[i].index);

		arc->total.elapsed = elapsed_since(arc->total.elapsed, arc->self.elapsed);
		elapsed_round(&arc->total.elapsed, &(struct share){ 0 });
		elapsed_round(&arc->self.elapsed, &carry);
		elapsed_add(&arc->total.elapsed, arc->self.elapsed);
	}
	array_for_each(total, &graph->totals)
		elapsed_round(&total->elapsed, &(struct share){ 0 });
}

static void graph_round_sites(struct call_graph *graph)
{
	hashmap_for_each(struct call_site, site, &graph->sites)
		elapsed_round(&site->total.elapsed, &(struct share){ 0 });
}

/* From a trace. */

static const struct function *profile_function_at(struct profile *profile, uint32_t place)
{
	return call_place_function(hashmap_entry(&profile->call_sums.places, place),
				   profile->images, &profile->functions);
}

static void builder_take_chains(struct call_builder *builder, struct profile *profile)
{
	const struct call_sums *sums = &profile->call_sums;
	AUTO_FREE uint32_t *nodes = xcalloc(sums->chains.count, sizeof(*nodes));
	AUTO_FREE const struct function **functions =
		xcalloc(sums->places.count, sizeof(*functions));

	hashmap_reserve(&builder->nodes, sums->chains.count);
	for (size_t i = CALL_TREE_ROOT + 1; i < sums->chains.count; i++) {
		const struct chain_sums *chain = call_sums_chain_at(sums, i);
		const struct function **function = &functions[chain->key.function];

		*function = *function ?: profile_function_at(profile, chain->key.function);
		nodes[i] = builder_child(builder, nodes[chain->key.parent], *function);
		cost_add(&builder->calls->tree.nodes.items[nodes[i]].self,
			 (struct cost){ chain->self, 0, call_sums_chain_time(sums, i) });
		builder->calls->tree.nodes.items[nodes[i]].calls += chain->calls;
	}
}

static void graph_add_arc(struct call_graph *graph, const struct call_arc_key *key,
			  const struct site_sums *sums, const struct site_times *times)
{
	if (!sums->calls && !sums->self && !sums->arc_total && elapsed_is_zero(times->arc_total))
		return;

	struct call_arc *arc = hashmap_insert(&graph->arcs, key);

	arc->calls += sums->calls;
	cost_add(&arc->self, (struct cost){ sums->self, 0, times->self });
	cost_add(&arc->total, (struct cost){ sums->arc_total, 0, times->arc_total });
	cost_add(array_reach(&graph->totals, key->callee->index),
		 (struct cost){ sums->callee_total, 0, times->callee_total });
}

static void graph_add_site(struct call_graph *graph, const struct profile *profile,
			   const struct function *callee, const struct site_sums *sums)
{
	const struct call_place *place = hashmap_entry(&profile->call_sums.places, sums->key.site);
	const struct call_site_key key = { profile_image(profile, place->image), place->offset,
					   callee };

	if (!key.image)
		return;

	struct call_site *site = hashmap_insert(&graph->sites, &key);

	site->calls += sums->frames;
	cost_add(&site->total,
		 (struct cost){ sums->site_total, 0,
				call_sums_site_times(&profile->call_sums, sums).site_total });
}

static void builder_take_sums(struct call_builder *builder, struct profile *profile)
{
	if (builder->forms & CALLS_TREE)
		builder_take_chains(builder, profile);
	hashmap_for_each(const struct site_sums, sums, &profile->call_sums.sites) {
		const struct call_arc_key key = { sums->key.caller == NO_PLACE ?
							  NULL :
							  profile_function_at(profile,
									      sums->key.caller),
						  profile_function_at(profile, sums->key.callee) };
		const struct site_times times = call_sums_site_times(&profile->call_sums, sums);

		if (builder->forms & CALLS_GRAPH)
			graph_add_arc(&builder->calls->graph, &key, sums, &times);
		if (builder->forms & CALLS_SITES && sums->key.site != NO_PLACE)
			graph_add_site(&builder->calls->graph, profile, key.callee, sums);
	}
}

/* From samples, and from chains with inlined functions. */

/* Where a path is summed up. */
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
		cost_add(&graph_arc(graph, place->arc)->total, place->total);
	if (!depths->functions[place->function->index]++)
		cost_add(array_reach(&graph->totals, place->function->index), place->total);
}

/* Depth first, so that a recursive function gets the total of its outermost contexts only. */
static void graph_add_totals(struct call_graph *graph, const struct profile *profile,
			     const struct call_paths *paths, struct context_place *places)
{
	AUTO_FREE uint32_t *arcs = xcalloc(graph->arcs.count, sizeof(*arcs));
	AUTO_FREE uint32_t *functions =
		xcalloc(function_table_count(&profile->functions), sizeof(*functions));
	const struct context_depths depths = { arcs, functions };

	for (uint32_t root = 0; root < paths->list.count; root++) {
		if (paths->list.items[root].caller != CONTEXT_NO_CALLER)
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
				at = paths->list.items[at].caller;
			}
		}
	}
}

static void graph_add_contexts(struct call_graph *graph, const struct profile *profile,
			       const struct call_paths *paths, struct context_place *places)
{
	for (size_t i = paths->list.count; i--;) {
		const struct call_path *path = &paths->list.items[i];
		struct context_place *place = &places[i];
		struct call_arc_key key = { NULL, place->function };

		cost_add(&place->total, path->self);
		if (path->caller != CONTEXT_NO_CALLER) {
			struct context_place *caller = &places[path->caller];

			key.caller = caller->function;
			cost_add(&caller->total, place->total);
			place->next_sibling = caller->first_callee;
			caller->first_callee = i + 1;
		}
		place->arc = hashmap_index(&graph->arcs, hashmap_insert(&graph->arcs, &key));
		cost_add(&graph_arc(graph, place->arc)->self, path->self);
		graph_arc(graph, place->arc)->calls += path->calls;
	}
	graph_add_totals(graph, profile, paths, places);
}

static void builder_take_paths(struct call_builder *builder, const struct profile *profile,
			       const struct call_paths *paths)
{
	AUTO_FREE struct context_place *places = xcalloc(paths->list.count, sizeof(*places));

	for (size_t i = 0; i < paths->list.count; i++) {
		const struct call_path *path = &paths->list.items[i];
		uint32_t caller = path->caller;

		places[i].function = path->function;
		if (!(builder->forms & CALLS_TREE))
			continue;
		places[i].node = builder_child(
			builder, caller == CONTEXT_NO_CALLER ? CALL_TREE_ROOT : places[caller].node,
			places[i].function);
		cost_add(&builder->calls->tree.nodes.items[places[i].node].self, path->self);
		builder->calls->tree.nodes.items[places[i].node].calls += path->calls;
	}
	if (builder->forms & CALLS_GRAPH)
		graph_add_contexts(&builder->calls->graph, profile, paths, places);
}

static void builder_take_contexts(struct call_builder *builder, struct profile *profile)
{
	struct call_paths paths = { 0 };

	hashmap_for_each(const struct call_context, context, &profile->contexts) {
		const struct function *function = function_at_offset(
			&profile->functions, profile_image(profile, context->key.image),
			context->key.offset);

		array_push(&paths.list,
			   (struct call_path){ function, context->key.caller, 0, context->cost });
	}
	builder_take_paths(builder, profile, &paths);
	array_deinit(&paths.list);
}

/* A trace's call sites are the same with inlined functions as without. */
static struct error *builder_take_inlined(struct call_builder *builder, struct profile *profile)
{
	struct call_paths paths = { 0 };
	struct error *error = profile_find_inlined_paths(profile, &paths);

	builder_take_paths(builder, profile, &paths);
	builder->calls->tree.is_shortened |= paths.is_shortened;
	array_deinit(&paths.list);
	if (builder->forms & CALLS_SITES)
		builder_take_sums(
			&(struct call_builder){ .calls = builder->calls, .forms = CALLS_SITES },
			profile);
	return error;
}

bool profile_has_stacks(const struct profile *profile)
{
	return profile->is_sampled || (!profile->missing_shards &&
				       (profile->session || profile_has_stored_calls(profile)));
}

struct error *profile_expect_stacks(const struct profile *profile, const char *what)
{
	if (profile_has_stacks(profile))
		return NULL;
	if (profile->missing_shards)
		return error_hint(
			error_create("%s needs call stacks, which take every shard of a recording",
				     what),
			"export each shard --to profile, and merge them");
	return error_hint(
		error_create("%s needs call stacks, which this profile was stored without", what),
		"export it from its recordings again");
}

uint64_t profile_stack_faults(const struct profile *profile, enum stack_fault fault)
{
	const struct sampling *sampling = &profile->sampling;

	if (fault != STACK_SHORTENED)
		return profile->call_sums.faults[fault];
	return profile->call_sums.faults[fault] + profile->calls.tree.is_shortened +
	       sampling->cut_chains + sampling->broken_chains;
}

bool profile_has_exact_stacks(const struct profile *profile)
{
	for (enum stack_fault fault = 0; fault < STACK_FAULTS; fault++) {
		if (profile_stack_faults(profile, fault))
			return false;
	}
	return !profile->is_sampled ||
	       (profile->sampling.has_chains && !profile->sampling.lacks_user_chains &&
		!profile->sampling.follows_frame_pointers);
}

struct error *profile_find_calls(struct profile *profile, unsigned int forms,
				 const struct count_options *options)
{
	struct calls *calls = &profile->calls;
	struct call_builder builder = { .calls = calls, .forms = forms & ~calls->forms };
	struct error *error = NULL;

	if (!builder.forms)
		return NULL;
	if (!profile->is_sampled)
		TRY(profile_sum_calls(profile, builder.forms, options));
	calls->forms |= forms;
	hashmap_init(&builder.nodes, sizeof(struct node_key), sizeof(struct node_entry));
	array_reach(&calls->tree.nodes, CALL_TREE_ROOT);
	if (profile->shows_inlined)
		error = builder_take_inlined(&builder, profile);
	else if (profile->is_sampled)
		builder_take_contexts(&builder, profile);
	else
		builder_take_sums(&builder, profile);
	hashmap_deinit(&builder.nodes);
	if (builder.forms & CALLS_TREE)
		tree_finish(&calls->tree, profile);
	if (builder.forms & CALLS_GRAPH && profile->is_timed)
		graph_round_arcs(&calls->graph, &profile->functions);
	if (builder.forms & CALLS_SITES && profile->is_timed)
		graph_round_sites(&calls->graph);
	return error;
}
