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
/* Leaves a forbidden kernel out of @event and says so; fails if the event is there for the kernel.
 */
MUST_CHECK struct error *limits_fit_event(const struct limits *limits, struct record_event *event,
					  const struct notifier *notifier);

/* The least that every trace driver takes. */
#define LEAST_AUX_PAGES 2

/* The areas of all rings. Sizes are powers of two. */
struct ring_area_sizes {
	size_t count;
	uint64_t size;
	uint64_t least; /* equal to ->size if the user chose that */
};

struct ring_sizes {
	struct ring_area_sizes data, aux;
	bool aux_by_snapshot; /* its size follows from -S, not from -m */
};

uint64_t page_size(void);
uint64_t ring_sizes_total(const struct ring_sizes *sizes);
/* Shrinks @sizes to take at most @lockable bytes. If they cannot, the error gives an -m that does.
 */
MUST_CHECK struct error *ring_sizes_fit(struct ring_sizes *sizes, uint64_t lockable);

/* Raises the soft limit, if need be, so that @count more descriptors can be opened. */
MUST_CHECK struct error *limits_reserve_descriptors(size_t count);
