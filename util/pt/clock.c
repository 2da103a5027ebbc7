#include "util/pt/clock.h"

#define TMA_CRYSTAL_BITS 16
#define TMA_FAST_COUNTER_SHIFT 24
#define TMA_FAST_COUNTER_BITS 9

void pt_clock_take_tsc(struct pt_clock *clock, uint64_t payload, uint64_t reference)
{
	/* Of the values with these low bits, the one nearest to the reference. */
	int64_t distance = sign_extend(payload - reference, PT_TSC_BITS);
	bool is_before_zero = distance < 0 && -(uint64_t)distance > reference;

	*clock = (struct pt_clock){
		.tsc = is_before_zero ? payload : reference + distance,
		.ratio = clock->ratio,
	};
}

void pt_clock_take_tma(struct pt_clock *clock, const struct pt_clock_config *config,
		       uint64_t payload)
{
	uint64_t crystal = payload & low_bits(TMA_CRYSTAL_BITS);

	clock->has_tma = config->tsc_ticks && config->crystal_ticks;
	clock->last_mtc = crystal >> config->mtc_shift;
	clock->mtc_mask = low_bits(TMA_CRYSTAL_BITS - config->mtc_shift);
	clock->crystal_lead = crystal & low_bits(config->mtc_shift);
	clock->tsc_lead = payload >> TMA_FAST_COUNTER_SHIFT & low_bits(TMA_FAST_COUNTER_BITS);
	clock->mtc_periods = 0;
}

static uint64_t pt_clock_cycle_ticks(const struct pt_clock *clock,
				     const struct pt_clock_config *config)
{
	if (!clock->cycles || !clock->ratio)
		return clock->cycle_ticks;
	return clock->cycle_ticks + clock->cycles * config->nominal_ratio / clock->ratio;
}

void pt_clock_take_cbr(struct pt_clock *clock, const struct pt_clock_config *config, uint8_t ratio)
{
	clock->cycle_ticks = pt_clock_cycle_ticks(clock, config);
	clock->cycles = 0;
	clock->ratio = ratio;
}

static uint64_t pt_clock_ticks(const struct pt_clock *clock, const struct pt_clock_config *config)
{
	uint64_t tsc = clock->tsc;

	if (clock->mtc_periods) {
		uint64_t crystal = (clock->mtc_periods << config->mtc_shift) - clock->crystal_lead;

		tsc += crystal * config->tsc_ticks / config->crystal_ticks - clock->tsc_lead;
	}
	tsc += pt_clock_cycle_ticks(clock, config);
	return max_u64(max_u64(clock->latest, clock->tsc), tsc);
}

uint64_t pt_clock_peek(const struct pt_clock *clock, const struct pt_clock_config *config)
{
	if (!clock->tsc || !config->conv.has_zero)
		return 0;
	return perfdata_time_of_cycles(&config->conv, pt_clock_ticks(clock, config));
}

uint64_t pt_clock_time(struct pt_clock *clock, const struct pt_clock_config *config)
{
	if (!clock->tsc || !config->conv.has_zero)
		return 0;
	clock->latest = pt_clock_ticks(clock, config);
	return perfdata_time_of_cycles(&config->conv, clock->latest);
}
