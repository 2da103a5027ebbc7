/* The layout of an image relates its offsets to its bytes and to the addresses in its ELF file. */
#pragma once

#include "util/base/array.h"

struct extent {
	uint64_t offset, size;
	uint64_t address;
	uint8_t *bytes; /* NULL if only the address is known */
};

struct layout {
	ARRAY(struct extent) extents; /* where two overlap, the first counts */
};

static inline const struct extent *layout_extent(const struct layout *layout, uint64_t offset)
{
	array_for_each(extent, &layout->extents) {
		if (offset - extent->offset < extent->size)
			return extent;
	}
	return NULL;
}

static inline bool layout_offset(const struct layout *layout, uint64_t address, uint64_t *offset)
{
	array_for_each(extent, &layout->extents) {
		if (address - extent->address < extent->size) {
			*offset = address - extent->address + extent->offset;
			return true;
		}
	}
	return false;
}
