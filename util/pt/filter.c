#include "util/pt/filter.h"

#define SEPARATORS " ,\n"

static const char *pt_filter_scan_range(struct pt_filter *filter, const char *text)
{
	char *next;

	filter->start = strtoull(text, &next, 0);
	next += strspn(next, " ");
	if (*next == '/')
		filter->size = strtoull(next + 1, &next, 0);
	next += strspn(next, " ");
	if (*next != '@')
		return next;
	next += 1 + strspn(next + 1, " ");

	size_t length = strcspn(next, SEPARATORS);

	filter->path = xstrndup(next, length);
	return next + length;
}

void pt_filters_parse(struct pt_filters *filters, const char *text)
{
	while (*(text += strspn(text, SEPARATORS))) {
		struct pt_filter filter = { .stops = !starts_with(text, "filter") };

		text = pt_filter_scan_range(&filter, text + strcspn(text, SEPARATORS));
		array_push(&filters->list, filter);
	}
}

void pt_filters_deinit(struct pt_filters *filters)
{
	array_for_each(filter, &filters->list)
		free(filter->path);
	array_deinit(&filters->list);
}

static bool pt_filter_covers(const struct pt_filter *filter, const struct region *region,
			     uint64_t address)
{
	if (!filter->path)
		return address - filter->start < filter->size;
	return region && !strcmp(region->image->path, filter->path) &&
	       region_offset(region, address) - filter->start < filter->size;
}

bool pt_filters_exclude(const struct pt_filters *filters, const struct region *region,
			uint64_t address)
{
	bool has_range = false;
	bool in_range = false;

	array_for_each(filter, &filters->list) {
		bool covers = pt_filter_covers(filter, region, address);

		if (filter->stops && covers)
			return true;
		has_range |= !filter->stops;
		in_range |= covers;
	}
	return has_range && !in_range;
}
