/* By function, by image, and by pair of caller and callee. */
#include "util/output/view/rows.h"
#include "util/profile/profile.h"

struct name_key {
	const struct image *image;
	uint64_t hash;
};

struct name_use {
	struct name_key key;
	const struct function *first;
	bool is_shared;
};

static struct name_use *names_find(struct hashmap *names, const struct function *function)
{
	const char *name = cell_function(function).text;

	return hashmap_insert(names, &(struct name_key){ function->image, hash_string(name) });
}

/* For ->finish_rows. Overloads and other functions of one name then show their addresses. */
static void mark_namesakes(struct view *view)
{
	CLEANUP(hashmap_deinit) struct hashmap names;

	hashmap_init(&names, sizeof(struct name_key), sizeof(struct name_use));
	array_for_each(row, &view->rows) {
		struct name_use *use = names_find(&names, row->function);

		use->first = use->first ?: row->function;
		use->is_shared |= use->first != row->function;
	}
	array_for_each(row, &view->rows)
		row->has_namesake = names_find(&names, row->function)->is_shared;
}

static struct cell get_start(UNUSED const struct view *view, const struct row *row)
{
	return cell_function_address(row->function);
}

static struct cell get_start_of_namesake(const struct view *view, const struct row *row)
{
	return row->has_namesake ? get_start(view, row) : (struct cell){ 0 };
}

static struct cell get_unknown(UNUSED const struct view *view, UNUSED const struct row *row)
{
	return (struct cell){ 0 };
}

static struct cell get_inlined(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row->function->is_inlined);
}

const struct view_column inlined_key = { { "inlined", NULL, COLUMN_FLAG, 0 },
					 get_inlined,
					 USE_INLINED };
const struct view_column inlined_column = { { NULL, "Inlined", COLUMN_FLAG, 2 },
					    get_inlined,
					    USE_INLINED };
const struct view_column start_key = { { "address", NULL, COLUMN_ADDRESS, 0 },
				       get_start,
				       USE_ALWAYS };
static const struct view_column namesake_column = { { NULL, "Address", COLUMN_ADDRESS, 1 },
						    get_start_of_namesake,
						    USE_ALWAYS };
const struct view_column unknown_calls_key = { { "calls", NULL, COLUMN_COUNT, 0 },
					       get_unknown,
					       USE_SAMPLES };

/* Code that ran has a row, even if no stamp gave it any time. */
static bool row_has_cost(const struct view *view, const struct row *row)
{
	return row_rank(view, row) ||
	       (weight_is_timed(view->profile->weight_kind) &&
		(view->options.children ? row->inclusive : &row->cost)->count);
}

/* By function, and by image. */
struct function_sums {
	const struct function *function;
	struct cost cost, inclusive;
	uint64_t calls;
};

/* A function is called whenever its first instruction runs, unless it jumped there itself. */
static void discount_own_jumps(struct function_sums *sums, const uint32_t *ranks,
			       struct profile *profile)
{
	array_for_each(edge, &profile->edges) {
		if (!edge->to || branch_is_call(edge->from->kind))
			continue;

		const struct function *from =
			function_at_offset(&profile->functions, edge->from->image,
					   block_last_offset(profile, edge->from));
		struct function_sums *own = &sums[ranks[from->index]];

		if (from->symbol && edge->to->image->base == from->image &&
		    edge->to_offset == from->symbol->start)
			own->calls -= min_u64(own->calls, edge->count);
	}
}

/* One for each function of the profile, in their order. It lasts as long as the view. */
static struct function_sums *sum_functions(struct view *view, bool with_calls)
{
	struct profile *profile = view->profile;
	struct block_parts parts, shown = { 0 };

	block_parts_init(&parts, profile, &profile->functions);
	if (profile->shows_inlined)
		block_parts_init_shown(&shown, profile, &profile->functions);

	size_t count = function_table_count(&profile->functions);
	AUTO_FREE uint32_t *ranks = function_table_ranks(&profile->functions);
	struct function_sums *sums = view_keep(view, xcalloc(count, sizeof(*sums)));

	for (size_t i = 0; i < count; i++)
		sums[ranks[i]].function = function_table_at(&profile->functions, i);
	array_for_each(part, &(profile->shows_inlined ? &shown : &parts)->list)
		cost_add(&sums[ranks[part->function->index]].cost, part->cost);
	array_for_each(part, &parts.list) {
		const struct function *function = part->function;

		if (function->symbol && part->offset == function->symbol->start &&
		    !function->is_part)
			sums[ranks[function->index]].calls += profile->weights.items[part->first];
	}
	block_parts_deinit(&shown);
	block_parts_deinit(&parts);
	if (with_calls && !profile->is_sampled) {
		profile_find_edges(profile);
		discount_own_jumps(sums, ranks, profile);
	}
	return sums;
}

static struct row function_row(const struct function_sums *sums)
{
	return (struct row){ .cost = sums->cost,
			     .inclusive = &sums->inclusive,
			     .image = sums->function->image,
			     .function = sums->function,
			     .item = sums };
}

/* Stacks change only at branches, so they miss code that a function runs into. */
static void cost_cover(struct cost *inclusive, struct cost self)
{
	inclusive->count = max_u64(inclusive->count, self.count);
	for (size_t i = 0; i < ELAPSED_PARTS; i++)
		inclusive->elapsed.parts[i] =
			max_u64(inclusive->elapsed.parts[i], self.elapsed.parts[i]);
}

static void add_functions(struct view *view)
{
	struct function_sums *sums = sum_functions(view, true);
	const struct call_graph *graph = &view->profile->calls.graph;

	for (size_t i = 0; i < function_table_count(&view->profile->functions); i++) {
		struct row row = function_row(&sums[i]);

		if (row.function->index < graph->totals.count)
			sums[i].inclusive = graph->totals.items[row.function->index];
		cost_cover(&sums[i].inclusive, row.cost);
		/* All of a function's code may be that of inlined ones. */
		if (row_has_cost(view, &row) || (sums[i].calls && !view->profile->is_sampled))
			view_add(view, row);
	}
}

static struct cell get_function_calls(UNUSED const struct view *view, const struct row *row)
{
	return cell_calls(row, ((const struct function_sums *)row->item)->calls);
}

static const struct view_column function_calls_column = { { "calls", "Calls", COLUMN_COUNT, 0 },
							  get_function_calls,
							  USE_TRACE };
const struct view_type function_view = {
	.add_rows = add_functions,
	.columns = COLUMNS(&children_share_column, &share_column, &cumulative_column, &bar_column,
			   &symbol_key, &dso_key, &start_key, &children_column, WEIGHT_COLUMNS,
			   &function_calls_column, &unknown_calls_key, &inlined_column,
			   &function_column, &image_column, &namesake_column, PERIOD_KEYS,
			   &inlined_key),
	.finish_rows = mark_namesakes,
	.has_children = true,
};

static void add_images(struct view *view)
{
	const struct function_sums *sums = sum_functions(view, false);

	for (size_t i = 0; i < function_table_count(&view->profile->functions); i++) {
		struct row row = function_row(&sums[i]);

		if (!row_has_cost(view, &row) || !view_admits(view, &row))
			continue;
		if (view->rows.count && array_last(&view->rows)->image == row.image)
			cost_add(&array_last(&view->rows)->cost, row.cost);
		else
			array_push(&view->rows, row);
	}
}

const struct view_type dso_view = {
	.add_rows = add_images,
	.columns = COLUMNS(&share_column, &cumulative_column, &bar_column, &dso_key, WEIGHT_COLUMNS,
			   &image_column, PERIOD_KEYS),
};

/* By pair of caller and callee. */

static void add_arcs(struct view *view)
{
	const struct hashmap *arcs = &view->profile->calls.graph.arcs;
	AUTO_FREE struct sort_item *order =
		call_graph_order_arcs(&view->profile->calls.graph, &view->profile->functions);

	for (size_t i = 0; i < arcs->count; i++) {
		const struct call_arc *arc = hashmap_entry(arcs, order[i].index);
		struct row row = { .cost = arc->self,
				   .inclusive = &arc->total,
				   .image = arc->key.callee->image,
				   .function = arc->key.callee,
				   .item = arc };

		if (row_has_cost(view, &row) || (view->profile->shows_inlined && arc->calls))
			view_add(view, row);
	}
}

static const struct call_arc *row_arc(const struct row *row)
{
	return row->item;
}

static struct cell get_arc_calls(UNUSED const struct view *view, const struct row *row)
{
	return cell_calls(row, row_arc(row)->calls);
}

static struct cell get_caller(UNUSED const struct view *view, const struct row *row)
{
	return cell_text(function_name(row_arc(row)->key.caller));
}

static struct cell get_caller_dso(UNUSED const struct view *view, const struct row *row)
{
	return cell_text(function_dso(row_arc(row)->key.caller));
}

static struct cell get_caller_address(UNUSED const struct view *view, const struct row *row)
{
	return cell_function_address(row_arc(row)->key.caller);
}

/* For want of a name, the image tells callers apart. */
static struct cell get_caller_name(const struct view *view, const struct row *row)
{
	struct cell image = get_caller_dso(view, row);

	if (image.is_known && !row_arc(row)->key.caller->symbol)
		return cell_text(short_path(image.text));
	return cell_function(row_arc(row)->key.caller);
}

static const struct view_column arc_calls_column = { { "calls", "Calls", COLUMN_COUNT, 0 },
						     get_arc_calls,
						     USE_TRACE };
static const struct view_column caller_key = { { "caller", NULL, COLUMN_TEXT, 0 },
					       get_caller,
					       USE_ALWAYS };
static const struct view_column caller_dso_key = { { "caller_dso", NULL, COLUMN_PATH, 0 },
						   get_caller_dso,
						   USE_ALWAYS };
static const struct view_column caller_address_key = {
	{ "caller_address", NULL, COLUMN_ADDRESS, 0 }, get_caller_address, USE_ALWAYS
};
static const struct view_column caller_column = { { NULL, "Caller", COLUMN_TEXT, 0 },
						  get_caller_name,
						  USE_ALWAYS };

const struct view_type caller_view = {
	.add_rows = add_arcs,
	.columns = COLUMNS(&children_share_column, &share_column, &cumulative_column, &bar_column,
			   &symbol_key, &dso_key, &caller_key, &caller_dso_key, &children_column,
			   WEIGHT_COLUMNS, &arc_calls_column, &unknown_calls_key, &inlined_column,
			   &caller_column, &function_column, &image_column, &start_key,
			   &namesake_column, PERIOD_KEYS, &caller_address_key, &inlined_key),
	.finish_rows = mark_namesakes,
	.has_children = true,
};
