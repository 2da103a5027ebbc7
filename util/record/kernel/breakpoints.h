/*
 * Hardware breakpoints on functions, for triggers without uprobes.
 *
 * A breakpoint needs an address, so it is set in each process once that has mapped the function.
 * Threads and forked children inherit it.
 */
#pragma once

#include "util/record/kernel/probe.h"
#include "util/record/kernel/ring_set.h"
#include "util/record/side_band.h"

struct breakpoint {
	const struct trigger *trigger;
	pid_t pid;
	uint64_t address;
	struct record_plan plan; /* holds the event */
	struct event_set events;
};

/* Set the first three members, and zero the last. */
struct breakpoints {
	const struct probe_set *probes;
	const struct target *target;
	const struct ring_set *rings; /* of CPUs, for the samples */
	ARRAY(struct breakpoint) set;
};

void breakpoints_deinit(struct breakpoints *breakpoints);

/* Sets one on each watched function in the mapping, or in all that the target has mapped. */
MUST_CHECK struct error *breakpoints_see_mapping(struct breakpoints *breakpoints, pid_t pid,
						 const struct code_mapping *mapping);
MUST_CHECK struct error *breakpoints_see_target(struct breakpoints *breakpoints);

/* The trigger of the breakpoint with this sample id, or NULL. */
const struct trigger *breakpoints_find(const struct breakpoints *breakpoints, uint64_t id);
