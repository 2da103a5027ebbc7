/*
 * A region is a part of an image at an address. Regions never change and are interned: the same
 * placement is the same pointer, in every process and at every time.
 */
#pragma once

#include <string.h>

#include "util/image/image.h"

struct region {
	struct image *image;
	uint64_t start, end; /* addresses; ->end is not included */
	uint64_t offset;     /* of ->start in the image */
	uint32_t id;	     /* dense, from 1 */
};

static inline bool region_contains(const struct region *region, uint64_t address)
{
	return address >= region->start && address < region->end;
}

/* The page in which Linux runs what its uprobes displace. @region may be NULL. */
static inline bool region_is_uprobes(const struct region *region)
{
	return region && region->image->path[0] == '[' && !strcmp(region->image->path, "[uprobes]");
}

static inline uint64_t region_offset(const struct region *region, uint64_t address)
{
	return address - region->start + region->offset;
}

/* The code from @address, which is in @region, up to the region's end at most. */
static inline size_t region_code(const struct region *region, uint64_t address,
				 const uint8_t **bytes)
{
	return min_u64(image_code(region->image, region_offset(region, address), bytes),
		       region->end - address);
}
