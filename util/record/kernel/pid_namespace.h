/*
 * Looks out for traced tasks in a PID namespace. CoreSight's driver writes no context ids for
 * those, wherever the recorder runs.
 */
#pragma once

#include "util/record/kernel/target.h"

/* A zeroed one does nothing. */
struct namespace_watch {
	const struct target *target; /* NULL once the user has been told */
};

/* Once the target's threads are known. */
void namespace_watch_see_target(struct namespace_watch *watch);
/* Call it for each record that is read. */
void namespace_watch_see(struct namespace_watch *watch, const struct perf_event_header *record);
