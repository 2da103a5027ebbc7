/* Binary search for a boundary, which bsearch() does not give. */
#pragma once

#include "util/base/common.h"

/*
 * How many of @count items, from the first on, meet @condition; no later one may. It declares
 * @index, by which @condition names an item.
 */
#define bisect(index, count, condition)                            \
	({                                                         \
		size_t low_ = 0;                                   \
                                                                   \
		for (size_t high_ = (count); low_ < high_;) {      \
			size_t(index) = low_ + (high_ - low_) / 2; \
                                                                   \
			if (condition)                             \
				low_ = (index) + 1;                \
			else                                       \
				high_ = (index);                   \
		}                                                  \
		low_;                                              \
	})
