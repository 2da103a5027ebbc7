/* The order of a view's rows: by the keys of --sort, then the heaviest first, then by identity. */
#pragma once

#include "util/output/view/rows.h"

struct row_order {
	struct {
		const struct view_column *column;
		bool descends;
	} keys[REPORT_TABLE_MAX_COLUMNS];
	size_t count;
};

/* @view has its columns. */
MUST_CHECK struct error *row_order_parse(struct row_order *order, const struct view *view);
/* The indices of the rows in that order, for the caller to free. */
struct sort_item *row_order_apply(const struct row_order *order, const struct view *view);
