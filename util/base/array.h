/* Growable arrays. A zeroed one is empty; growth moves the items. */
#pragma once

#include <string.h>

#include "util/base/memory.h"

#define ARRAY(type)                     \
	struct {                        \
		typeof(type) *items;    \
		size_t count, capacity; \
	}

ALLOCATOR void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* Makes room for @extra more items. */
#define array_reserve(array, extra)                                              \
	((void)(unlikely((array)->capacity - (array)->count < (extra)) &&        \
		((array)->items = array_grow((array)->items, &(array)->capacity, \
					     (array)->count + (extra), sizeof(*(array)->items)))))

/* Appends a value, which must not refer to the array. */
#define array_push(array, ...) \
	(array_reserve(array, 1), (void)((array)->items[(array)->count++] = (__VA_ARGS__)))

/* A pointer to the item at @index. The array grows to have it, by items that are zero. */
#define array_reach(array, index)                                          \
	({                                                                 \
		size_t index_ = (index);                                   \
                                                                           \
		while (unlikely((array)->count <= index_))                 \
			array_push(array, (typeof(*(array)->items)){ 0 }); \
		&(array)->items[index_];                                   \
	})

#define array_last(array) (&(array)->items[(array)->count - 1])

/* Declares @item as a pointer to each item in turn. */
#define array_for_each(item, array)                            \
	for (typeof(*(array)->items) *(item) = (array)->items; \
	     (item) && (item) < (array)->items + (array)->count; (item)++)

#define array_sort(array, compare)                                                         \
	((array)->count ?                                                                  \
		 qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) : \
		 (void)0)

#define array_deinit(array) (free((array)->items), (void)memset(array, 0, sizeof(*(array))))
