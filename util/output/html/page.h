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
	struct output *output;
	struct profile *profile;
	uint64_t row_limit;   /* of each table, or 0 */
	struct fields fields; /* the page's own */
};

/* What the page shows for one position of its switches, which is how the profile is set now. */
struct page_variant {
	/* All blocks, the heaviest first. NULL if an earlier variant of this weight has them. */
	const struct report_table *histogram;
	/* NULL for a view that it does not have, or that is the same in that variant. */
	const struct report_table *tables[VIEW_KINDS];
	const struct error *tree_problem; /* why the profile has no call tree, or NULL */
};

void page_begin(struct page *page, enum view_kind first_table);
/* The page opens with the weight of the first. */
void page_add_variant(struct page *page, const struct page_variant *variant);
void page_end(struct page *page);
