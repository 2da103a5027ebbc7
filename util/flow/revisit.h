/* Turns the visits of one finished stretch into revisit sums in a tally. */
#pragma once

#include "util/flow/tally.h"

struct visit {
	uint32_t run; /* an index in the tally */
	uint64_t count;
	uint64_t first, last;
};

/* A run may be among @visits several times, and runs may overlap. */
void revisit_fold(struct tally *tally, const struct visit *visits, size_t count);

static inline void visit_add(struct visit *sum, const struct visit *visit)
{
	sum->first = sum->count ? min_u64(sum->first, visit->first) : visit->first;
	sum->last = max_u64(sum->last, visit->last);
	sum->count += visit->count;
}
