/*
 * One view of a profile on a screen. Its lines are the rows that pass a filter and are not folded
 * away, and under a function those of its callers or callees that the user has opened. Only the
 * lines on the screen are formatted.
 */
#pragma once

#include "util/tui/arcs.h"
#include "util/tui/browser.h"
#include "util/tui/order.h"
#include "util/tui/pager.h"

#define FILTER_SIZE 128

/* Which rows are shown. A zeroed one admits all. */
struct row_filter {
	char text[FILTER_SIZE]; /* is in one of its names, in any letter case */
	uint64_t image;		/* see image_key() */
};

enum line_kind {
	LINE_ROW,
	LINE_CALLEE,
	LINE_CALLER,
};

struct table_line {
	uint32_t row; /* of the view, or else of the arcs */
	uint16_t level;
	uint8_t kind; /* enum line_kind */
};

enum unfolding {
	UNFOLD_HOT, /* a tree along its heavy calls, and nothing else */
	UNFOLD_NONE,
	UNFOLD_ALL,
};

struct table_pane {
	struct profile_source *source;
	struct view_options options;
	struct view *view;     /* NULL until it is needed */
	struct error *problem; /* why there can be none */

	struct table_order order; /* it overrides that of ->options */

	struct arcs arcs; /* from the first time that a function is opened */

	ARRAY(struct table_line) lines;
	struct row_filter filter; /* that they have passed */
	bool has_lines;
	enum unfolding unfolding;
	struct scroll scroll;
	uint64_t wanted_row; /* the key of the row to put the cursor on in the next view, or 0 */
	struct table_window window;
};

void table_pane_init(struct table_pane *pane, struct profile_source *source,
		     const struct view_options *options);
void table_pane_deinit(struct table_pane *pane);

/* Makes the first view, if there can be one with its options. */
MUST_CHECK struct error *table_pane_prepare(struct table_pane *pane);
/* Before the profile or the options change. The cursor stays on its row, if that is there after. */
void table_pane_forget(struct table_pane *pane);
/* Makes the view and the lines, where they are missing or of another @filter. The rest need it. */
void table_pane_update(struct table_pane *pane, const struct row_filter *filter);
void table_pane_write(struct output *output, struct table_pane *pane,
		      const struct text_style *style, size_t height);

/* The row under the cursor, or NULL. For a caller or a callee it has only the function. */
const struct row *table_pane_row(const struct table_pane *pane, struct row *storage);
/* The cell of that row in the column with @key. */
struct cell table_pane_cell(const struct table_pane *pane, const char *key);

/* See table_order_step(). */
void table_pane_sort(struct table_pane *pane, int step);

/* Whether its rows are functions, which have callers and callees. */
bool table_pane_can_unfold(const struct table_pane *pane);
bool table_pane_is_unfolded(const struct table_pane *pane);
bool table_pane_shows_callers(const struct table_pane *pane);
/* Opens the line under the cursor: its callees, or else or if @wants_callers its callers. */
MUST_CHECK struct error *table_pane_unfold(struct table_pane *pane, bool wants_callers);
/* Closes it, or else goes to the line that it was opened from. */
void table_pane_fold(struct table_pane *pane);
MUST_CHECK struct error *table_pane_unfold_all(struct table_pane *pane, enum unfolding unfolding);

/* It names an image in any profile of one recording, and is not 0. @image may be NULL. */
static inline uint64_t image_key(const struct image *image)
{
	return (image ? hash_string(image->base->identity) : 0) | 1;
}
