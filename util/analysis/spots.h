/*
 * Spots are where the weight of a trace or of samples lies, in one form for both. A spot is a
 * sampled address, or as much of a block as lies in one function.
 */
#pragma once

#include "util/analysis/summary.h"

struct spot {
	const struct function *function;
	struct image *image; /* NULL where nothing was mapped; ->offset is then the address */
	uint64_t offset;
	uint64_t weight;
	/* Its instructions in the profile's ->sizes and ->counts; none for samples. */
	uint32_t first, length;
	uint64_t period; /* of samples */
};

struct spots {
	ARRAY(struct spot) list; /* in the order of their identity */
};

void spots_init(struct spots *spots, const struct summary *summary, const struct profile *profile,
		struct function_table *functions);
void spots_deinit(struct spots *spots);
