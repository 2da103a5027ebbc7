/*
 * The listing of one routine on a screen, as 'itrace annotate' prints it, and the trail of the
 * branches that the user has followed to it.
 */
#pragma once

#include "util/output/annotate/text.h"
#include "util/tui/pager.h"

/* It stays valid in any profile of one recording. */
struct code_place {
	char *image; /* its identity */
	uint64_t offset;
	size_t row; /* of the screen */
};

/* A zeroed one is closed. */
struct code_pane {
	struct text_style style;
	bool hides_source;
	ARRAY(struct code_place) trail;

	struct profile *profile;
	struct routine_list routines; /* of ->profile, once that is set */

	bool is_open;
	struct routine routine;
	struct listing listing;
	struct pager pager;
	struct listing_lines lines;  /* for each of the pager's */
	size_t arrow_from, arrow_to; /* the lines of the branch under the cursor, and its target */
};

void code_pane_deinit(struct code_pane *pane);

/* These open it: at an instruction, and at the hottest of a function. */
MUST_CHECK struct error *code_pane_show(struct code_pane *pane, struct profile *profile,
					struct image *image, uint64_t offset);
MUST_CHECK struct error *code_pane_show_function(struct code_pane *pane, struct profile *profile,
						 const struct function *function);
void code_pane_close(struct code_pane *pane);

/* Goes to where the branch under the cursor went. */
MUST_CHECK struct error *code_pane_follow(struct code_pane *pane);
/* Goes back one step of the trail. At its start, the pane closes. */
MUST_CHECK struct error *code_pane_go_back(struct code_pane *pane);
/* Goes to the hottest piece of code, or with a @step of 1 or -1 to the next colder or hotter. */
void code_pane_go_to_hot(struct code_pane *pane, int step);

/* Around a change of the profile, or of ->hides_source. An open pane keeps its place. */
void code_pane_forget(struct code_pane *pane);
MUST_CHECK struct error *code_pane_resume(struct code_pane *pane, struct profile *profile);

void code_pane_write(struct output *output, struct code_pane *pane, size_t height);
