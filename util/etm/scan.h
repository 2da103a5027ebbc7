/* The decoder's inner loop. Nearly all of a trace is atoms and plain A64 addresses. */
#pragma once

#include "util/etm/packet.h"
#include "util/flow/walker.h"

/* Queues such packets for @walker. Stops at any other, or near the end; returns the bytes taken. */
size_t etm_scan(struct walker *walker, struct etm_history *history, const uint8_t *bytes,
		size_t size);
