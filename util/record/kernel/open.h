/* perf_event_open(), with its errno turned into a cause and a cure. */
#pragma once

#include "util/record/plan.h"

/* A thread on any CPU, any thread on a CPU, or a thread while it is on a CPU. -1 is "any". */
struct place {
	int tid;
	int cpu;
	uint32_t core_type; /* on a hybrid machine, that of the core PMU that it is for; else 0 */
};

#define PLACE_SELF ((struct place){ .tid = 0, .cpu = -1 })

/* Whether it is an event of the CPU's counters that does not name their PMU. */
bool event_is_of_any_core(const struct record_event *event);

/* Opens an event and closes it again. Returns 0 or an errno. */
int event_try(const struct perf_event_attr *attr, struct place place);

/*
 * Opens @event and sets its filter. Gives -1 in *@fd, and no error, if the thread has exited.
 * It drops from the attr those conveniences that an older kernel does not know.
 */
MUST_CHECK struct error *event_open(struct record_event *event, struct place place, int group_fd,
				    int *fd);
