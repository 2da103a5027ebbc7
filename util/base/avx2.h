/* Hot loops are compiled a second time, to fewer instructions, for the x86 CPUs since 2013. */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__
#define AVX2_FEATURES "avx2,bmi,bmi2,lzcnt,movbe,popcnt"
#define FOR_AVX2 __attribute__((target(AVX2_FEATURES)))
#define FOR_AVX512                          \
	__attribute__((target(AVX2_FEATURES \
			      ",avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2")))
#else
#define FOR_AVX2
#endif

/* Whether a function that is FOR_AVX2 may run. A CPU with these two features has all of them. */
static inline bool cpu_has_avx2(void)
{
#ifdef __x86_64__
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
	return false;
#endif
}

/* The same for FOR_AVX512: Intel's servers since Ice Lake, and AMD's CPUs since Zen 4. */
static inline bool cpu_has_avx512(void)
{
#ifdef __x86_64__
	return cpu_has_avx2() && __builtin_cpu_supports("avx512vbmi") &&
	       __builtin_cpu_supports("avx512vbmi2");
#else
	return false;
#endif
}
