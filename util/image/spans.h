/* An index from ranges of addresses to offsets in a DWARF section. */
#pragma once

#include "util/base/array.h"

struct span {
	uint64_t start, end;
	uint64_t offset;
};

struct spans {
	ARRAY(struct span) all;
};

/* Linkers give the code that they discard address 0, or one that wraps. */
static inline void spans_add(struct spans *spans, uint64_t start, uint64_t end, uint64_t offset)
{
	if (start && start < end)
		array_push(&spans->all, (struct span){ start, end, offset });
}

static inline void spans_deinit(struct spans *spans)
{
	array_deinit(&spans->all);
}

/* Where spans overlap, as the copies of an inline function do, the first keeps the addresses. */
void spans_sort(struct spans *spans);
/* For spans whose ends are not known: each ends where the next starts. */
void spans_sort_by_start(struct spans *spans);
const struct span *spans_find(const struct spans *spans, uint64_t address);
