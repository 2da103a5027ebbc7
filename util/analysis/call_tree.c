#include "util/analysis/call_tree.h"

#define UNPLACED UINT32_MAX

struct twig_key {
	const struct function *function; /* NULL for a root */
	uint64_t parent;		 /* for a root, a number of its own */
};

struct twig {
	struct twig_key key;
	uint64_t self, calls;
};

/* A former root, and the node of the caller that it turned out to be. */
struct graft {
	uint32_t root, caller;
};

/*
 * The tree of one thread since its stack last started from nothing. It is kept apart, because a
 * return from the outermost frame shows that all of it belongs under one more caller.
 */
struct sapling {
	struct table twigs;
	ARRAY(struct graft) grafts;
	uint32_t root;
};

struct node_entry {
	struct twig_key key;
	uint32_t node;
};

struct tree_builder {
	struct call_tree *tree;
	struct table nodes;
	ARRAY(struct sapling) saplings; /* a stack's cookie is its index plus one */
	size_t twig_count;		/* in all of them */
};

static void builder_init(struct tree_builder *builder, struct call_tree *tree)
{
	*builder = (struct tree_builder){ .tree = tree };
	table_init(&builder->nodes, sizeof(struct twig_key), sizeof(struct node_entry));
	array_push(&tree->nodes, (struct call_node){ 0 });
}

/* Finds or makes the node of @function under @parent, or where the bounds put it instead. */
static uint32_t builder_child(struct tree_builder *builder, uint32_t parent,
			      const struct function *function)
{
	struct call_tree *tree = builder->tree;
	struct twig_key key = { function, parent };

	if (tree->nodes.items[parent].depth == CALL_TREE_MAX_DEPTH)
		key.parent = tree->nodes.items[parent].parent;
	if (tree->nodes.count >= CALL_TREE_MAX_NODES && !table_find(&builder->nodes, &key))
		key.parent = CALL_TREE_ROOT;
	tree->is_shortened |= key.parent != parent;

	struct node_entry *entry = table_insert(&builder->nodes, &key);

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

static void builder_finish(struct tree_builder *builder, const struct function_table *functions)
{
	struct call_node *nodes = builder->tree->nodes.items;

	table_deinit(&builder->nodes);
	array_deinit(&builder->saplings);
	for (size_t i = builder->tree->nodes.count - 1; i != CALL_TREE_ROOT; i--) {
		nodes[i].total += nodes[i].self;
		nodes[nodes[i].parent].total += nodes[i].total;
	}
	tree_link_children(builder->tree, functions);
}

static inline struct twig *sapling_twig(const struct sapling *sapling, size_t index)
{
	return (struct twig *)sapling->twigs.entries + index;
}

/* The node of each twig, for the caller to free. */
static uint32_t *builder_place_twigs(struct tree_builder *builder, const struct sapling *sapling)
{
	uint32_t *places = xreallocarray(NULL, sapling->twigs.count, sizeof(*places));
	uint32_t place = CALL_TREE_ROOT;

	for (size_t i = 0; i < sapling->twigs.count; i++)
		places[i] = i == sapling->root ? CALL_TREE_ROOT : UNPLACED;
	for (size_t i = sapling->grafts.count; i--;) {
		const struct graft *graft = &sapling->grafts.items[i];

		place = builder_child(builder, place,
				      sapling_twig(sapling, graft->caller)->key.function);
		places[graft->root] = places[graft->caller] = place;
	}
	for (size_t i = 0; i < sapling->twigs.count; i++) {
		const struct twig_key *key = &sapling_twig(sapling, i)->key;

		if (places[i] == UNPLACED)
			places[i] = builder_child(builder, places[key->parent], key->function);
	}
	return places;
}

/* Adds the sapling to the tree, and leaves it empty. */
static void builder_plant(struct tree_builder *builder, struct sapling *sapling)
{
	AUTO_FREE uint32_t *places = builder_place_twigs(builder, sapling);

	for (size_t i = 0; i < sapling->twigs.count; i++) {
		builder->tree->nodes.items[places[i]].self += sapling_twig(sapling, i)->self;
		builder->tree->nodes.items[places[i]].calls += sapling_twig(sapling, i)->calls;
	}
	builder->twig_count -= sapling->twigs.count;
	table_deinit(&sapling->twigs);
	array_deinit(&sapling->grafts);
}

static struct sapling *builder_sapling(struct tree_builder *builder, struct call_stack *stack)
{
	if (unlikely(!stack->cookie)) {
		array_push(&builder->saplings, (struct sapling){ 0 });
		table_init(&array_last(&builder->saplings)->twigs, sizeof(struct twig_key),
			   sizeof(struct twig));
		stack->cookie = builder->saplings.count;
	}
	return &builder->saplings.items[stack->cookie - 1];
}

static inline uint32_t builder_twig(struct tree_builder *builder, struct sapling *sapling,
				    struct twig_key key)
{
	size_t count = sapling->twigs.count;
	struct twig *twig = table_insert(&sapling->twigs, &key);

	builder->twig_count += sapling->twigs.count - count;
	return twig - sapling_twig(sapling, 0);
}

static uint32_t builder_enter_outermost(struct tree_builder *builder, struct sapling *sapling,
					const struct frame *frame)
{
	struct graft graft = { .root = sapling->root };

	if (frame->origin != FRAME_INFERRED)
		builder_plant(builder, sapling);
	sapling->root =
		builder_twig(builder, sapling, (struct twig_key){ NULL, sapling->twigs.count });
	graft.caller =
		builder_twig(builder, sapling, (struct twig_key){ frame->function, sapling->root });
	if (frame->origin == FRAME_INFERRED)
		array_push(&sapling->grafts, graft);
	return graft.caller;
}

static bool sapling_has_twig_at(const struct sapling *sapling, uint64_t index,
				const struct frame *frame)
{
	return index < sapling->twigs.count &&
	       sapling_twig(sapling, index)->key.function == frame->function &&
	       sapling_twig(sapling, index)->key.parent == frame[-1].cookie;
}

static void builder_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct tree_builder *builder = context;
	struct sapling *sapling = builder_sapling(builder, stack);

	if (unlikely(stack->frames.count == 1)) {
		frame->cookie = builder_enter_outermost(builder, sapling, frame);
	} else if (!sapling_has_twig_at(sapling, frame->cookie, frame)) {
		struct twig_key key = { frame->function, frame[-1].cookie };

		if (builder->twig_count >= CALL_TREE_MAX_NODES &&
		    !table_find(&sapling->twigs, &key)) {
			key.parent = sapling->root;
			builder->tree->is_shortened = true;
		}
		frame->cookie = builder_twig(builder, sapling, key);
	}
	sapling_twig(sapling, frame->cookie)->calls += frame->at_entry;
}

static void builder_leave(void *context, struct call_stack *stack, struct frame *frame,
			  UNUSED bool is_cut)
{
	sapling_twig(builder_sapling(context, stack), frame->cookie)->self += frame->self;
}

struct error *call_tree_from_trace(struct call_tree *tree, struct session *session,
				   struct function_table *functions,
				   const struct progress_listener *listener)
{
	struct tree_builder builder;
	const struct call_walk walk = {
		.functions = functions,
		.observer = { builder_enter, builder_leave, &builder },
		.coarse_time = true,
		.listener = listener,
	};

	builder_init(&builder, tree);

	struct error *error = call_walk(session, &walk);

	array_for_each(sapling, &builder.saplings)
		builder_plant(&builder, sapling);
	builder_finish(&builder, functions);
	return error;
}

void call_tree_from_samples(struct call_tree *tree, const struct samples *samples,
			    struct image_set *images, struct function_table *functions)
{
	AUTO_FREE const struct function **of_site = samples_functions(samples, images, functions);
	AUTO_FREE uint32_t *places = xcalloc(samples->sites.count, sizeof(*places));
	struct tree_builder builder;

	builder_init(&builder, tree);
	for (size_t i = 0; i < samples->sites.count; i++) {
		const struct sample_site *site = samples_site(samples, i);
		uint32_t caller = site->key.caller;

		places[i] = builder_child(
			&builder, caller == SITE_NO_CALLER ? CALL_TREE_ROOT : places[caller],
			of_site[i]);
		tree->nodes.items[places[i]].self += site->samples;
	}
	builder_finish(&builder, functions);
}

void call_tree_deinit(struct call_tree *tree)
{
	array_deinit(&tree->nodes);
}
