/*
 * Our own decoder: ETMv4 and ETE packets of A64 code, as calls on a walker.
 *
 * It follows a stream up to the first packet that it does not know the meaning of: AArch32, or
 * a Q element. Its unit must not speculate.
 */
#pragma once

#include "util/etm/config.h"

enum etm_native_state {
	ETM_SEEKING_ASYNC,
	ETM_AWAITING_INFO,
	ETM_AWAITING_CONTEXT, /* which says that the code is A64 */
	ETM_AWAITING_ADDRESS,
	ETM_FOLLOWING,
	ETM_AWAITING_RETURN_ADDRESS, /* of an exception */
	/* Only the next packets tell whether the handler is traced, or tracing is off. */
	ETM_INTERRUPTED,
};

struct etm_native {
	const struct etm_config *config;
	struct walker *walker;
	struct etm_parser parser;
	enum etm_native_state state;
	uint64_t address;	/* the newest, before the context or in the handler, or none */
	bool address_is_target; /* of the exception that is being read */
	unsigned int exception_flags;
	bool history_is_fresh; /* no address has come since the last Trace Info */
	bool was_off;	       /* a Trace On has come, and neither of those since */
	bool ever_synced;
	/* For a timer, within a sync point that may yet turn out to be whole. */
	unsigned int known;  /* enum etm_knowledge, or 0 outside one */
	bool starts_at_sync; /* so its cycle counts are of trace that another decoder had */
	uint64_t held_time;  /* until it is known whether a held exception ends the trace; or 0 */
	uint64_t skipped_bytes; /* before the first A-sync */

	/* About the last call. */
	const uint8_t *last_async; /* or NULL */
	bool gave_up;
};

void etm_native_init(struct etm_native *native, const struct etm_config *config,
		     struct walker *walker);
/* Returns how many bytes it took: whole packets, and none from the one at which it gave up. */
size_t etm_native_decode(struct etm_native *native, const uint8_t *bytes, size_t size);
/* Tells the walker what is still held back, and looks for an A-sync again. */
void etm_native_finish(struct etm_native *native);
