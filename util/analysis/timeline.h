/*
 * A timeline has a track for each thread, and on that a slice for each call.
 *
 * A trace has far fewer timestamps than calls. So a thread's calls wait for its next timestamp, and
 * are then spread over the interval by the instructions between them. Where the thread may have
 * been idle for part of it, or no timestamp comes, an instruction takes a nanosecond at most.
 *
 * Times are in nanoseconds from the trace's first timestamp.
 */
#pragma once

#include "util/analysis/call_filter.h"
#include "util/base/output.h"
#include "util/profile/profile.h"

/* How the trace came to a slice's function. */
enum slice_start {
	SLICE_CALLED,
	SLICE_FOUND,	/* it starts or resumes there */
	SLICE_RETURNED, /* by a return, so the function was running before the slice starts */
};

struct slice {
	const struct function *function;
	uint64_t start;
	uint64_t position; /* the thread's instructions before it */
	uint32_t depth;	   /* the number of slices around it */
	enum slice_start how;
	/* These are known when it ends. */
	uint64_t end;
	uint64_t instructions; /* with those of its callees */
	bool is_cut;	       /* the trace broke off, and the call may not have ended */
};

struct track {
	const struct thread *thread; /* or NULL */
	size_t index;		     /* dense, from 0 */
};

/* It hears of each track's events in the order of their times. */
struct timeline_sink {
	void (*begin)(void *context, const struct track *track, const struct slice *slice);
	void (*end)(void *context, const struct track *track, const struct slice *slice);
	void (*gap)(void *context, const struct track *track, uint64_t time, enum gap_kind kind);
	void (*end_track)(void *context, const struct track *track);
	void *context;
};

struct timeline_options {
	struct call_filter_options filter; /* ->max_stack counts the slices that are left */
	const struct image *image;	   /* the only one to have slices, or NULL */
	uint64_t min_duration;
	const struct output *output;	 /* the walk ends early once this has failed; or NULL */
	const struct notifier *notifier; /* for a filter that matches nothing */
};

/* @profile has its trace. *@origin is the first timestamp once that has come, and 0 until then. */
MUST_CHECK struct error *timeline_walk(struct profile *profile,
				       const struct timeline_options *options,
				       const struct timeline_sink *sink, uint64_t *origin);
