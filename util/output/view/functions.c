/* By function, and by image. */
#include "util/output/view/function_rows.h"
#include "util/profile/profile.h"

struct function_sums {
	const struct function *function;
	struct cost cost;
	uint64_t calls;
};

/* Code without a name has no known entry, so its calls are those that the trace shows. */
static void count_unnamed_calls(struct function_sums *sums, const uint32_t *ranks,
				struct profile *profile)
{
	array_for_each(edge, &profile->edges) {
		if (!edge->to || !branch_is_call(edge->from->kind))
			continue;

		const struct function *callee =
			function_at_offset(&profile->functions, edge->to->image, edge->to->offset);

		if (!callee->symbol)
			sums[ranks[callee->index]].calls += edge->count;
	}
}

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
static const struct function_sums *sum_functions(struct view *view, bool with_calls)
{
	struct profile *profile = view->profile;
	struct block_parts parts;

	block_parts_init(&parts, profile, &profile->functions);

	size_t count = function_table_count(&profile->functions);
	AUTO_FREE uint32_t *ranks = function_table_ranks(&profile->functions);
	struct function_sums *sums = view_keep(view, xcalloc(count, sizeof(*sums)));

	for (size_t i = 0; i < count; i++)
		sums[ranks[i]].function = function_table_at(&profile->functions, i);
	array_for_each(part, &parts.list) {
		const struct function *function = part->function;

		cost_add(&sums[ranks[function->index]].cost, part->cost);
		if (function->symbol && part->offset == function->symbol->start &&
		    !function->is_part)
			sums[ranks[function->index]].calls += profile->weights.items[part->first];
	}
	block_parts_deinit(&parts);
	if (with_calls && !profile->is_sampled) {
		profile_find_edges(profile);
		count_unnamed_calls(sums, ranks, profile);
		discount_own_jumps(sums, ranks, profile);
	}
	return sums;
}

static struct row function_row(const struct function_sums *sums)
{
	return (struct row){ .cost = sums->cost,
			     .image = sums->function->image,
			     .function = sums->function,
			     .item = sums };
}

static void add_functions(struct view *view)
{
	const struct function_sums *sums = sum_functions(view, true);
	const struct call_graph *graph = &view->profile->calls.graph;

	for (size_t i = 0; i < function_table_count(&view->profile->functions); i++) {
		struct row row = function_row(&sums[i]);

		if (row.function->index < graph->totals.count)
			row.inclusive = graph->totals.items[row.function->index];
		/* Stacks change only at branches, so they miss code that a function runs into. */
		row.inclusive.count = max_u64(row.inclusive.count, row.cost.count);
		if (row_rank(view, &row))
			view_add(view, row);
	}
}

static struct cell get_function_calls(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(((const struct function_sums *)row->item)->calls);
}

static const struct view_column function_calls_column = { { "calls", "Calls", COLUMN_COUNT, 0 },
							  get_function_calls,
							  USE_TRACE };
const struct view_type function_view = {
	.add_rows = add_functions,
	.columns = COLUMNS(&children_share_column, &share_column, &cumulative_column, &bar_column,
			   &symbol_key, &dso_key, &start_key, &children_column, WEIGHT_COLUMNS,
			   &function_calls_column, &unknown_calls_key, &function_column,
			   &image_column, &namesake_column, PERIOD_KEYS),
	.finish_rows = mark_namesakes,
	.has_children = true,
};

static void add_images(struct view *view)
{
	const struct function_sums *sums = sum_functions(view, false);

	for (size_t i = 0; i < function_table_count(&view->profile->functions); i++) {
		struct row row = function_row(&sums[i]);

		if (!row_weight(view, &row) || !view_admits(view, &row))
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
