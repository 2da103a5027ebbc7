/*
 * Revisit times: the mean time between two executions of an instruction by one thread.
 *
 * They are measured within an interval: one thread's trace between two breaks, during one residency
 * on a CPU. There the times between consecutive visits add up to the last time minus the first, so
 * those two and a count are all that is kept. When the interval ends, its visits are folded into
 * the counts.
 *
 * A unit of a queue that is decoded by itself cannot fold the intervals that reach its ends,
 * because they go on in its neighbours. It keeps them in its boundary, and they are folded once the
 * boundaries of neighbouring units are joined.
 */
#pragma once

#include "util/base/array.h"
#include "util/flow/context.h"
#include "util/flow/counts.h"

/* How often a run was entered in some part of an interval, and when first and last. */
struct visit {
	uint32_t run; /* an index in the counts */
	uint64_t count;
	uint64_t first, last;
};

struct trace_interval {
	int32_t tid;
	struct cpu_residency residency;
	bool closed_before, closed_after; /* no neighbour can have more of it */
	ARRAY(struct visit) visits;	  /* a run may be there several times */
	size_t compacted_count;		  /* of the visits, when duplicates were last merged */
};

struct unit_boundary {
	uint64_t recording; /* tells apart the boundaries of different recordings */
	uint32_t queue;
	uint64_t begin, end; /* positions in the queue; ->end is UINT64_MAX at its end */
	bool has_break;
	uint64_t first_time;
	ARRAY(struct trace_interval) intervals;
};

void boundary_deinit(struct unit_boundary *boundary);

/* The open interval for a thread's visits up to @time. It is valid until the next call. */
struct trace_interval *boundary_interval(struct unit_boundary *boundary, struct counts *counts,
					 int32_t tid, struct cpu_residency residency,
					 uint64_t time);
/* Keeps the visits of an interval from growing without bound. */
void interval_compact(struct trace_interval *interval);

/* The trace is not contiguous here. The ends of a queue are breaks too. */
void boundary_break(struct unit_boundary *boundary, struct counts *counts);
/* The runs that it names were merged into other counts, where they have these @indices. */
void boundary_renumber(struct unit_boundary *boundary, const uint32_t *indices);
/* Appends @next, which begins where @boundary ends, and leaves that empty. */
void boundary_join(struct unit_boundary *boundary, struct unit_boundary *next,
		   struct counts *counts);
/* No neighbour will come: folds all that is left. */
void boundary_fold(struct unit_boundary *boundary, struct counts *counts);

/* Adds the revisit times of a finished interval to @counts. Runs may repeat and overlap. */
void revisit_fold(struct counts *counts, const struct visit *visits, size_t count);

static inline void visit_add(struct visit *sum, const struct visit *visit)
{
	sum->first = sum->count ? min_u64(sum->first, visit->first) : visit->first;
	sum->last = max_u64(sum->last, visit->last);
	sum->count += visit->count;
}
