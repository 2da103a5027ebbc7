/* Sets the profile to each position of the page's switches, and gives the page its views. */
#include "cmd/report/page.h"

#include "cmd/common/destination.h"
#include "util/output/html/page.h"

/* Inlined calls take a pass over every branch, which a page makes unasked only up to here. */
#define MAX_UNASKED_INLINED_INSTRUCTIONS 100000000

struct page_views {
	struct view *histogram;
	struct view *tables[VIEW_KINDS];
};

static void page_views_deinit(struct page_views *views)
{
	view_destroy(views->histogram);
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++)
		view_destroy(views->tables[kind]);
}

/* The page cuts the rows itself, so that it can say how many there are. */
static struct error *page_views_fill(struct page_views *views, struct profile *profile,
				     struct view_options chosen)
{
	chosen.row_limit = 0;
	TRY(view_create(profile, &chosen, &views->tables[chosen.kind]));
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++) {
		const struct view_options other = { .kind = kind,
						    .dsos = chosen.dsos,
						    .symbols = chosen.symbols,
						    .percent_limit = chosen.percent_limit };

		/* Callers cost more time. A view that the input cannot give has no table. */
		if (kind != chosen.kind && !view_call_forms(&other))
			error_destroy(view_create(profile, &other, &views->tables[kind]));
	}
	return view_create(profile, &(struct view_options){ .kind = VIEW_BLOCK },
			   &views->histogram);
}

static void page_views_show(const struct page_views *views, struct page_variant *variant)
{
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++)
		variant->tables[kind] =
			views->tables[kind] ? view_table(views->tables[kind]) : NULL;
}

/* Adds the variant that the profile is set to. A page that has none yet is begun. */
static struct error *report_add_variant(struct input *input, const struct view_options *options,
					struct page *page)
{
	CLEANUP(page_views_deinit) struct page_views views = { 0 };

	if (view_call_forms(options))
		TRY(input_find_calls(input, CALLS_GRAPH | CALLS_TREE, "this view"));
	TRY(page_views_fill(&views, &input->profile, *options));

	struct error *tree_problem = input_find_calls(input, CALLS_TREE, "a call tree");
	struct page_variant variant = { .histogram = view_table(views.histogram),
					.tree_problem = tree_problem };

	page_views_show(&views, &variant);
	if (!page->fields.output)
		page_begin(page, options->kind);
	page_add_variant(page, &variant);
	error_destroy(tree_problem);
	return NULL;
}

static bool ran_inlined_code(const struct profile *profile)
{
	array_for_each(block, &profile->blocks) {
		if (image_inlined_at(block->image, block->offset) ||
		    image_inlined_at(block->image, block_last_offset(profile, block)))
			return true;
	}
	return false;
}

static void switch_inlining(struct profile *profile)
{
	profile->shows_inlined = !profile->shows_inlined;
	profile_forget_calls(profile);
}

/* Adds what differs with the other setting of --inline: functions, callers and the call tree. */
static void report_add_other_inlining(struct input *input, struct view_options options,
				      struct page *page)
{
	CLEANUP(page_views_deinit) struct page_views views = { 0 };
	struct profile *profile = &input->profile;
	struct page_variant variant = { 0 };
	struct error *problem;

	switch_inlining(profile);
	if (profile->shows_inlined &&
	    profile_instructions(profile) > MAX_UNASKED_INLINED_INSTRUCTIONS)
		problem = error_create("with inlined functions, so long a trace needs --inline");
	else
		problem = input_find_calls(input, CALLS_TREE | view_call_forms(&options),
					   "a call tree");
	options.row_limit = 0;
	if (options.kind == VIEW_CALLER && !problem)
		error_destroy(view_create(profile, &options, &views.tables[VIEW_CALLER]));
	if (options.kind != VIEW_FUNCTION || problem) {
		options.kind = VIEW_FUNCTION;
		options.children = false;
		options.sort = NULL;
	}
	error_destroy(view_create(profile, &options, &views.tables[VIEW_FUNCTION]));
	page_views_show(&views, &variant);
	variant.tree_problem = problem;
	page_add_variant(page, &variant);
	error_destroy(problem);
	switch_inlining(profile);
}

/* Adds the variants of the weight that the profile is set to. */
static struct error *report_add_weight(struct input *input, const struct view_options *options,
				       struct page *page)
{
	TRY(report_add_variant(input, options, page));
	if (ran_inlined_code(&input->profile))
		report_add_other_inlining(input, *options, page);
	return NULL;
}

/* Where all periods are the same, so are the shares by either weight of samples. */
static bool page_offers_weight(const struct profile *profile, enum weight_kind kind)
{
	return profile_can_weigh(profile, kind) &&
	       (!profile->is_sampled || profile_periods_differ(profile));
}

static void report_add_other_weight(struct input *input, struct view_options options,
				    enum weight_kind kind, struct page *page)
{
	struct error *error = input_reweigh(input, kind);

	if (!error && (error = report_add_weight(input, &options, page))) {
		/* The view that the page opens with, or its --sort, does not suit this weight. */
		error_destroy(error);
		options.kind = options.children ? options.kind : VIEW_FUNCTION;
		options.sort = NULL;
		error = report_add_weight(input, &options, page);
	}
	error_destroy(error);
}

struct error *report_html(struct input *input, const struct view_options *options)
{
	struct profile *profile = &input->profile;
	enum weight_kind first = profile->weight_kind;
	struct output output;
	struct page page = { &output, profile, .row_limit = options->row_limit };

	standard_output_open(&output);

	struct error *error = report_add_weight(input, options, &page);

	for (enum weight_kind kind = 0; kind < WEIGHT_KINDS && !error; kind++) {
		if (kind != first && page_offers_weight(profile, kind))
			report_add_other_weight(input, *options, kind, &page);
	}
	if (!error)
		page_end(&page);
	return error_first(error, output_close(&output));
}
