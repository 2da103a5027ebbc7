#include "util/output/view/order.h"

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

struct error *row_order_parse(struct row_order *order, const struct view *view)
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

struct sort_item *row_order_apply(const struct row_order *order, const struct view *view)
{
	struct sort_item *items = xreallocarray(NULL, view->rows.count, sizeof(*items));

	for (size_t i = 0; i < view->rows.count; i++)
		items[i] = (struct sort_item){ ~row_rank(view, &view->rows.items[i]), i };
	sort_items(items, view->rows.count);
	for (size_t i = order->count; i--;)
		sort_by_column(items, view, order->keys[i].column, order->keys[i].descends);
	return items;
}
