/*
 * Which fields each event prints, and under what name. As in perf, a field that nobody asked for
 * is left out if the first event of the same class does not record it.
 */
#pragma once

#include "util/output/script/printers.h"

struct layout {
	uint32_t fields;   /* enum script_field */
	char *label;	   /* "  NAME: ", as wide as the longest */
	bool is_branch;	   /* laid out as "from => to" */
	bool shows_target; /* of a branch */
	bool has_callchain;
	bool addr_is_place; /* the sample's address may have a symbol */
};

struct layouts {
	const struct print_context *context;
	struct layout synthesised[LINE_SAMPLE];
	ARRAY(struct layout) recorded; /* by the event's index */
	bool is_settled;
};

void layouts_deinit(struct layouts *layouts);

/* Called at the first line, when a pipe has told of its events. */
void layouts_settle(struct layouts *layouts);
const struct layout *layout_of_event(struct layouts *layouts, const struct perfdata_event *event);

static inline const struct layout *layout_of_line(struct layouts *layouts, const struct line *line)
{
	if (line->kind == LINE_SAMPLE)
		return layout_of_event(layouts, line->record->event);
	if (unlikely(!layouts->is_settled))
		layouts_settle(layouts);
	return &layouts->synthesised[line->kind];
}
