/* Sees how Linux runs a uprobe, so that a trace can tell of just that. One thread at a time. */
#pragma once

#include <linux/types.h>

/* Addresses in the thread, or 0 for what has not happened. */
struct probe_sightings {
	u64 breakpoint; /* that stands for the probed instruction */
	u64 step_end;	/* where the step over its copy stopped */
	u64 trampoline; /* of a return probe */
	u64 after_call; /* where the thread goes on in a trampoline that makes a system call */
};

/* What has happened since the last call. */
struct probe_sightings probes_take_sightings(void);

int probes_create(void);
void probes_destroy(void);
