/* The callers and the callees of each function, heaviest first: rows of the view by caller. */
#pragma once

#include "util/output/view/rows.h"

#define NO_ARC UINT32_MAX

enum arc_end {
	ARC_CALLEE,
	ARC_CALLER,
	ARC_ENDS,
};

/* A zeroed one has no view yet. */
struct arcs {
	struct view *view; /* with --children; it is owned */
	size_t function_count;
	/* By the end that is listed. Both give rows of the view, or NO_ARC. */
	uint32_t *first[ARC_ENDS]; /* by the index of the function at the other end */
	uint32_t *next[ARC_ENDS];  /* by row */
};

void arcs_init(struct arcs *arcs, struct view *view);
void arcs_deinit(struct arcs *arcs);

/* The first arc from @function to a callee or a caller, or NO_ARC. */
uint32_t arcs_first(const struct arcs *arcs, const struct function *function, enum arc_end end);
const struct function *arcs_function(const struct arcs *arcs, uint32_t arc, enum arc_end end);
/* The share of all that ran under the arc, the function at its @end, and the number of calls. */
void arcs_write(struct output *output, const struct arcs *arcs, uint32_t arc, enum arc_end end,
		const struct text_style *style);
