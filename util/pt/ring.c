#include "util/pt/ring.h"

#include "util/base/units.h"
#include "util/pt/packet.h"
#include "util/trace/limits.h"

/* Less than a PSB and a TSC packet could be equal by chance. */
#define LEAST_OVERLAP (PT_PSB_SIZE + PT_TSC_SIZE)

/* The offset of the last PSB, or @size. */
static size_t find_last_psb(const uint8_t *bytes, size_t size)
{
	for (size_t end = size; end >= PT_PSB_SIZE; end--) {
		if (bytes[end - 1] == PT_EXT_PSB &&
		    !memcmp(bytes + end - PT_PSB_SIZE, PT_PSB_BYTES, PT_PSB_SIZE))
			return end - PT_PSB_SIZE;
	}
	return size;
}

/*
 * Looks for the older one's last PSB in the newer one. There, all that both have from the newer
 * one's first PSB on must be equal. With timestamps one place at most can match. Without, a loop
 * may match in several, and the longest overlap is taken, so that nothing is counted twice.
 */
struct pt_overlap pt_find_overlap(const uint8_t *older, size_t older_size, const uint8_t *newer,
				  size_t newer_size)
{
	struct pt_overlap overlap = { .older_end = older_size };

	while (overlap.older_end && older_size - overlap.older_end < PT_MAX_PADDING &&
	       !older[overlap.older_end - 1])
		overlap.older_end--;

	size_t last = find_last_psb(older, overlap.older_end);
	size_t tail = overlap.older_end - last;
	size_t first = pt_find_psb(newer, newer_size);

	for (size_t end = newer_size; tail && end >= first + PT_PSB_SIZE;) {
		size_t place = find_last_psb(newer, end);
		size_t lead = min_u64(place - first, last);

		if (place + tail <= newer_size && lead + tail >= LEAST_OVERLAP &&
		    !memcmp(older + last, newer + place, tail) &&
		    !memcmp(older + last - lead, newer + place - lead, lead)) {
			overlap.found = true;
			overlap.newer_start = place + tail;
			break;
		}
		end = place;
	}
	return overlap;
}

void pt_ring_deinit(struct pt_ring *ring)
{
	array_deinit(&ring->losses);
}

static void pt_ring_append(struct pt_ring *ring, uint64_t end)
{
	const struct trace_chunk *chunk = &ring->last;

	if (end == ring->queued && ring->link != PIECE_AFTER_LOSS)
		return;
	trace_queue_append(ring->queue, (struct trace_piece){
						.data = payload_slice(&chunk->data, ring->queued,
								      end - ring->queued),
						.link = ring->link,
						.snapshot = chunk->snapshot,
						.tid = chunk->tid,
						.time = chunk->time,
						.reference = chunk->reference,
						.padding = ring->padding,
					});
	ring->queued = end;
	ring->link = PIECE_CONTINUES;
}

/* Queues the last chunk up to @end, with a gap at each loss on the way. */
static void pt_ring_queue(struct pt_ring *ring, uint64_t end)
{
	uint64_t start = ring->last.offset;

	end = max_u64(end, ring->queued);
	for (; ring->next_loss < ring->losses.count; ring->next_loss++) {
		uint64_t loss = ring->losses.items[ring->next_loss];

		if (loss > start + end)
			break;
		if (loss > start + ring->queued)
			pt_ring_append(ring, loss - start);
		ring->link = PIECE_AFTER_LOSS;
	}
	pt_ring_append(ring, end);
}

/* Whether @chunk starts where the last one ends, but for that one's padding. */
static bool pt_ring_is_followed_by(const struct pt_ring *ring, const struct trace_chunk *chunk)
{
	uint64_t end = ring->last.offset + ring->last.data.size;

	return !chunk->is_sample && chunk->offset > ring->last.offset &&
	       end - chunk->offset <= PT_MAX_PADDING;
}

static struct error *pt_ring_find_overlap(const struct pt_ring *ring,
					  const struct trace_chunk *chunk,
					  struct pt_overlap *overlap)
{
	uint64_t larger = max_u64(ring->last.data.size, chunk->data.size);

	if (larger > SESSION_MAX_SNAPSHOT_SIZE)
		return error_hint(
			error_create(
				"cannot join snapshots: one of %s bytes is over the limit of %s",
				format_count(larger).text,
				format_size(SESSION_MAX_SNAPSHOT_SIZE).text),
			"decode one at a time, with --snapshot N");

	AUTO_FREE uint8_t *older = xmalloc(ring->last.data.size);
	AUTO_FREE uint8_t *newer = xmalloc(chunk->data.size);

	TRY(payload_read(&ring->last.data, 0, older, ring->last.data.size));
	TRY(payload_read(&chunk->data, 0, newer, chunk->data.size));
	*overlap = pt_find_overlap(older, ring->last.data.size, newer, chunk->data.size);
	return NULL;
}

/* Queues the rest of the last chunk, and finds where in @chunk the new trace starts. */
static struct error *pt_ring_link(struct pt_ring *ring, const struct trace_chunk *chunk,
				  uint64_t *start)
{
	struct pt_overlap overlap = { 0 };

	if (pt_ring_is_followed_by(ring, chunk)) {
		pt_ring_queue(ring, chunk->offset - ring->last.offset);
		ring->padding += ring->last.data.size - ring->queued;
		return NULL;
	}
	if (chunk->snapshot)
		TRY(pt_ring_find_overlap(ring, chunk, &overlap));
	pt_ring_queue(ring, overlap.found ? overlap.older_end : ring->last.data.size);
	if (overlap.found)
		*start = overlap.newer_start;
	else if (chunk->snapshot)
		ring->link = PIECE_RESTARTS;
	else if (chunk->offset > ring->last.offset + ring->last.data.size)
		ring->link = PIECE_AFTER_LOSS;
	return NULL;
}

/* The size without the zeros at the end that may be padding. */
static struct error *chunk_certain_size(const struct trace_chunk *chunk, uint64_t *size)
{
	uint8_t end[PT_MAX_PADDING];
	size_t count = min_u64(sizeof(end), chunk->data.size);

	*size = chunk->data.size;
	TRY(payload_read(&chunk->data, *size - count, end, count));
	for (; count && !end[count - 1]; count--)
		--*size;
	return NULL;
}

struct error *pt_ring_add(struct pt_ring *ring, const struct trace_chunk *chunk,
			  uint64_t *duplicate_bytes)
{
	uint64_t start = 0;
	uint64_t end;

	if (!chunk->data.size && !chunk->is_cut)
		return NULL;
	if (ring->has_last)
		TRY(pt_ring_link(ring, chunk, &start));
	TRY(chunk_certain_size(chunk, &end));
	*duplicate_bytes += start;
	ring->last = *chunk;
	ring->has_last = true;
	ring->queued = start;
	pt_ring_queue(ring, end);
	return NULL;
}

void pt_ring_finish(struct pt_ring *ring)
{
	pt_ring_queue(ring, ring->last.data.size);
	if (ring->last.is_cut || ring->next_loss < ring->losses.count) {
		ring->link = PIECE_AFTER_LOSS;
		pt_ring_append(ring, ring->queued);
	}
}
