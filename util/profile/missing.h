/* Where a trace ran through code that is missing: by image, and by range of addresses. */
#pragma once

#include "util/profile/profile.h"

#define MAX_MISSING_RANGES 3

struct missing_range {
	uint64_t first, last; /* addresses at which the flow came to missing code */
	uint64_t gaps;
};

struct missing_image {
	uint32_t image; /* or NO_IMAGE */
	uint64_t gaps;
	struct missing_range
		ranges[MAX_MISSING_RANGES]; /* those with the most gaps, in that order */
	size_t range_count;
};

/* For the caller to free; the one with the most gaps is first. */
struct missing_image *profile_missing_images(const struct profile *profile, size_t *count);
