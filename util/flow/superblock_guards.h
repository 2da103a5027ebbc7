/* Checks the guards of a superblock against the queue and the return stack. */
#pragma once

#include "util/base/avx2.h"
#include "util/flow/superblock.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* How many guards of each kind hold, from the first on. Those past the exit may count too. */
struct held_guards {
	unsigned int targets, pops;
};

ALWAYS_INLINE struct held_guards guards_check_plainly(const struct superblock_guards *guards,
						      const struct superblock_exit *exit,
						      const uint64_t *addresses,
						      const uint16_t *marks, uint16_t start,
						      const uint32_t *top)
{
	unsigned int i = 0, pops = 0;

	while (i < exit->targets && addresses[i] == guards->addresses[i] &&
	       !((marks[i] - start - guards->marks[i]) & guards->strict_bits[i]))
		i++;
	while (pops < exit->pops &&
	       (!(guards->guarded_pops >> pops & 1) || *(top - pops) == guards->return_sites[pops]))
		pops++;
	return (struct held_guards){ i, pops };
}

#ifdef __x86_64__
_Static_assert(SUPERBLOCK_MAX_TARGETS == 8 && SUPERBLOCK_MAX_POPS == 4, "they fill the vectors");

/* A bit for each of four addresses that is as expected. */
static inline FOR_AVX2 unsigned int addresses_equal(const uint64_t *actual,
						    const uint64_t *expected)
{
	return _mm256_movemask_pd(_mm256_castsi256_pd(
		_mm256_cmpeq_epi64(_mm256_loadu_si256((const __m256i *)actual),
				   _mm256_load_si256((const __m256i *)expected))));
}

static inline FOR_AVX2 struct held_guards guards_check_avx2(const struct superblock_guards *guards,
							    const uint64_t *addresses,
							    const uint16_t *marks, uint16_t start,
							    const uint32_t *top)
{
	__m128i due = _mm_add_epi16(_mm_set1_epi16((short)start),
				    _mm_load_si128((const __m128i *)guards->marks));
	__m128i lateness = _mm_sub_epi16(_mm_loadu_si128((const __m128i *)marks), due);
	__m128i is_timely =
		_mm_cmpeq_epi16(lateness & _mm_load_si128((const __m128i *)guards->strict_bits),
				_mm_setzero_si128());
	unsigned int targets = _mm_movemask_epi8(_mm_packs_epi16(is_timely, is_timely)) &
			       (addresses_equal(addresses, guards->addresses) |
				addresses_equal(addresses + 4, guards->addresses + 4) << 4);
	/* One load of all four would have to wait until the last pushes have reached the cache. */
	__m128i sites = _mm_setr_epi32(top[0], top[-1], top[-2], top[-3]);
	unsigned int pops = _mm_movemask_ps(_mm_castsi128_ps(
		_mm_cmpeq_epi32(sites, _mm_load_si128((const __m128i *)guards->return_sites))));

	return (struct held_guards){ _tzcnt_u32(~targets),
				     _tzcnt_u32(~pops & guards->guarded_pops) };
}
#endif

/* The superblock starts at @target and @position of @queue. */
ALWAYS_INLINE struct held_guards guards_check(const struct superblock_guards *guards,
					      const struct superblock_exit *exit,
					      const struct flow_queue *queue, size_t target,
					      size_t position, const uint32_t *top,
					      UNUSED bool has_avx2)
{
	const uint64_t *addresses = &queue->addresses[target];
	const uint16_t *marks = &queue->marks[target];

#ifdef __x86_64__
	if (has_avx2)
		return guards_check_avx2(guards, addresses, marks, target_mark(position, 0), top);
#endif
	return guards_check_plainly(guards, exit, addresses, marks, target_mark(position, 0), top);
}
