/* Two snapshots of one ring share what the ring still held of the first when the second was taken.
 */
#pragma once

#include "util/base/common.h"

/* perf.data pads trace with up to this many zeros. */
#define PT_MAX_PADDING 7

struct pt_overlap {
	bool found;
	size_t older_end;   /* the older one's size without what may be padding */
	size_t newer_start; /* where the newer one goes on from there */
};

struct pt_overlap pt_find_overlap(const uint8_t *older, size_t older_size, const uint8_t *newer,
				  size_t newer_size);
