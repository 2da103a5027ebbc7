/*
 * The loops of a profile: the cycles in the flow that ran, within one function.
 *
 * A loop is a largest set of blocks that can all reach each other. Its heads are the blocks at
 * which it is entered; nearly always there is one. The loops within it are those that remain when
 * the ways back to its heads are cut. A call counts as a step to the instruction after it.
 */
#pragma once

#include "util/profile/function.h"
#include "util/profile/profile.h"

struct loop {
	const struct block *head; /* the one that ran most */
	uint64_t entries;
	/* The runs of the head. Where that is a test at the top, only those that stayed in. */
	uint64_t iterations;
	uint64_t instructions; /* with inner loops, without callees */
	uint64_t self;	       /* without inner loops */
	uint32_t blocks;
	uint32_t depth; /* 1 for an outermost one */
};

struct loops {
	ARRAY(struct loop) list; /* in the order of their heads */
};

/* Fills the zeroed @loops, whose list is then the caller's to free. */
void loops_find(struct loops *loops, struct profile *profile, struct function_table *functions);
