/*
 * OpenCSD 1.3 crashes on some sequences of ETMv4 and ETE packets that damaged trace can have: an
 * exception or a Q element without its address, and a mispredict that reaches back past other
 * elements. The guard reads a unit's bytes first, and tells which are safe to give to it.
 */
#pragma once

#include "util/etm/packet.h"

#define ETM_GUARD_MEMORY 256

struct etm_guard {
	struct etm_parser parser;
	uint32_t max_speculation;
	uint32_t speculation; /* how many elements are not yet committed */
	bool synced;
	bool awaits_address;
	/* The kinds of the newest elements that a cancel or a mispredict may undo. */
	uint8_t elements[ETM_GUARD_MEMORY];
	size_t count;
};

/* What to do with some bytes, in this order. Any that remain come again. */
struct etm_verdict {
	size_t skipped; /* they lead up to a sync point */
	size_t admitted;
	bool then_bad; /* so OpenCSD must be reset */
};

void etm_guard_init(struct etm_guard *guard, const struct etm_unit *unit);
struct etm_verdict etm_guard_read(struct etm_guard *guard, const uint8_t *bytes, size_t size);
