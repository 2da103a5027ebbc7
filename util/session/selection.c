#include "util/session/selection.h"

#define WHOLE 1000000000U
#define ONE_PERCENT (WHOLE / 100)

void selection_deinit(struct selection *selection)
{
	id_list_deinit(&selection->pids);
	id_list_deinit(&selection->tids);
	id_list_deinit(&selection->cpus);
	array_deinit(&selection->times);
}

static bool scan_character(const char **text, char wanted)
{
	if (**text != wanted)
		return false;
	++*text;
	return true;
}

static bool scan_percent(const char **text, uint64_t *share)
{
	return scan_fixed_point(text, ONE_PERCENT, share) && scan_character(text, '%') &&
	       *share <= WHOLE;
}

/* "A%-B%", "A%/N" for the Nth slice of that size, or "A%" for the first. */
static bool scan_relative_range(const char **text, struct time_range *range)
{
	uint64_t share;
	uint64_t slice = 1;

	range->relative = true;
	if (!scan_percent(text, &share))
		return false;
	if (scan_character(text, '-')) {
		range->from = share;
		return scan_percent(text, &range->to);
	}
	if (scan_character(text, '/') && !scan_fixed_point(text, 1, &slice))
		return false;
	range->from = share * (slice - 1);
	range->to = share * slice;
	return slice && slice <= WHOLE && range->to <= WHOLE;
}

static bool scan_absolute_range(const char **text, struct time_range *range)
{
	bool has_start = scan_fixed_point(text, NS_PER_SECOND, &range->from);

	range->to = UINT64_MAX;
	if (!scan_character(text, ','))
		return has_start;
	return scan_fixed_point(text, NS_PER_SECOND, &range->to) || has_start;
}

struct error *selection_parse_times(struct selection *selection, const char *text)
{
	bool relative = strchr(text, '%');
	const char *next = text + strspn(text, " ");

	do {
		struct time_range range = { 0 };
		bool parsed = relative ? scan_relative_range(&next, &range) :
					 scan_absolute_range(&next, &range);
		size_t separators = strspn(next, relative ? ", " : " ");

		if (!parsed || range.from > range.to || (*next && !separators))
			return error_usage(
				"--time: '%s' is not a range such as 12.5,12.75 or 10%%-20%%",
				text);
		array_push(&selection->times, range);
		next += separators;
	} while (*next);
	return NULL;
}

bool selection_is_partial(const struct selection *selection)
{
	return selection->pids.ids.count || selection->tids.ids.count ||
	       selection->cpus.ids.count || selection->times.count || selection->snapshot;
}

static bool id_is_selected(const struct id_list *list, int32_t id)
{
	return !list->ids.count || id_list_contains(list, id);
}

bool selection_has_task(const struct selection *selection, int32_t pid, int32_t tid, int32_t cpu)
{
	return id_is_selected(&selection->pids, pid) && id_is_selected(&selection->tids, tid) &&
	       id_is_selected(&selection->cpus, cpu);
}

/* Slices do not overlap, and those at the ends take in what lies beyond the span. */
static struct time_range time_range_resolve(struct time_range range, struct time_span span)
{
	unsigned __int128 length = span.last - span.first;

	if (!range.relative)
		return range;
	return (struct time_range){
		.from = range.from ? span.first + (uint64_t)(length * range.from / WHOLE) + 1 : 0,
		.to = range.to == WHOLE ? UINT64_MAX :
					  span.first + (uint64_t)(length * range.to / WHOLE),
	};
}

bool selection_has_time(const struct selection *selection, struct time_span span, uint64_t time,
			uint64_t *until)
{
	bool selected = !selection->times.count;

	*until = UINT64_MAX;
	array_for_each(given, &selection->times) {
		struct time_range range = time_range_resolve(*given, span);

		selected |= time >= range.from && time <= range.to;
		if (time < range.from)
			*until = min_u64(*until, range.from);
		else if (time <= range.to && range.to != UINT64_MAX)
			*until = min_u64(*until, range.to + 1);
	}
	return selected;
}
