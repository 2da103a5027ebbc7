/* The part of a recording that the user asked for. A zeroed selection is all of it. */
#pragma once

#include "util/base/units.h"
#include "util/trace/recording.h"

struct time_range {
	uint64_t from, to; /* both included */
	/* The ends are billionths of the recording's length. */
	bool relative;
};

struct selection {
	struct id_list pids, tids, cpus;
	ARRAY(struct time_range) times;
	uint32_t snapshot; /* from 1, or 0 */
};

void selection_deinit(struct selection *selection);

/* Adds perf's forms of --time: "A,B", "A,", ",B", "10%/2" or "0%-10%", several apart. */
MUST_CHECK struct error *selection_parse_times(struct selection *selection, const char *text);

/* Whether it leaves anything out. */
bool selection_is_partial(const struct selection *selection);

/* A pid, tid or cpu of -1 is unknown, and is selected only if all are. */
bool selection_has_task(const struct selection *selection, int32_t pid, int32_t tid, int32_t cpu);

/* Whether @time is selected. *@until is the first later time at which the answer may differ. */
bool selection_has_time(const struct selection *selection, struct time_span span, uint64_t time,
			uint64_t *until);
