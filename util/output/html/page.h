/*
 * The report as one HTML file that needs no network.
 *
 * The file is the fixed markup, style and script of assets/, and one JSON object. Nothing from the
 * input is ever written as markup: the script puts it on the page as text. Each part is bounded,
 * and carries the figures with which the page says what was left out.
 */
#pragma once

#include "util/output/view/view.h"
#include "util/profile/profile.h"

struct page {
	struct profile *profile;
	const struct report_table *histogram;	       /* all blocks, the heaviest first */
	const struct report_table *tables[VIEW_KINDS]; /* NULL for a view that it does not have */
	enum view_kind first_table;
	uint64_t row_limit;		  /* of each table, or 0 */
	const struct error *tree_problem; /* why the profile has no call tree, or NULL */
};

void page_write(struct output *output, const struct page *page);
