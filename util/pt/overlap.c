#include "util/pt/overlap.h"

#include "util/pt/packet.h"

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
