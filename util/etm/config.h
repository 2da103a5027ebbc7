/* What decoding one unit's trace depends on, and what both decoders do with it alike. */
#pragma once

#include "util/etm/packet.h"
#include "util/flow/decoder.h"
#include "util/flow/timer.h"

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

/* What a decoder has learnt from the packets of a sync point. */
enum etm_knowledge {
	KNOWS_HISTORY = 1 << 0,
	KNOWS_ADDRESS = 1 << 1,
	KNOWS_CONTEXT = 1 << 2,
	KNOWS_TIME = 1 << 3,
	KNOWS_ALL = (1 << 4) - 1,
};

/* Returns false for a packet that a decoder which lacks some knowledge would get wrong. */
bool etm_learn(const struct etm_config *config, const struct etm_packet *packet,
	       unsigned int *known);

/* As Linux programs a unit. */
enum etm_thread_field etm_thread_field(const struct etm_unit *unit);
/* Whether our own decoder follows this unit's A64 trace. All other units are OpenCSD's. */
bool etm_is_native(const struct etm_unit *unit);

/* Whether a context leaves no doubt about the thread. */
bool etm_context_is_whole(const struct etm_config *config, const struct etm_context *context);
void etm_tell_context(const struct etm_config *config, struct walker *walker,
		      const struct etm_context *context);
/* In nanoseconds, or 0 if the timestamps are on no known clock. */
uint64_t etm_time_of(const struct etm_config *config, uint64_t ticks);
/* Whether the unit counts cycles, in packets that reach a decoder. */
bool etm_has_cycles(const struct etm_unit *unit);
/* The flow flags for an exception with the protocol's @number. */
unsigned int etm_exception_flags(const struct etm_unit *unit, uint64_t number);
/* Tracing went off where the walker stands, if it was on. */
void etm_tell_trace_off(struct walker *walker);
