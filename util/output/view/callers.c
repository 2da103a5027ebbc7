/* By pair of caller and callee. */
#include "util/output/view/function_rows.h"

/* The arcs of @graph in order: by callee, then by caller. It must be freed. */
static struct sort_item *order_arcs(const struct call_graph *graph, const uint32_t *ranks)
{
	struct sort_item *order = xcalloc(graph->arcs.count, sizeof(*order));

	for (size_t i = 0; i < graph->arcs.count; i++) {
		const struct call_arc *arc = &graph->arcs.items[i];
		uint64_t caller = arc->caller ? ranks[arc->caller->index] + 1 : 0;

		order[i] =
			(struct sort_item){ (uint64_t)ranks[arc->callee->index] << 32 | caller, i };
	}
	sort_items(order, graph->arcs.count);
	return order;
}

static struct row arc_row(const struct call_arc *arc)
{
	return (struct row){ .weight = arc->self,
			     .inclusive.weight = arc->total,
			     .image = arc->callee->image,
			     .function = arc->callee,
			     .item = arc };
}

static void add_arcs(struct view *view)
{
	const struct call_graph *calls = view->source.calls;
	CLEANUP(call_graph_deinit) struct call_graph periods = view_period_graph(view);
	AUTO_FREE uint32_t *ranks = function_table_ranks(view->source.functions);
	AUTO_FREE struct sort_item *order = order_arcs(calls, ranks);
	AUTO_FREE struct sort_item *period_order = order_arcs(&periods, ranks);

	for (size_t i = 0, next = 0; i < calls->arcs.count; i++) {
		struct row row = arc_row(&calls->arcs.items[order[i].index]);

		if (next < periods.arcs.count && period_order[next].key == order[i].key) {
			const struct call_arc *arc =
				&periods.arcs.items[period_order[next++].index];

			row.period = arc->self;
			row.inclusive.period = arc->total;
		}
		if (row_rank(view, &row))
			view_add(view, row);
	}
}

static const struct call_arc *row_arc(const struct row *row)
{
	return row->item;
}

static struct cell get_arc_calls(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row_arc(row)->calls);
}

static struct cell get_caller(UNUSED const struct view *view, const struct row *row)
{
	const struct function *caller = row_arc(row)->caller;

	return cell_text(caller && caller->symbol ? symbol_name(caller->symbol) : NULL);
}

static struct cell get_caller_dso(UNUSED const struct view *view, const struct row *row)
{
	const struct function *caller = row_arc(row)->caller;

	return cell_text(caller && caller->image ? caller->image->path : NULL);
}

/* For want of a name, the image tells callers apart. */
static struct cell get_caller_name(const struct view *view, const struct row *row)
{
	struct cell image = get_caller_dso(view, row);

	if (image.is_known && !row_arc(row)->caller->symbol)
		return cell_text(short_path(image.text));
	return cell_function(row_arc(row)->caller);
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
static const struct view_column caller_column = { { NULL, "Caller", COLUMN_TEXT, 0 },
						  get_caller_name,
						  USE_ALWAYS };

const struct view_type caller_view = {
	.add_rows = add_arcs,
	.columns =
		COLUMNS(&children_share_column, &share_column, &cumulative_column, &bar_column,
			&symbol_key, &dso_key, &caller_key, &caller_dso_key, &children_column,
			WEIGHT_COLUMNS, &arc_calls_column, &unknown_calls_key, &caller_column,
			&function_column, &image_column, &start_key, &namesake_column, PERIOD_KEYS),
	.finish_rows = mark_namesakes,
	.has_children = true,
};
