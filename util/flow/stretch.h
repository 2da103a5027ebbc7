/*
 * Revisit times.
 *
 * A stretch is one thread's trace between two breaks, during one stay on a CPU. The intervals
 * between the visits to an instruction in a stretch add up to its last time minus its first, so
 * those two and a count are all that is kept. When the stretch is over they are folded into the
 * tally.
 *
 * A part of a queue that was decoded by itself cannot fold the stretches that reach its ends. They
 * are its fringe, and are folded when the fringes of neighbouring parts are joined.
 */
#pragma once

#include "util/base/array.h"
#include "util/flow/context.h"
#include "util/flow/revisit.h"

struct stretch {
	int32_t tid;
	struct stay stay;
	bool closed_before, closed_after; /* no neighbour can have more of it */
	ARRAY(struct visit) visits;	  /* a run may be there several times */
	size_t compacted_count;		  /* of the visits, when that was last not so */
};

struct fringe {
	uint64_t recording; /* tells apart the fringes of different recordings */
	uint32_t queue;
	uint64_t begin, end; /* positions in the queue; ->end is UINT64_MAX at its end */
	bool has_break;
	uint64_t first_time;
	ARRAY(struct stretch) stretches;
};

void fringe_deinit(struct fringe *fringe);

/* The open stretch that a thread's visits up to @time belong to. It is valid until the next call.
 */
struct stretch *fringe_stretch(struct fringe *fringe, struct tally *tally, int32_t tid,
			       struct stay stay, uint64_t time);
/* Keeps the visits of a stretch from growing without bound. */
void stretch_compact(struct stretch *stretch);

/* The trace is not contiguous here. The ends of a queue are breaks too. */
void fringe_break(struct fringe *fringe, struct tally *tally);
/* Its runs have been merged into another tally, where they have these @indices. */
void fringe_renumber(struct fringe *fringe, const uint32_t *indices);
/* Appends @next, which begins where @fringe ends, and leaves that empty. */
void fringe_join(struct fringe *fringe, struct fringe *next, struct tally *tally);
/* No neighbour will come: folds all that is left. */
void fringe_fold(struct fringe *fringe, struct tally *tally);
