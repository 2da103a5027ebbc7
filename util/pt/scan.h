/*
 * What the vector scanners share: how a byte is classified, and what they do with timing packets.
 *
 * A scanner takes a block of bytes at a time. Each byte is first sized as if a packet began there.
 * That links it to a later one, and following all these links at once shows which bytes really
 * begin packets. Masks then have a bit for each byte of the block.
 */
#pragma once

#include <immintrin.h>

#include "util/base/avx2.h"
#include "util/pt/state.h"

#define AVX2_STEP ALWAYS_INLINE FOR_AVX2

#define MASK_BITS 64
#define YMM_SIZE 32
#define LANE_SIZE 16
#define WORD_SIZE 8

/*
 * What a packet is that begins with a byte: the bits that both of its nibbles allow. The size of a
 * packet that no scanner takes may be wrong, since the scan ends there.
 */
enum byte_class {
	ONE_MORE_BYTE = 0x01, /* MTC, or a CYC that goes on */
	IP_SIZE = 0x06,
	IS_TOGGLE = 0x40, /* TIP.PGE or TIP.PGD */
	IS_TIP = 0x80,
};

static const uint8_t class_by_low_nibble[LANE_SIZE] = {
	[PT_OP_TIP] = IS_TIP | IP_SIZE,
	[PT_OP_TIP_PGD] = IS_TOGGLE | IP_SIZE,
	[PT_OP_MTC & 0x0f] = ONE_MORE_BYTE,
	[PT_OP_CYC | PT_CYC_CONTINUES] = ONE_MORE_BYTE,
	[PT_OP_CYC | PT_CYC_CONTINUES | 1 << PT_CYC_SHIFT] = ONE_MORE_BYTE,
};

/* An IP's form, and then a bit that is clear in TIP and TIP.PGD, and set in TIP.PGE. */
#define IP_FORM(form, size) \
	[2 * (form)] = IS_TIP | IS_TOGGLE | (size), [2 * (form) + 1] = IS_TOGGLE | (size)

/* ONE_MORE_BYTE is to be added to each. */
static const uint8_t class_by_high_nibble[LANE_SIZE] = {
	[2 * PT_IP_SUPPRESSED] = IS_TOGGLE, IP_FORM(PT_IP_UPDATE_16, 2),
	IP_FORM(PT_IP_UPDATE_32, 4),	    IP_FORM(PT_IP_EXTEND_48, 6),
	IP_FORM(PT_IP_UPDATE_48, 6),
};

/*
 * The address of @count times @value. There are more constants than registers, and gcc would make
 * each anew in the loop. One that may seem to change stays in memory, as an operand.
 */
#define IN_MEMORY(type, count, value)                                                    \
	({                                                                               \
		static type constant[count] __attribute__((                              \
			used, aligned(sizeof(type) * (count)))) = { [0 ...(count) - 1] = \
									    (value) };   \
		constant;                                                                \
	})

/* The bits below the lowest one of @mask; all if it has none. */
AVX2_STEP uint64_t bits_before(uint64_t mask)
{
	return ~mask & (mask - 1);
}

AVX2_STEP __m256i load_ymm(const uint8_t *bytes)
{
	return _mm256_loadu_si256((const __m256i *)bytes);
}

/* Zeroes the bytes whose bit in @selected is not set. */
AVX2_STEP __m256i select_bytes(__m256i bytes, uint32_t selected)
{
	const __m256i own_byte =
		_mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
	const __m256i own_bit = _mm256_set1_epi64x((int64_t)0x8040201008040201);
	__m256i spread = _mm256_shuffle_epi8(_mm256_set1_epi32((int)selected), own_byte);

	return bytes & _mm256_cmpeq_epi8(spread & own_bit, own_bit);
}

/* The sum of the selected bytes, each shifted right. */
AVX2_STEP uint64_t sum_bytes(const uint8_t *bytes, uint32_t selected, int shift)
{
	__m256i values =
		_mm256_srli_epi16(load_ymm(bytes), shift) & _mm256_set1_epi8((char)(0xff >> shift));
	__m256i sums = _mm256_sad_epu8(select_bytes(values, selected), _mm256_setzero_si256());
	__m128i pair =
		_mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));

	return _mm_cvtsi128_si64(pair) + _mm_extract_epi64(pair, 1);
}

AVX2_STEP uint64_t sum_cycles(const uint8_t *bytes, uint32_t cycs)
{
	uint32_t long_cycs = cycs & _mm256_movemask_epi8(_mm256_slli_epi16(
					    load_ymm(bytes), 7 - __builtin_ctz(PT_CYC_CONTINUES)));

	return sum_bytes(bytes, cycs, PT_CYC_SHIFT) +
	       (sum_bytes(bytes + 1, long_cycs, 1) << (8 - PT_CYC_SHIFT));
}

/* The places of the packets of one type, in each block that has any. */
struct packet_list {
	size_t count;
	struct block_packets {
		const uint8_t *bytes;
		uint64_t starts;
	} blocks[DECODER_COARSE_TIME_BYTES / YMM_SIZE + 1];
};

AVX2_STEP void packet_list_add(struct packet_list *list, const uint8_t *bytes, uint64_t starts)
{
	list->blocks[list->count] = (struct block_packets){ bytes, starts };
	list->count += starts != 0;
}

/*
 * The last TSC, and the MTC and CYC packets since. They are taken when the scan ends, which keeps
 * calls and unpredictable branches out of it, and spares adding up the cycles before the last MTC.
 */
struct scan_timing {
	const uint8_t *due; /* from there on, a timing packet ends the scan */
	uint64_t tsc;	    /* its payload, or else what the clock had */
	bool has_tsc;
	struct packet_list mtcs, cycs;
};

AVX2_STEP void timing_start(struct scan_timing *timing, const struct pt_decoder *decoder,
			    const uint8_t *bytes, size_t size, uint64_t position)
{
	uint64_t due = decoder->next_time_position - min_u64(position, decoder->next_time_position);

	timing->due = bytes;
	if (!decoder->base.walker->timer)
		timing->due += min_u64(due, min_u64(size, DECODER_COARSE_TIME_BYTES));
	timing->tsc = decoder->clock.tsc;
	timing->has_tsc = false;
	timing->mtcs.count = timing->cycs.count = 0;
}

/* The bytes of a block that would begin these packets. */
struct timing_bytes {
	uint64_t tscs, mtcs;
	uint64_t cycs; /* but for those of over two bytes, and those that an OVF may have cut */
};

/*
 * Finds them in the block at @first. @load reads a vector, and each scanner has its own
 * EVERY_BYTE(), bytes_equal() and bytes_with().
 */
#define timing_find(load, first, decoder)                                                  \
	({                                                                                 \
		__auto_type own = load(first);                                             \
		__auto_type second = load((first) + 1);                                    \
		__auto_type difficult = bytes_with(second, 1);                             \
                                                                                           \
		if (pt_has_erratum(decoder, ERRATUM_SKD007))                               \
			difficult |= bytes_equal(second, PT_OP_EXTENDED) &                 \
				     bytes_equal(load((first) + 2), PT_EXT_OVF);           \
		(struct timing_bytes){                                                     \
			.tscs = bytes_equal(own, PT_OP_TSC),                               \
			.mtcs = bytes_equal(own, PT_OP_MTC),                               \
			.cycs = bytes_equal(EVERY_BYTE(PT_OP_CYC_MASK) & own, PT_OP_CYC) & \
				~(difficult & bytes_with(own, PT_CYC_CONTINUES)),          \
		};                                                                         \
	})

/*
 * Takes the timing packets among the @others of the block at @bytes. Returns a mask whose lowest
 * bit, if any, is the packet that ends the scan.
 */
AVX2_STEP uint64_t timing_take(struct scan_timing *timing, const uint8_t *bytes, uint64_t others,
			       struct timing_bytes found)
{
	uint64_t timely = others;

	if (unlikely(timing->due - bytes < MASK_BITS))
		timely = bytes < timing->due ? _bzhi_u64(others, timing->due - bytes) : 0;

	uint64_t stops = others & ~(timely & (found.tscs | found.mtcs | found.cycs));
	uint64_t taken = others & bits_before(stops);

	for (uint64_t tscs = taken & found.tscs; unlikely(tscs); tscs &= tscs - 1) {
		uint64_t payload = load_le64(bytes + _tzcnt_u64(tscs)) >> 8;

		if (pt_tsc_leaps(timing->tsc, payload)) {
			stops |= tscs;
			taken &= bits_before(tscs);
			break;
		}
		timing->tsc = payload;
		timing->has_tsc = true;
		timing->mtcs.count = timing->cycs.count = 0;
		taken &= ~bits_before(tscs);
	}
	packet_list_add(&timing->mtcs, bytes, taken & found.mtcs);
	packet_list_add(&timing->cycs, bytes, taken & found.cycs);
	return stops;
}

/* @first is where the scan began. */
AVX2_STEP void timing_finish(const struct scan_timing *timing, struct pt_decoder *decoder,
			     const uint8_t *first)
{
	struct pt_clock *clock = &decoder->clock;

	if (timing->has_tsc)
		pt_clock_take_tsc(clock, timing->tsc, decoder->base.reference);
	for (size_t i = 0; i < timing->mtcs.count && clock->has_tma; i++) {
		const struct block_packets *block = &timing->mtcs.blocks[i];

		for (uint64_t starts = block->starts; starts; starts &= starts - 1) {
			first = block->bytes + _tzcnt_u64(starts);
			pt_clock_take_mtc(clock, first[1]);
		}
	}
	/* Cycles are counted from the last MTC. */
	for (size_t i = timing->cycs.count; i--;) {
		const struct block_packets *block = &timing->cycs.blocks[i];
		size_t skipped = first > block->bytes ? first - block->bytes : 0;

		if (skipped >= MASK_BITS)
			break;

		uint64_t cycs = block->starts >> skipped << skipped;

		clock->cycles += sum_cycles(block->bytes, cycs);
		if (cycs >> YMM_SIZE)
			clock->cycles += sum_cycles(block->bytes + YMM_SIZE, cycs >> YMM_SIZE);
	}
}
