/*
 * What the kernel allows this process: which events it may open, and how much ring it may map.
 *
 * Permissions are found by trying, since capabilities, user namespaces and seccomp all have a say.
 */
#pragma once

#include "util/record/plan.h"

/* Each needs more privilege than the one before. */
enum reach {
	REACH_OWN_CODE, /* user code of the user's own processes */
	REACH_KERNEL,
	REACH_CPUS, /* all that runs on a CPU */
	REACH_COUNT,
};

struct limits {
	int paranoid;
	int refusal[REACH_COUNT]; /* an errno, or 0 if it is allowed */
	uint64_t max_frequency;
	/* Rings count against a user's share, then RLIMIT_MEMLOCK; root is exempt. */
	uint64_t lockable;
};

void limits_read(struct limits *limits);
/* NULL if @reach is allowed; otherwise why not, and the cure. */
MUST_CHECK struct error *limits_check(const struct limits *limits, enum reach reach);
/* Leaves a forbidden kernel out of @event and says so; fails if the event is for the kernel. */
MUST_CHECK struct error *limits_fit_event(const struct limits *limits, struct record_event *event,
					  const struct notifier *notifier);

/* Raises the soft limit, if need be, so that @count more descriptors can be opened. */
MUST_CHECK struct error *limits_reserve_descriptors(size_t count);
