/* Joins the chunks of one PT ring into a queue. */
#pragma once

#include "util/base/common.h"
#include "util/trace/format.h"

/*
 * Two snapshots of one ring share what the ring still held of the first when the second
 * was taken.
 */

/* perf.data pads trace with up to this many zeros. */
#define PT_MAX_PADDING 7

struct pt_overlap {
	bool found;
	size_t older_end;   /* the older one's size without what may be padding */
	size_t newer_start; /* where the newer one goes on from there */
};

struct pt_overlap pt_find_overlap(const uint8_t *older, size_t older_size, const uint8_t *newer,
				  size_t newer_size);

struct pt_ring {
	struct trace_queue *queue;

	/*
	 * The last chunk. Only the next one tells how much of its end is padding, so the bytes from
	 * ->queued on are held back.
	 */
	struct trace_chunk last;
	uint64_t queued;
	uint64_t padding; /* dropped so far */
	bool has_last;
	enum piece_link link; /* of the next piece */

	ARRAY(uint64_t) losses; /* ring offsets after which trace is missing, ascending */
	size_t next_loss;
};

void pt_ring_deinit(struct pt_ring *ring);

/* Adds the bytes that it shares with the chunk before to *@duplicate_bytes. */
MUST_CHECK struct error *pt_ring_add(struct pt_ring *ring, const struct trace_chunk *chunk,
				     uint64_t *duplicate_bytes);
void pt_ring_finish(struct pt_ring *ring);
