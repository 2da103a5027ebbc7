/* The private words of Intel PT's AUXTRACE_INFO record. A mask locates a term in attr.config. */
#pragma once

enum pt_info_word {
	PT_INFO_PMU_TYPE,
	PT_INFO_TIME_SHIFT,
	PT_INFO_TIME_MULT,
	PT_INFO_TIME_ZERO,
	PT_INFO_CAP_USER_TIME_ZERO,
	PT_INFO_TSC_MASK,
	PT_INFO_NORETCOMP_MASK,
	PT_INFO_HAVE_SCHED_SWITCH,
	PT_INFO_SNAPSHOT_MODE,
	PT_INFO_PER_CPU_MMAPS,
	PT_INFO_MTC_MASK,
	PT_INFO_MTC_PERIOD_MASK,
	PT_INFO_TSC_CTC_NUMERATOR,
	PT_INFO_TSC_CTC_DENOMINATOR,
	PT_INFO_CYC_MASK,
	PT_INFO_MAX_NONTURBO_RATIO,
	PT_INFO_FILTER_LENGTH,
	/* Then the filter string, if any, with its NUL and padded to 8; then caps/event_trace. */
	PT_INFO_FIXED_WORDS,
};

/* The bits of attr.config. They are those of the IA32_RTIT_CTL register, but for bit 0. */
#define PT_CONFIG_PT (1ULL << 0)
#define PT_CONFIG_CYC (1ULL << 1)
#define PT_CONFIG_MTC (1ULL << 9)
#define PT_CONFIG_TSC (1ULL << 10)
#define PT_CONFIG_NORETCOMP (1ULL << 11)
#define PT_CONFIG_BRANCH (1ULL << 13)
#define PT_CONFIG_MTC_PERIOD (0xfULL << 14)
#define PT_CONFIG_NOTNT (1ULL << 55)
