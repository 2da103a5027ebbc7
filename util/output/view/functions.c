/* By function, and by image. */
#include "util/analysis/spots.h"
#include "util/output/view/function_rows.h"

struct function_sums {
	const struct function *function;
	uint64_t weight, period, calls;
};

/* Code without a name has no known entry, so its calls are those that the trace shows. */
static void count_unnamed_calls(struct function_sums *sums, const uint32_t *ranks,
				const struct view_source *source)
{
	array_for_each(edge, &source->profile->edges) {
		if (!edge->to || !branch_is_call(edge->from->kind))
			continue;

		const struct function *callee =
			function_at_offset(source->functions, edge->to->image, edge->to->offset);

		if (!callee->symbol)
			sums[ranks[callee->index]].calls += edge->count;
	}
}

/* A function is called whenever its first instruction runs, unless it jumped there itself. */
static void discount_own_jumps(struct function_sums *sums, const uint32_t *ranks,
			       const struct view_source *source)
{
	array_for_each(edge, &source->profile->edges) {
		if (!edge->to || branch_is_call(edge->from->kind))
			continue;

		const struct function *from =
			function_at_offset(source->functions, edge->from->image,
					   block_last_offset(source->profile, edge->from));
		struct function_sums *own = &sums[ranks[from->index]];

		if (from->symbol && edge->to->image->base == from->image &&
		    edge->to_offset == from->symbol->start)
			own->calls -= min_u64(own->calls, edge->count);
	}
}

/* One for each function of the source, in their order. It lasts as long as the view. */
static const struct function_sums *sum_functions(struct view *view, bool with_calls)
{
	const struct view_source *source = &view->source;
	struct spots spots;

	spots_init(&spots, source->summary, source->profile, source->functions);

	size_t count = function_table_count(source->functions);
	AUTO_FREE uint32_t *ranks = function_table_ranks(source->functions);
	struct function_sums *sums = view_keep(view, xcalloc(count, sizeof(*sums)));

	for (size_t i = 0; i < count; i++)
		sums[ranks[i]].function = function_table_at(source->functions, i);
	array_for_each(spot, &spots.list) {
		const struct function *function = spot->function;

		sums[ranks[function->index]].weight += spot->weight;
		sums[ranks[function->index]].period += spot->period;
		if (spot->length && function->symbol && spot->offset == function->symbol->start &&
		    !function->is_part)
			sums[ranks[function->index]].calls +=
				source->profile->weights.items[spot->first];
	}
	spots_deinit(&spots);
	if (with_calls && !source->summary->samples) {
		profile_find_edges(source->profile);
		count_unnamed_calls(sums, ranks, source);
		discount_own_jumps(sums, ranks, source);
	}
	return sums;
}

static struct row function_row(const struct function_sums *sums)
{
	return (struct row){ .weight = sums->weight,
			     .period = sums->period,
			     .image = sums->function->image,
			     .function = sums->function,
			     .item = sums };
}

static uint64_t graph_total(const struct call_graph *graph, const struct function *function)
{
	return function->index < graph->totals.count ? graph->totals.items[function->index] : 0;
}

static void add_functions(struct view *view)
{
	const struct function_sums *sums = sum_functions(view, true);
	CLEANUP(call_graph_deinit) struct call_graph periods = view_period_graph(view);

	for (size_t i = 0; i < function_table_count(view->source.functions); i++) {
		struct row row = function_row(&sums[i]);

		/* Stacks change only at branches, so they miss code that a function runs into. */
		row.inclusive.weight =
			max_u64(row.weight, graph_total(view->source.calls, row.function));
		row.inclusive.period = graph_total(&periods, row.function);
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

	for (size_t i = 0; i < function_table_count(view->source.functions); i++) {
		struct row row = function_row(&sums[i]);

		if (!row.weight || !view_admits(view, &row))
			continue;
		if (view->rows.count && array_last(&view->rows)->image == row.image) {
			array_last(&view->rows)->weight += row.weight;
			array_last(&view->rows)->period += row.period;
		} else {
			array_push(&view->rows, row);
		}
	}
}

const struct view_type dso_view = {
	.add_rows = add_images,
	.columns = COLUMNS(&share_column, &cumulative_column, &bar_column, &dso_key, WEIGHT_COLUMNS,
			   &image_column, PERIOD_KEYS),
};
