/*
 * The call tree, top down. --symbols roots it at the outermost calls of those functions, joined
 * over their callers. --dsos keeps the chains of calls that end in those images, as the exports do.
 */
#include "util/output/view/rows.h"

#define NO_ROW UINT32_MAX

struct tree_key {
	const struct function *function;
	uint64_t parent; /* the index of an earlier node, or NO_ROW */
};

/* One or more nodes of the profile's tree that are shown as one. */
struct tree_node {
	struct tree_key key;
	struct cost self, total;
	uint64_t calls;
	uint32_t index, depth;
};

static uint32_t tree_add(struct hashmap *nodes, const struct view *view,
			 const struct call_node *call, uint32_t parent)
{
	struct tree_node *node =
		hashmap_insert(nodes, &(struct tree_key){ call->function, parent });
	const struct image *image = call->function->image;

	node->index = hashmap_index(nodes, node);
	if (parent != NO_ROW)
		node->depth = ((struct tree_node *)hashmap_entry(nodes, parent))->depth + 1;
	node->calls += call->calls;
	if (names_admit_image(view->options.dsos, image ? image->path : UNKNOWN_NAME))
		cost_add(&node->self, call->self);
	return node->index;
}

static void tree_gather(struct hashmap *nodes, const struct view *view)
{
	const struct call_tree *tree = &view->profile->calls.tree;
	const struct call_node *calls = tree->nodes.items;
	AUTO_FREE uint32_t *shown_as = xcalloc(tree->nodes.count, sizeof(*shown_as));

	shown_as[CALL_TREE_ROOT] = NO_ROW;
	for (uint32_t at = CALL_TREE_ROOT; (at = call_tree_next(calls, at)) != CALL_TREE_ROOT;) {
		uint32_t parent = shown_as[calls[at].parent];

		if (parent != NO_ROW || !view->options.symbols ||
		    symbol_filter_admits(&view->symbols, calls[at].function->symbol))
			shown_as[at] = tree_add(nodes, view, &calls[at], parent);
		else
			shown_as[at] = NO_ROW;
	}
}

/* A parent's row comes before its children's, and none of those is heavier. */
static void add_nodes(struct view *view)
{
	CLEANUP(hashmap_deinit) struct hashmap gathered;

	hashmap_init(&gathered, sizeof(struct tree_key), sizeof(struct tree_node));
	tree_gather(&gathered, view);

	struct tree_node *nodes = view_keep(view, xcalloc(gathered.count, sizeof(*nodes)));

	for (size_t i = gathered.count; i--;) {
		struct tree_node *node = hashmap_entry(&gathered, i);

		cost_add(&node->total, node->self);
		if (node->key.parent != NO_ROW)
			cost_add(&((struct tree_node *)hashmap_entry(&gathered, node->key.parent))
					  ->total,
				 node->total);
		nodes[i] = *node;
	}
	for (size_t i = 0; i < gathered.count; i++) {
		const struct row row = { .cost = nodes[i].self,
					 .inclusive = &nodes[i].total,
					 .image = nodes[i].key.function->image,
					 .function = nodes[i].key.function,
					 .item = &nodes[i] };

		if (row.inclusive->count || row_rank(view, &row))
			array_push(&view->rows, row);
	}
}

static const struct tree_node *row_node(const struct row *row)
{
	return row->item;
}

/* By the index of a node. The links are indices of rows plus one, or 0. */
struct tree_links {
	uint32_t row, first_child, next_sibling;
};

/* Depth first; the callees of a function keep the order that they are in. */
static void nest_rows(struct view *view)
{
	AUTO_FREE struct row *flat =
		xmemdup(view->rows.items, view->rows.count * sizeof(*view->rows.items));
	AUTO_FREE struct tree_links *links =
		xcalloc(view->profile->calls.tree.nodes.count, sizeof(*links));
	uint32_t at = 0;

	for (size_t i = view->rows.count; i--;) {
		const struct tree_node *node = row_node(&flat[i]);
		uint32_t *first =
			node->key.parent == NO_ROW ? &at : &links[node->key.parent].first_child;

		links[node->index].row = i + 1;
		links[node->index].next_sibling = *first;
		*first = i + 1;
	}
	for (struct row *row = view->rows.items; at; row++) {
		const struct tree_node *node = row_node(&flat[at - 1]);

		*row = flat[at - 1];
		at = links[node->index].first_child ?: links[node->index].next_sibling;
		while (!at && node->key.parent != NO_ROW) {
			node = row_node(&flat[links[node->key.parent].row - 1]);
			at = links[node->index].next_sibling;
		}
	}
}

static struct cell get_depth(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row_node(row)->depth);
}

static struct cell get_node_calls(UNUSED const struct view *view, const struct row *row)
{
	return cell_calls(row, row_node(row)->calls);
}

static struct cell get_nested_function(UNUSED const struct view *view, const struct row *row)
{
	struct cell cell = cell_function(row->function);

	cell.number = row_node(row)->depth;
	return cell;
}

static struct cell get_node_image(const struct view *view, const struct row *row)
{
	return image_column.get(view, row);
}

static const struct view_column depth_key = { { "depth", NULL, COLUMN_NUMBER, 0 },
					      get_depth,
					      USE_ALWAYS };
static const struct view_column node_calls_column = { { "calls", "Calls", COLUMN_COUNT, 0 },
						      get_node_calls,
						      USE_TRACE };
static const struct view_column node_image_column = { { NULL, "Image", COLUMN_PATH, 2 },
						      get_node_image,
						      USE_ALWAYS };
static const struct view_column nested_function_column = { { NULL, "Function", COLUMN_NESTED, 0 },
							   get_nested_function,
							   USE_ALWAYS };

const struct view_type tree_view = {
	.add_rows = add_nodes,
	.columns = COLUMNS(&depth_key, &children_share_column, &share_column, &symbol_key, &dso_key,
			   &start_key, &children_column, WEIGHT_COLUMNS, &node_calls_column,
			   &unknown_calls_key, &inlined_column, &node_image_column,
			   &nested_function_column, PERIOD_KEYS, &inlined_key),
	.finish_rows = nest_rows,
	.has_children = true,
};
