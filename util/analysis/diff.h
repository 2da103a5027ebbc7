/*
 * A diff sets two counted inputs side by side. Everything that ran in either is in one row, so
 * the rows of each side add up to its total.
 */
#pragma once

#include "util/profile/profile.h"

enum diff_side {
	BEFORE,
	AFTER,
	SIDES,
};

/* Both are of a trace, or both of samples. They must outlive the diff. */
struct diff_input {
	const char *name;
	const struct profile *profile;
};

struct diff_options {
	bool by_block;
	const char *dsos, *symbols; /* each is a list with commas, or NULL */
};

struct diff_row {
	const char *dso[SIDES];	     /* NULL on a side that has no such image */
	const struct symbol *symbol; /* or NULL */
	uint64_t weight[SIDES];

	/* For a block. By block, all of an image that the other side lacks is a row without one. */
	struct image *image;
	uint64_t offset; /* by function, the address of one without a name */
	uint64_t count[SIDES];
	uint32_t length;
};

struct diff {
	struct diff_input inputs[SIDES];
	struct diff_options options;
	ARRAY(struct diff_row) rows; /* those that the options select, the greatest change first */
	uint64_t total[SIDES];	     /* of the rows */
	size_t changed;		     /* so many rows, the first ones, differ */
};

/* It needs its deinit even if this fails. */
MUST_CHECK struct error *diff_init(struct diff *diff, const struct diff_input inputs[SIDES],
				   const struct diff_options *options);
void diff_deinit(struct diff *diff);

static inline const char *diff_unit(const struct profile *profile)
{
	return weight_names[profile->weight_kind];
}

static inline const char *diff_row_dso(const struct diff_row *row)
{
	return row->dso[AFTER] ?: row->dso[BEFORE];
}

static inline int64_t diff_change(const uint64_t weight[SIDES])
{
	return (int64_t)(weight[AFTER] - weight[BEFORE]);
}

/* The change in percent. weight[BEFORE] must not be 0. */
static inline double diff_percent(const uint64_t weight[SIDES])
{
	return 100.0 * (double)diff_change(weight) / (double)weight[BEFORE];
}
