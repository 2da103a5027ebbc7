/*
 * A routine is an interval of code that is listed as one: a symbol, in one version of its code.
 *
 * Where code has no symbol the trace has to tell. A routine then starts at an address that was
 * called, or after a long interval that never ran, and ends with the last instruction that ran.
 */
#pragma once

#include "util/analysis/profile.h"
#include "util/analysis/summary.h"

struct routine {
	struct image *image;
	const struct symbol *symbol; /* or NULL */
	uint64_t start, end;	     /* offsets */
	uint64_t weight;	     /* instructions, or samples */
	enum isa_mode mode;
};

struct routine_list {
	ARRAY(struct routine) routines;
};

/* The routines of an input in which anything was counted. It does not move. */
struct routine_index {
	const struct summary *summary;
	/* For samples it is made here, as if each had been one run of its instruction. */
	struct profile *profile;
	struct routine_list all; /* the heaviest first */
	uint64_t total;		 /* the weight of the input */

	struct counts sampled_runs;
	struct profile sampled_profile;
};

/* @summary and @profile must outlive it. */
void routine_index_init(struct routine_index *index, const struct summary *summary,
			struct profile *profile);
void routine_index_deinit(struct routine_index *index);

void routine_list_deinit(struct routine_list *list);

bool routine_has_code(const struct routine *routine);
/* The mode of the code of an image that was not traced. */
enum isa_mode image_usual_mode(struct image *image);

/* "instruction" or "sample". */
static inline const char *routine_index_unit(const struct routine_index *index)
{
	return index->summary->samples ? "sample" : "instruction";
}

/* 0 if @whole is. */
static inline double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100 * (double)part / (double)whole : 0;
}
