/* A stable radix sort, for the lists that are too long for qsort(). */
#pragma once

#include "util/base/common.h"

struct sort_item {
	uint64_t key;
	size_t index; /* of what the item stands for */
};

/* Ascending. To sort by several keys, sort by each in turn, the least significant first. */
void sort_items(struct sort_item *items, size_t count);
