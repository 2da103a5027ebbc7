#include "util/tui/order.h"

#include "util/output/view/rows.h"

void table_order_deinit(struct table_order *order)
{
	free(order->keys);
	*order = (struct table_order){ 0 };
}

static bool table_has_first_key(const struct report_table *table, const char *keys)
{
	AUTO_FREE char *key = xstrndup(keys, strcspn(keys, ","));

	for (size_t i = 0; i < table->column_count; i++) {
		if (table->columns[i].key && !strcmp(table->columns[i].key, key))
			return true;
	}
	return false;
}

/* The keys that order rows as the column at @index shows them, or NULL. */
static const char *column_keys(const struct report_table *table, size_t index)
{
	/* Of two with one title, the first that the table has counts. */
	static const char *const keys_by_title[][2] = {
		{ "Function", "symbol" },
		{ "Caller", "caller" },
		{ "Image", "dso" },
		{ "Place", "symbol,address" },
		{ "Target", "target_symbol,target_address" },
		{ "Source", "file,line" },
		{ "Line", "file,line" },
		{ "By period", "period" },
		{ "Incl. by period", "inclusive_period" },
		{ "Inclusive", "inclusive_time_ns" },
		{ "Time", "time_ns" },
		{ "Self", "time_ns" },
		{ "In syscalls", "inclusive_system_call_ns" },
		{ "In syscalls", "system_call_ns" },
		{ "Off CPU", "inclusive_off_cpu_ns" },
		{ "Off CPU", "off_cpu_ns" },
		{ "Inlined", "inlined" },
	};
	const struct column *column = &table->columns[index];

	if (!column->title)
		return NULL;
	if (column->key)
		return strcmp(column->key, cumulative_column.column.key) ? column->key : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(keys_by_title); i++) {
		if (!strcmp(column->title, keys_by_title[i][0]) &&
		    table_has_first_key(table, keys_by_title[i][1]))
			return keys_by_title[i][1];
	}
	return NULL;
}

/* The first column that is shown has the share that a view ranks by. */
size_t table_order_column(const struct table_order *order, const struct report_table *table)
{
	size_t first = 0;

	for (size_t i = table->column_count; i--;) {
		const char *title = table->columns[i].title;

		if (title && order->title && !strcmp(title, order->title))
			return i;
		first = title ? i : first;
	}
	return first;
}

bool table_order_suits(const struct table_order *order, const struct report_table *table)
{
	return !order->title ||
	       !strcmp(order->title, table->columns[table_order_column(order, table)].title);
}

/* Amounts start with the largest, and names with the first. */
static char *format_keys(const struct report_table *table, size_t index, bool is_reversed)
{
	AUTO_FREE char *keys = xstrdup(column_keys(table, index) ?: "");
	enum column_type type = table->columns[index].type;
	bool is_amount = type == COLUMN_COUNT || type == COLUMN_FLAG || column_is_real(type);
	struct buffer text = { 0 };

	for (char *rest = keys, *key; (key = strsep(&rest, ","));)
		buffer_printf(&text, "%s%s:%s", text.size ? "," : "", key,
			      is_amount != is_reversed ? "desc" : "asc");
	return buffer_string(&text);
}

void table_order_step(struct table_order *order, const struct report_table *table,
		      const struct table_window *window, int step)
{
	size_t count = table->column_count, index = table_order_column(order, table);

	for (size_t left = count; step && left; left--) {
		index = (index + count + step) % count;
		if (column_keys(table, index) && (window->widths[0][index] || !window->is_measured))
			break;
	}
	order->title = table->columns[index].title;
	order->is_reversed = !step && !order->is_reversed;
	free(order->keys);
	order->keys = format_keys(table, index, order->is_reversed);
}
