/*
 * The browser of 'report --tui'. It shows the views of a profile (table_pane.h) and the code behind
 * their rows (code_pane.h) on a full screen. It ranks and formats nothing itself.
 */
#pragma once

#include "util/output/view/view.h"
#include "util/tui/screen.h"

#define ALL_THREADS (-1)

/* How a recording is made into the profile that is browsed. */
struct profile_choice {
	int32_t tid;
	uint32_t snapshot; /* or 0 for all */
	enum weight_kind weight;
	bool shows_inlined;
};

/* What has the recording. */
struct profile_source {
	struct profile *whole;	 /* of all threads and snapshots; it lasts as long as the source */
	struct profile *profile; /* as last chosen; it lasts until the next choice succeeds */
	struct error *(*choose)(struct profile_source *source, const struct profile_choice *choice);
	/* See profile_find_calls(). */
	struct error *(*find_calls)(struct profile_source *source, unsigned int forms);
};

/*
 * Takes the full @screen, and returns when the user quits. @options give the first view, and filter
 * each view that they suit.
 */
MUST_CHECK struct error *browser_run(struct screen *screen, struct profile_source *source,
				     const struct view_options *options);
