/* Finds the functions that triggers name, in each file as the program maps it. */
#pragma once

#include "arch/software/protocol.h"
#include "util/image/image_set.h"
#include "util/record/side_band.h"

struct watches {
	const struct record_plan *plan;
	struct image_set *images;
	bool *matched; /* for each trigger */
};

void watches_init(struct watches *watches, const struct record_plan *plan);
void watches_deinit(struct watches *watches);

/*
 * Catches a misspelt name before the run: without a file, a function must be one that @program has
 * or calls. A file that is named by its last part only cannot be checked yet.
 */
MUST_CHECK struct error *watches_check(struct watches *watches, const char *program);
/*
 * The same for running processes. It loads their symbols now, so that they need not wait for that
 * while they are paused for the attach.
 */
MUST_CHECK struct error *watches_check_running(struct watches *watches, const struct id_list *pids);
/* Stores up to MAX_WATCHES, and returns their number. */
size_t watches_find(struct watches *watches, pid_t tid, const struct code_mapping *mapping,
		    struct watch *found);
/* Tells the user of each trigger whose function never came up. */
void watches_report_unmatched(const struct watches *watches);
