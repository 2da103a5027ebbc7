/*
 * Time in a PT stream. A TSC packet gives the time-stamp counter. TMA ties the slower crystal clock
 * to it, and each MTC then tells how far that has come. CYC counts core cycles since the last of
 * these, and CBR says how long a cycle is.
 */
#pragma once

#include "util/perfdata/record.h"

#define PT_TSC_BITS 56 /* in a packet */

struct pt_clock_config {
	struct perfdata_time_conv conv;	   /* without ->has_zero the trace has no time */
	uint32_t tsc_ticks, crystal_ticks; /* that take equally long; 0 if unknown */
	uint8_t mtc_shift;		   /* an MTC comes every 2^this crystal ticks */
	uint8_t nominal_ratio;		   /* the CBR at which a cycle is a TSC tick; or 0 */
};

/* A zeroed one does not know the time. */
struct pt_clock {
	uint64_t tsc;	 /* of the last TSC packet */
	uint64_t latest; /* the greatest answer since */

	bool has_tma;
	uint8_t last_mtc;
	uint8_t mtc_mask;      /* the bits of ->last_mtc that are known */
	uint32_t crystal_lead; /* crystal ticks from the last MTC boundary to the TMA */
	uint32_t tsc_lead;     /* TSC ticks from the last crystal tick to the TMA */
	uint64_t mtc_periods;  /* since that boundary */

	uint8_t ratio;
	uint64_t cycles;      /* at ->ratio, since the last TSC, MTC or change of ratio */
	uint64_t cycle_ticks; /* what the cycles at earlier ratios came to */
};

/* @reference is a full reading of the counter from about then, or 0; packets hold 56 bits. */
void pt_clock_take_tsc(struct pt_clock *clock, uint64_t payload, uint64_t reference);
void pt_clock_take_tma(struct pt_clock *clock, const struct pt_clock_config *config,
		       uint64_t payload);
void pt_clock_take_cbr(struct pt_clock *clock, const struct pt_clock_config *config, uint8_t ratio);

/*
 * So many ticks or cycles, some tens of microseconds, pass at once only where the thread has
 * waited. Coarse time is taken there too.
 */
#define PT_CLOCK_LEAP (1U << 16)

static inline bool pt_tsc_leaps(uint64_t from, uint64_t to)
{
	return ((to - from) & low_bits(PT_TSC_BITS)) >= PT_CLOCK_LEAP;
}

static inline void pt_clock_take_mtc(struct pt_clock *clock, uint8_t payload)
{
	if (!clock->has_tma)
		return;
	clock->mtc_periods += (payload - clock->last_mtc) & clock->mtc_mask;
	clock->last_mtc = payload;
	clock->mtc_mask = UINT8_MAX;
	clock->cycles = 0;
	clock->cycle_ticks = 0;
}

/* Nanoseconds on the recording's clock, or 0. Between TSC packets it never goes back. */
uint64_t pt_clock_time(struct pt_clock *clock, const struct pt_clock_config *config);
/* The same, but later answers may be earlier than this one. */
uint64_t pt_clock_peek(const struct pt_clock *clock, const struct pt_clock_config *config);
