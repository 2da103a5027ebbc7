#include "util/record/kernel/clock.h"

uint64_t clock_counter(void)
{
	uint64_t counter = 0;

#if defined(__x86_64__) || defined(__i386__)
	counter = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(counter));
#endif
	return counter;
}

struct perfdata_time_conv_record clock_conversion(const struct perf_event_mmap_page *control)
{
	struct perfdata_time_conv_record record = { .header = { .type = PERFDATA_RECORD_TIME_CONV,
								.size = sizeof(record) } };
	uint32_t sequence;

	/* The kernel raises ->lock before and after it changes the page. */
	do {
		sequence = __atomic_load_n(&control->lock, __ATOMIC_ACQUIRE);
		record.shift = control->time_shift;
		record.multiplier = control->time_mult;
		record.zero = control->time_zero;
		record.cycles = control->time_cycles;
		record.mask = control->time_mask;
		record.has_zero = control->cap_user_time_zero;
		record.is_short = control->cap_user_time_short;
		__sync_synchronize();
	} while (__atomic_load_n(&control->lock, __ATOMIC_RELAXED) != sequence);
	return record;
}

uint64_t clock_convert(const struct perfdata_time_conv_record *conversion, uint64_t counter)
{
	if (conversion->is_short)
		counter = conversion->cycles + ((counter - conversion->cycles) & conversion->mask);
	return conversion->zero + (counter >> conversion->shift) * conversion->multiplier +
	       ((counter & low_bits(conversion->shift)) * conversion->multiplier >>
		conversion->shift);
}
