/* By pair of caller and callee. */
#include "util/output/view/function_rows.h"

static void add_arcs(struct view *view)
{
	const struct table *arcs = &view->profile->calls.graph.arcs;
	AUTO_FREE uint32_t *ranks = function_table_ranks(&view->profile->functions);
	AUTO_FREE struct sort_item *order = xcalloc(arcs->count, sizeof(*order));

	/* By callee, then by caller. */
	for (size_t i = 0; i < arcs->count; i++) {
		const struct call_arc_key *key = table_entry(arcs, i);
		uint64_t caller = key->caller ? ranks[key->caller->index] + 1 : 0;

		order[i] =
			(struct sort_item){ (uint64_t)ranks[key->callee->index] << 32 | caller, i };
	}
	sort_items(order, arcs->count);
	for (size_t i = 0; i < arcs->count; i++) {
		const struct call_arc *arc = table_entry(arcs, order[i].index);
		struct row row = { .cost = arc->self,
				   .inclusive = arc->total,
				   .image = arc->key.callee->image,
				   .function = arc->key.callee,
				   .item = arc };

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
	return cell_text(function_name(row_arc(row)->key.caller));
}

static struct cell get_caller_dso(UNUSED const struct view *view, const struct row *row)
{
	return cell_text(function_dso(row_arc(row)->key.caller));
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
