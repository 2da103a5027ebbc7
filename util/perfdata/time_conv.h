/* Turns the CPU's time-stamp counter into the time of the records, as TIME_CONV describes. */
#pragma once

#include "util/perfdata/record.h"

static inline uint64_t perfdata_time_of_cycles(const struct perfdata_time_conv *conv,
					       uint64_t cycles)
{
	unsigned int shift = conv->shift % 64;

	if (conv->is_short)
		cycles = conv->cycles + ((cycles - conv->cycles) & conv->mask);
	return conv->zero + (cycles >> shift) * conv->multiplier +
	       ((cycles & low_bits(shift)) * conv->multiplier >> shift);
}

/* The inverse, for a counter that does not wrap. It gives 0 if the conversion is not known. */
static inline uint64_t perfdata_cycles_of_time(const struct perfdata_time_conv *conv, uint64_t time)
{
	unsigned int shift = conv->shift % 64;
	uint64_t elapsed = time - conv->zero;

	if (!conv->has_zero || !conv->multiplier)
		return 0;
	return (elapsed / conv->multiplier << shift) +
	       (elapsed % conv->multiplier << shift) / conv->multiplier;
}
