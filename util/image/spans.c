#include "util/image/spans.h"

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return compare_u64(a->start, b->start) ?: compare_u64(a->offset, b->offset);
}

void spans_sort(struct spans *spans)
{
	size_t kept = 0;
	uint64_t covered = 0;

	array_sort(&spans->all, compare_spans);
	array_for_each(span, &spans->all) {
		if (span->end <= covered || span->start == span->end)
			continue;
		span->start = max_u64(span->start, covered);
		covered = span->end;
		spans->all.items[kept++] = *span;
	}
	spans->all.count = kept;
}

void spans_sort_by_start(struct spans *spans)
{
	array_sort(&spans->all, compare_spans);
	for (size_t i = 1; i < spans->all.count; i++)
		spans->all.items[i - 1].end = spans->all.items[i].start;
	spans_sort(spans);
}

static int compare_address(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct span *span = item;

	return address < span->start ? -1 : address >= span->end;
}

const struct span *spans_find(const struct spans *spans, uint64_t address)
{
	if (!spans->all.count)
		return NULL;
	return bsearch(&address, spans->all.items, spans->all.count, sizeof(struct span),
		       compare_address);
}
