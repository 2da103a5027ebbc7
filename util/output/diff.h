/* A diff in each format. @row_limit is the most rows to write. */
#pragma once

#include "util/analysis/diff.h"
#include "util/output/table.h"

/* Only the rows that changed, and a line for what the limit leaves out. */
void diff_write_text(struct output *output, const struct diff *diff, uint64_t row_limit,
		     const struct text_style *style);
void diff_write_json(struct output *output, const struct diff *diff, uint64_t row_limit);
void diff_write_csv(struct output *output, const struct diff *diff, uint64_t row_limit);

/* Why the counts of @profile are not exact, as "it has gaps". NULL if they are. */
const char *diff_shortfall(const struct profile *profile);

#define DIFF_REP_REMARK \
	"a rep instruction, as in a large memcpy or memset, counts once whatever its length"

/* Whether the counts are of x86 instructions, for which that remark holds. */
bool diff_counts_x86(const struct diff *diff);
