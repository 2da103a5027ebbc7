/* Random numbers that a seed determines on every host (SplitMix64). */
#pragma once

#include "util/base/common.h"

struct random {
	uint64_t state;
};

static inline uint64_t random_next(struct random *random)
{
	uint64_t value = random->state += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

static inline uint64_t random_below(struct random *random, uint64_t limit)
{
	return (__uint128_t)random_next(random) * limit >> 64;
}

static inline uint64_t random_between(struct random *random, uint64_t least, uint64_t most)
{
	return least + random_below(random, most - least + 1);
}

static inline bool random_one_in(struct random *random, uint64_t odds)
{
	return !random_below(random, odds);
}

#define random_item(random, array) ((array)[random_below(random, ARRAY_SIZE(array))])
