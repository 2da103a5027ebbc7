#include "util/output/view/order.h"

const char *const view_names[VIEW_KINDS] = { "block",  "function", "caller", "dso",
					     "thread", "line",	   "edge",   "loop" };

static const struct view_type *const view_types[VIEW_KINDS] = {
	&block_view,  &function_view, &caller_view, &dso_view,
	&thread_view, &line_view,     &edge_view,   &loop_view,
};

bool view_needs_calls(const struct view_options *options)
{
	return options->kind == VIEW_CALLER || options->children;
}

struct error *view_check_options(const struct view_options *options)
{
	if (options->children && !view_types[options->kind]->has_children)
		return error_usage("--children goes with --by function or caller, not %s",
				   view_names[options->kind]);
	if (options->kind == VIEW_THREAD && (options->dsos || options->symbols))
		return error_usage("--dsos and --symbols do not go with --by thread");
	return NULL;
}

static struct error *view_check_source(const struct profile *profile,
				       const struct view_options *options)
{
	if (profile->is_sampled && view_types[options->kind]->needs_trace)
		return error_create("--by %s needs an instruction trace, not samples of %s",
				    view_names[options->kind], profile->source);
	if (profile->is_sampled && !profile->sampling.has_chains && view_needs_calls(options))
		return error_hint(
			error_create("the samples of %s have no call chains", profile->source),
			"record with -g");
	return NULL;
}

static bool view_uses(const struct view *view, const struct view_column *column)
{
	const struct profile *profile = view->profile;
	bool adds_periods =
		profile_periods_differ(profile) && profile->weight_kind != WEIGHT_PERIOD;
	unsigned int holding = (profile->is_sampled ? USE_SAMPLES : USE_TRACE) |
			       (view->options.children ? USE_CHILDREN : USE_SELF) |
			       (adds_periods ? USE_PERIODS : 0);

	return !(column->use & ~holding);
}

static struct cell view_cell(const struct report_table *table, size_t row, size_t column)
{
	const struct view *view = table->context;

	return view->columns[column]->get(view, &view->rows.items[row]);
}

static void view_choose_columns(struct view *view)
{
	struct report_table *table = &view->table;

	*table = (struct report_table){ .cell = view_cell, .context = view };
	for (const struct view_column *const *column = view->type->columns; *column; column++) {
		if (!view_uses(view, *column))
			continue;
		view->columns[table->column_count] = *column;
		table->columns[table->column_count++] = (*column)->column;
	}
}

static void view_drop_light_rows(struct view *view)
{
	double least = view->options.percent_limit * (double)view->whole;
	size_t kept = 0;

	array_for_each(row, &view->rows) {
		if (100 * (double)row_rank(view, row) >= least)
			view->rows.items[kept++] = *row;
	}
	view->rows.count = kept;
}

/* Keeps the rows that the limit lets through, in the order of @items. */
static void view_arrange(struct view *view, const struct sort_item *items)
{
	size_t count = min_u64(view->rows.count, view->options.row_limit ?: SIZE_MAX);
	AUTO_FREE struct row *unsorted = view->rows.items;
	uint64_t sum = 0;

	memset(&view->rows, 0, sizeof(view->rows));
	array_reserve(&view->rows, count);
	for (size_t i = 0; i < count; i++) {
		struct row row = unsorted[items[i].index];

		sum += row_weight(view, &row);
		row.cumulative = sum;
		view->heaviest = max_u64(view->heaviest, row_rank(view, &row));
		array_push(&view->rows, row);
	}
	view->table.row_count = count;
}

static struct error *view_fill(struct view *view)
{
	struct row_order order;

	view_choose_columns(view);
	TRY(row_order_parse(&order, view));
	view->type->add_rows(view);
	if (view->options.percent_limit > 0)
		view_drop_light_rows(view);

	AUTO_FREE struct sort_item *items = row_order_apply(&order, view);

	view_arrange(view, items);
	if (view->type->finish_rows)
		view->type->finish_rows(view);
	return NULL;
}

struct error *view_create(struct profile *profile, const struct view_options *options,
			  struct view **created)
{
	TRY(view_check_options(options));
	TRY(view_check_source(profile, options));

	struct view *view = xmalloc(sizeof(*view));

	*view = (struct view){ .profile = profile,
			       .options = *options,
			       .type = view_types[options->kind],
			       .whole = profile_weight(profile) };

	struct error *error = view_fill(view);

	if (error)
		view_destroy(view);
	else
		*created = view;
	return error;
}

void view_destroy(struct view *view)
{
	if (!view)
		return;
	array_for_each(memory, &view->memory)
		free(*memory);
	array_deinit(&view->memory);
	array_deinit(&view->rows);
	free(view);
}

const struct report_table *view_table(const struct view *view)
{
	return &view->table;
}
