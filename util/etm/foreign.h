/* The second decoder: OpenCSD follows the code, and the walker is handed the ranges. */
#pragma once

#include "util/etm/config.h"
#include "util/etm/opencsd.h"

struct etm_foreign {
	const struct etm_config *config;
	struct walker *walker;
	struct opencsd *opencsd;
	bool replaying;
	/*
	 * Not 0 while an exception is held back: the next element tells if its handler is
	 * traced.
	 */
	unsigned int exception_flags;
	bool rejected_range; /* the last element was one that cannot have run */
	bool holds_range;    /* only the next range tells where its branch went */
	struct flow_range range;
	uint64_t stamped_time, stamped_cycles; /* for a timer, once that range has run; or 0 */
};

/* Whether OpenCSD is there, and takes this unit. */
MUST_CHECK struct error *etm_foreign_check(const struct etm_unit *unit);

/* If OpenCSD cannot take over, all up to etm_foreign_finish() is one gap. It does not move. */
void etm_foreign_start(struct etm_foreign *foreign, const struct etm_config *config,
		       struct walker *walker);
/* Lets OpenCSD learn its state from bytes that the walker has followed already. */
void etm_foreign_replay(struct etm_foreign *foreign, const uint8_t *bytes, size_t size);
void etm_foreign_decode(struct etm_foreign *foreign, const uint8_t *bytes, size_t size);
/* Tells the walker what is still held back, and frees OpenCSD. */
void etm_foreign_finish(struct etm_foreign *foreign);
/* Frees OpenCSD, if there is one, and leaves the walker alone. */
void etm_foreign_abandon(struct etm_foreign *foreign);
