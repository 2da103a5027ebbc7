/* An ARRAY as a binary heap. Its first item is the one that @is_before puts before all others. */
#pragma once

#include "util/base/array.h"

#define heap_push(array, value, is_before)                                            \
	do {                                                                          \
		typeof(*(array)->items) added_ = (value);                             \
		size_t hole_ = (array)->count;                                        \
                                                                                      \
		array_push(array, added_);                                            \
		while (hole_ && is_before(added_, (array)->items[(hole_ - 1) / 2])) { \
			(array)->items[hole_] = (array)->items[(hole_ - 1) / 2];      \
			hole_ = (hole_ - 1) / 2;                                      \
		}                                                                     \
		(array)->items[hole_] = added_;                                       \
	} while (0)

/* Removes the first item of a heap that has one, and returns it. */
#define heap_pop(array, is_before)                                                               \
	({                                                                                       \
		typeof(*(array)->items) *items_ = (array)->items, first_ = items_[0];            \
		size_t last_ = --(array)->count, hole_ = 0;                                      \
                                                                                                 \
		for (size_t child_; (child_ = 2 * hole_ + 1) < last_; hole_ = child_) {          \
			if (child_ + 1 < last_ && is_before(items_[child_ + 1], items_[child_])) \
				child_++;                                                        \
			if (!is_before(items_[child_], items_[last_]))                           \
				break;                                                           \
			items_[hole_] = items_[child_];                                          \
		}                                                                                \
		items_[hole_] = items_[last_];                                                   \
		first_;                                                                          \
	})
