/* Hot loops are compiled a second time, to fewer instructions, for the x86 CPUs since 2013. */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__
#define FOR_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt,movbe,popcnt")))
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
