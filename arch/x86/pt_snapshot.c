#include "arch/x86/pt_snapshot.h"

#include "util/base/hashmap.h"

/* Sync points come about once a period, so two periods hold a whole one, with its timestamp. */
#define WINDOW_PERIODS 2

/* Of the @size bytes before the position @end. */
static uint64_t fingerprint(const struct ring *ring, uint64_t end, uint64_t size)
{
	uint64_t start = (end - size) & (ring->aux_size - 1);
	uint64_t first = min_u64(size, ring->aux_size - start);

	return hash_bytes(ring->aux + start, first) + 3 * hash_bytes(ring->aux, size - first);
}

/* A new ring is all zeros, and trace has a sync point in every @window bytes. */
static bool is_written_from(const struct ring *ring, uint64_t offset, uint64_t window)
{
	for (uint64_t i = offset; i < min_u64(offset + window, ring->aux_size); i++) {
		if (ring->aux[i])
			return true;
	}
	return false;
}

/* An advance that ends inside the window passes for a lap; the decoder drops what repeats. */
void pt_find_snapshot(struct ring *ring, uint64_t sync_period, uint64_t *head, uint64_t *old)
{
	uint64_t size = ring->aux_size;
	uint64_t window = min_u64(WINDOW_PERIODS * sync_period, size / 2);
	uint64_t advance = (*head - *old) & (size - 1);
	/* Until the trace first goes round, the zeros after the head show that it has not. */
	bool lapped = *old + advance >= size ?
			      fingerprint(ring, *old, window) != ring->fingerprint :
			      is_written_from(ring, *old + advance, window);

	*head = *old + advance + (lapped ? size : 0);
	if (*head != *old)
		*old = max_u64(*old - min_u64(*old, window), *head - min_u64(*head, size));
	ring->fingerprint = fingerprint(ring, *head, window);
}
