#include "cmd/report/html.h"

#include "cmd/common/destination.h"
#include "util/output/html/page.h"

struct page_parts {
	struct view *histogram;
	struct view *views[VIEW_KINDS];
	struct call_tree tree;
	struct error *tree_problem;
};

static void page_parts_deinit(struct page_parts *parts)
{
	view_destroy(parts->histogram);
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++)
		view_destroy(parts->views[kind]);
	call_tree_deinit(&parts->tree);
	error_destroy(parts->tree_problem);
}

/* The page cuts the rows itself, so that it can say how many there are. */
static struct error *make_views(struct page_parts *parts, struct counted *counted,
				struct view_options chosen)
{
	chosen.row_limit = 0;
	TRY(counted_view(counted, &chosen, &parts->views[chosen.kind]));
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++) {
		const struct view_options other = { .kind = kind,
						    .dsos = chosen.dsos,
						    .symbols = chosen.symbols,
						    .percent_limit = chosen.percent_limit };

		/* Callers cost another decode. A view that the input cannot give has no table. */
		if (kind != chosen.kind && !view_needs_calls(&other))
			error_destroy(counted_view(counted, &other, &parts->views[kind]));
	}
	return counted_view(counted, &(struct view_options){ .kind = VIEW_BLOCK },
			    &parts->histogram);
}

struct error *report_html(struct counted *counted, const struct view_options *options)
{
	CLEANUP(page_parts_deinit) struct page_parts parts = { 0 };
	struct output output;

	TRY(make_views(&parts, counted, *options));
	parts.tree_problem = counted_call_tree(counted, &parts.tree);

	struct page page = {
		.summary = &counted->summary,
		.profile = &counted->profile,
		.histogram = view_table(parts.histogram),
		.first_table = options->kind,
		.row_limit = options->row_limit,
		.tree = &parts.tree,
		.tree_problem = parts.tree_problem,
	};

	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++)
		page.tables[kind] = parts.views[kind] ? view_table(parts.views[kind]) : NULL;
	standard_output_open(&output);
	page_write(&output, &page);
	return output_close(&output);
}
