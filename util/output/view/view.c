#include "util/output/view/view.h"

#include "util/output/view/rows.h"

/* The order of a view's rows: by the keys of --sort, then the heaviest first, then by identity. */
struct row_order {
	struct {
		const struct view_column *column;
		bool descends;
	} keys[REPORT_TABLE_MAX_COLUMNS];
	size_t count;
};

#define UNIT_SUFFIX "_ns"

/* The cells of one key, by the rows' places in the order so far. */
struct key_cells {
	const struct cell *cells;
	enum column_type type;
	bool descends;
};

static bool key_has_name(const char *key, const char *name)
{
	size_t length = strlen(name);

	if (!strcmp(name, "sym"))
		return !strcmp(key, "symbol");
	return !strncmp(key, name, length) && (!key[length] || !strcmp(key + length, UNIT_SUFFIX));
}

static bool column_can_sort(const struct view_column *column)
{
	return column->column.key && column->column.type != COLUMN_FRAMES &&
	       column != &cumulative_column;
}

static const struct view_column *view_find_column(const struct view *view, const char *name)
{
	for (size_t i = 0; i < view->table.column_count; i++) {
		if (column_can_sort(view->columns[i]) &&
		    key_has_name(view->columns[i]->column.key, name))
			return view->columns[i];
	}
	return NULL;
}

static struct error *no_such_key(const struct view *view, const char *name)
{
	CLEANUP(buffer_deinit) struct buffer keys = { 0 };

	for (size_t i = 0; i < view->table.column_count; i++) {
		if (column_can_sort(view->columns[i]))
			buffer_printf(&keys, "%s%s", keys.size ? ", " : "",
				      view->columns[i]->column.key);
	}
	return error_hint(error_usage("--sort: --by %s has no key '%s'",
				      view_names[view->options.kind], name),
			  "it has %s", buffer_string(&keys));
}

/* Amounts start with the largest; names and numbers that only name something, with the least. */
static bool type_descends(enum column_type type)
{
	return type == COLUMN_COUNT || column_is_real(type);
}

static struct error *row_order_add(struct row_order *order, const struct view *view, char *text)
{
	const char *name = strsep(&text, ":");
	const struct view_column *column = view_find_column(view, name);

	if (!column)
		return no_such_key(view, name);
	if (text && strcmp(text, "asc") != 0 && strcmp(text, "desc") != 0)
		return error_usage("--sort: '%s' is neither asc nor desc", text);
	if (order->count == ARRAY_SIZE(order->keys))
		return error_usage("--sort has too many keys");
	order->keys[order->count].column = column;
	order->keys[order->count++].descends =
		text ? !strcmp(text, "desc") : type_descends(column->column.type);
	return NULL;
}

/* @view has its columns. */
static struct error *row_order_parse(struct row_order *order, const struct view *view)
{
	AUTO_FREE char *list = view->options.sort ? xstrdup(view->options.sort) : NULL;

	order->count = 0;
	for (char *rest = list; rest;)
		TRY(row_order_add(order, view, strsep(&rest, ",")));
	return NULL;
}

static int cell_compare(const struct cell *a, const struct cell *b, enum column_type type)
{
	if (column_is_text(type))
		return strcmp(a->text, b->text);
	if (column_is_real(type))
		return (a->real > b->real) - (a->real < b->real);
	return compare_u64(a->number, b->number);
}

/* What is unknown comes last in either direction. Ties keep their order. */
static int item_compare(const void *left, const void *right, void *context)
{
	const struct key_cells *key = context;
	uint64_t left_place = ((const struct sort_item *)left)->key;
	uint64_t right_place = ((const struct sort_item *)right)->key;
	const struct cell *a = &key->cells[left_place];
	const struct cell *b = &key->cells[right_place];
	int order = b->is_known - a->is_known;

	if (a->is_known && b->is_known)
		order = key->descends ? cell_compare(b, a, key->type) :
					cell_compare(a, b, key->type);
	return order ?: compare_u64(left_place, right_place);
}

static void sort_by_column(struct sort_item *items, const struct view *view,
			   const struct view_column *column, bool descends)
{
	size_t count = view->rows.count;
	AUTO_FREE struct cell *cells = xcalloc(count, sizeof(*cells));

	for (size_t i = 0; i < count; i++) {
		items[i].key = i;
		cells[i] = column->get(view, &view->rows.items[items[i].index]);
	}
	qsort_r(items, count, sizeof(*items), item_compare,
		&(struct key_cells){ cells, column->column.type, descends });
}

/* The indices of the rows in that order, for the caller to free. */
static struct sort_item *row_order_apply(const struct row_order *order, const struct view *view)
{
	struct sort_item *items = xreallocarray(NULL, view->rows.count, sizeof(*items));

	for (size_t i = 0; i < view->rows.count; i++)
		items[i] = (struct sort_item){ ~row_rank(view, &view->rows.items[i]), i };
	sort_items(items, view->rows.count);
	for (size_t i = order->count; i--;)
		sort_by_column(items, view, order->keys[i].column, order->keys[i].descends);
	return items;
}

const char *const view_names[VIEW_KINDS] = { "block", "function", "caller", "dso", "thread",
					     "line",  "edge",	  "loop",   "tree" };

static const struct view_type *const view_types[VIEW_KINDS] = {
	&block_view, &function_view, &caller_view, &dso_view,  &thread_view,
	&line_view,  &edge_view,     &loop_view,   &tree_view,
};

unsigned int view_call_forms(const struct view_options *options)
{
	if (options->kind == VIEW_TREE)
		return CALLS_TREE;
	return options->kind == VIEW_CALLER || options->children ? CALLS_GRAPH : 0;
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
	if (weight_is_timed(profile->weight_kind) && view_types[options->kind]->needs_trace)
		return error_usage("--weight %s does not go with --by %s",
				   weight_names[profile->weight_kind], view_names[options->kind]);
	if (profile->is_sampled && !profile->sampling.has_chains && view_call_forms(options))
		return error_hint(
			error_create("the samples of %s have no call chains", profile->source),
			"record with -g, or with --call-graph dwarf");
	return NULL;
}

static unsigned int weight_uses(enum weight_kind kind)
{
	if (kind == WEIGHT_TIME)
		return USE_TIMED | USE_TIME;
	return USE_COUNTED | (kind == WEIGHT_CYCLES ? USE_TIMED | USE_CYCLES : USE_UNTIMED);
}

static bool view_uses(const struct view *view, const struct view_column *column)
{
	const struct profile *profile = view->profile;
	bool adds_periods =
		profile_periods_differ(profile) && profile->weight_kind != WEIGHT_PERIOD;
	unsigned int holding = (profile->is_sampled ? USE_SAMPLES : USE_TRACE) |
			       (view->options.children ? USE_CHILDREN : USE_SELF) |
			       (adds_periods ? USE_PERIODS : 0) |
			       weight_uses(profile->weight_kind) |
			       (profile->shows_inlined ? USE_INLINED : 0);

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

/* Cuts a tree before --sort orders it, so that each row that is left has its parent. */
static void view_keep_heaviest(struct view *view)
{
	AUTO_FREE struct sort_item *items = row_order_apply(&(struct row_order){ 0 }, view);

	view_arrange(view, items);
}

static struct error *view_fill(struct view *view)
{
	struct row_order order;

	view_choose_columns(view);
	TRY(row_order_parse(&order, view));
	view->type->add_rows(view);
	if (view->options.percent_limit > 0)
		view_drop_light_rows(view);
	if (view->options.kind == VIEW_TREE && order.count)
		view_keep_heaviest(view);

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
			       .whole = profile_weight(profile),
			       .has_time = profile_has_weight(profile, WEIGHT_TIME),
			       .has_cycles = profile_has_weight(profile, WEIGHT_CYCLES) };
	view->options.children |= options->kind == VIEW_TREE;
	symbol_filter_init(&view->symbols, options->symbols);
	symbol_filter_apply(&view->symbols, profile, options->dsos);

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
	symbol_filter_deinit(&view->symbols);
	array_deinit(&view->weights);
	array_deinit(&view->rows);
	free(view);
}

const struct report_table *view_table(const struct view *view)
{
	return &view->table;
}
