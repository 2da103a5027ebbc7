/* What decoding one unit's trace depends on, and what both decoders do with it alike. */
#pragma once

#include "util/etm/packet.h"
#include "util/flow/decoder.h"

/* Nanoseconds are ->zero + ticks * ->multiplier >> ->shift. */
struct etm_clock {
	uint64_t multiplier; /* 0 if the timestamps are on no known clock */
	unsigned int shift;
	uint64_t zero;
	uint64_t base, mask; /* a counter of under 64 bits has a mask, and wraps after ->base */
};

/* Where a context packet has the id of the thread. */
enum etm_thread_field {
	ETM_THREAD_NOWHERE,
	ETM_THREAD_IN_CONTEXT_ID,
	ETM_THREAD_IN_VMID,
};

struct etm_config {
	struct decoder_config decoder;
	struct etm_unit unit;
	struct etm_clock clock;
	enum etm_thread_field thread_field;
};

/* As Linux programs a unit. */
enum etm_thread_field etm_thread_field(const struct etm_unit *unit);
/* Whether our own decoder follows this unit's A64 trace. All other units are OpenCSD's. */
bool etm_is_native(const struct etm_unit *unit);

/* Whether a context leaves no doubt about the thread. */
bool etm_context_is_whole(const struct etm_config *config, const struct etm_context *context);
void etm_tell_context(const struct etm_config *config, struct walker *walker,
		      const struct etm_context *context);
void etm_tell_timestamp(const struct etm_config *config, struct walker *walker, uint64_t ticks);
/* The flow flags for an exception with the protocol's @number. */
unsigned int etm_exception_flags(const struct etm_unit *unit, uint64_t number);
/* Tracing went off where the walker stands, if it was on. */
void etm_tell_trace_off(struct walker *walker);
