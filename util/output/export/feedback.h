/*
 * What optimisers want to know of one image: its taken branches, and the ranges of instructions
 * that ran straight through between them, as a CPU's branch stack would have sampled them.
 *
 * Here they are exact: the counts of the ranges that cover an instruction add up to its count, and
 * those that cover two neighbours to how often one fell through to the other. A range goes on
 * across a call that returns, but not into another function. Returns are not among the branches.
 */
#pragma once

#include "util/output/export/formats.h"

/* Stands for a place in any other image. */
#define FEEDBACK_OUTSIDE UINT64_MAX

/* Offsets. A range includes the instruction at ->to. */
struct feedback_pair {
	uint64_t from, to;
	uint64_t count;
};

struct feedback_list {
	ARRAY(struct feedback_pair) pairs; /* ascending */
};

struct feedback {
	struct feedback_list ranges, branches;
};

void feedback_init(struct feedback *feedback, const struct export_context *export);
void feedback_deinit(struct feedback *feedback);

/* How a format spells one list: its length if ->is_counted, then a line for each pair. */
struct feedback_syntax {
	bool is_counted;
	const char *before, *between, *before_count, *after;
	const char *outside; /* for FEEDBACK_OUTSIDE; NULL leaves out the pairs that have it */
	bool as_offsets;     /* else as ELF addresses */
};

void feedback_write(const struct export_context *export, const struct feedback_list *list,
		    const struct feedback_syntax *syntax);
