/* The column that the user sorts a view by, and the keys of --sort that do so. */
#pragma once

#include "util/output/table.h"

/* A zeroed one leaves the view its own order. */
struct table_order {
	const char *title; /* of the column, which keeps it when the view's columns change */
	bool is_reversed;
	char *keys;
};

void table_order_deinit(struct table_order *order);

/* Whether @table shows its column, if it has one. */
bool table_order_suits(const struct table_order *order, const struct report_table *table);
size_t table_order_column(const struct table_order *order, const struct report_table *table);
/*
 * Goes to the next column in the direction of @step that has had anything to show in the @window.
 * A @step of 0 reverses the order.
 */
void table_order_step(struct table_order *order, const struct report_table *table,
		      const struct table_window *window, int step);
