/*
 * A view ranks what was counted in one way: by block, by function and so on. It gives a table.
 *
 * Every row has a weight, which is instructions, time or cycles for a trace and samples for a
 * sampled event. Over all rows the weights add up to the profile's. Two views differ: edges count
 * branches, and loops nest and leave code out.
 */
#pragma once

#include "util/output/table.h"
#include "util/profile/profile.h"

enum view_kind {
	VIEW_BLOCK,
	VIEW_FUNCTION,
	VIEW_CALLER,
	VIEW_DSO,
	VIEW_THREAD,
	VIEW_LINE,
	VIEW_EDGE,
	VIEW_LOOP,
	VIEW_TREE,
	VIEW_KINDS,
};

extern const char *const view_names[VIEW_KINDS];

/* Zeroed options give all blocks, the heaviest first. */
struct view_options {
	enum view_kind kind;
	bool children; /* add the weight with callees, and sort by it; a tree always does */
	/* Each is a list with commas, or NULL. */
	const char *sort; /* keys of columns */
	const char *dsos, *symbols;
	double percent_limit;
	uint64_t row_limit; /* or 0 */
};

struct view;

/* Those of enum call_form that the view reads. */
unsigned int view_call_forms(const struct view_options *options);
MUST_CHECK struct error *view_check_options(const struct view_options *options);
/*
 * It fails if the options do not suit each other or @profile, which is resolved and outlives the
 * view. The profile must have found the calls of view_call_forms().
 */
MUST_CHECK struct error *view_create(struct profile *profile, const struct view_options *options,
				     struct view **view);
void view_destroy(struct view *view);

const struct report_table *view_table(const struct view *view);
