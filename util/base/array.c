#include "util/base/array.h"

#define MINIMUM_CAPACITY 8

void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	*capacity = max_u64(max_u64(needed, MINIMUM_CAPACITY), *capacity * 2);
	return xreallocarray(items, *capacity, item_size);
}
