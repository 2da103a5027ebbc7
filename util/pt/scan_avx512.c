/*
 * The inner loop of PT decoding, 64 bytes at a time; see scan.h.
 *
 * How many TNTs and TIPs a block has cannot be predicted. So the loop only packs each kind into a
 * list, and when it ends, each list is converted in a loop of its own with all lanes in use.
 */
#ifdef __x86_64__
#include "util/pt/scan.h"

#define STEP ALWAYS_INLINE FOR_AVX512

#define BLOCK_SIZE 64
#define WORDS (BLOCK_SIZE / WORD_SIZE)
#define TIPS_AT_ONCE (2 * WORDS)
#define ONE_IN_EACH_BYTE UINT64_C(0x0101010101010101)
/* The truth table of "a ? b : c", for _mm512_ternarylogic_epi64(). */
#define CHOOSE_BITS 0xca

_Static_assert(QUEUE_SLACK_OUTCOMES >= BLOCK_SIZE * PT_SHORT_TNT_BITS &&
		       QUEUE_SLACK_TARGETS >= BLOCK_SIZE + TIPS_AT_ONCE,
	       "a queue that is not full must have room for a block");

#define EVERY_BYTE(value) _mm512_load_si512(IN_MEMORY(uint8_t, BLOCK_SIZE, value))
#define MASK(value) (*IN_MEMORY(__mmask64, 1, value))
#define bytes_equal(bytes, value) _mm512_cmpeq_epi8_mask(bytes, EVERY_BYTE(value))
/* A mask of the bytes that have any of @bits. */
#define bytes_with(bytes, bits) _mm512_test_epi8_mask(bytes, EVERY_BYTE(bits))

STEP __m512i every_byte(unsigned int value)
{
	return _mm512_set1_epi8((char)value);
}

STEP __m512i every_word(uint64_t value)
{
	return _mm512_set1_epi64((int64_t)value);
}

/* Each byte has its number within its word. */
STEP __m512i byte_numbers(void)
{
	return every_word(0x0706050403020100);
}

/* Each byte has the number of its word, times @factor. */
STEP __m512i word_numbers(int64_t factor)
{
	return _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7) * (int64_t)(factor * ONE_IN_EACH_BYTE);
}

STEP __m512i look_up(const uint8_t table[LANE_SIZE], __m512i nibbles)
{
	return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table)),
				   nibbles);
}

/* The bytes of @table at @places, of which only the low six bits count. */
STEP __m512i bytes_at(__m512i table, __m512i places)
{
	return _mm512_permutexvar_epi8(places, table);
}

/*
 * The bytes that begin packets, if the first is at *@start, which all its bytes tell. Moves that on
 * into the next block.
 *
 * No packet is longer than a word. So within each word, every byte learns which bytes its chain of
 * packets passes, and where it enters the next word; each round doubles the packets that it knows
 * of. Then the same doubling leads from word to word.
 */
STEP uint64_t follow_packets(__m512i payload_sizes, __m512i *start)
{
	/* A link that leaves its word has the top bit, for which a shuffle gives 0. */
	__m512i biased = _mm512_add_epi8(byte_numbers(), every_byte(0x80 - WORD_SIZE + 1));
	__m512i to_own_word = ~word_numbers(WORD_SIZE) & every_byte(WORD_SIZE);
	__m512i links = _mm512_add_epi8(payload_sizes, biased) ^ to_own_word;
	__m512i passed = every_word(0x8040201008040201);

#pragma GCC unroll 3
	for (unsigned int known = 1; known < WORD_SIZE; known *= 2) {
		passed |= _mm512_shuffle_epi8(passed, links);
		links = _mm512_max_epu8(links, _mm512_shuffle_epi8(links, links));
	}

	__m512i after_one = (links & every_byte(WORD_SIZE - 1)) |
			    _mm512_add_epi8(word_numbers(WORD_SIZE), every_byte(WORD_SIZE));
	__m512i after_two = bytes_at(after_one, after_one);
	__m512i after_four = bytes_at(after_two, after_two);
	/* Byte N goes on by N words. */
	__m512i entries = _mm512_mask_permutexvar_epi8(*start, MASK(0xaa), *start, after_one);

	entries = _mm512_mask_permutexvar_epi8(entries, MASK(0xcc), entries, after_two);
	entries = _mm512_mask_permutexvar_epi8(entries, MASK(0xf0), entries, after_four);
	*start = bytes_at(after_four, bytes_at(after_four, *start));
	return _mm_cvtsi128_si64(_mm512_castsi512_si128(bytes_at(passed, entries)));
}

struct block {
	const uint8_t *bytes;
	uint64_t tnts; /* and PADs */
	uint64_t tips; /* also TIP.PGE and TIP.PGD */
	uint64_t others;
};

STEP struct block block_parse(const uint8_t *first, __m512i *start)
{
	__m512i bytes = _mm512_loadu_si512(first);
	__m512i classes =
		look_up(class_by_low_nibble, bytes & every_byte(0x0f)) &
		(look_up(class_by_high_nibble, _mm512_srli_epi16(bytes, 4) & every_byte(0x0f)) |
		 every_byte(ONE_MORE_BYTE));
	__m512i sizes =
		_mm512_mask_mov_epi8(classes & every_byte(IP_SIZE | ONE_MORE_BYTE),
				     bytes_equal(bytes, PT_OP_TSC), EVERY_BYTE(PT_TSC_SIZE - 1));
	uint64_t starts = follow_packets(sizes, start);
	uint64_t no_tnts = bytes_with(bytes, 1) | bytes_equal(bytes, PT_OP_EXTENDED);
	uint64_t tips = starts & bytes_with(classes, IS_TIP | IS_TOGGLE);

	return (struct block){ first, starts & ~no_tnts, tips, starts & no_tnts & ~tips };
}

/* What the loop has packed. The TIPs are in the queue, as words in the place of their addresses. */
struct packed {
	struct flow_tail tail; /* with the counts that the queue's will have */
	uint8_t *tnts_end;
};

/* By the six top bits of a TNT: a value for how many outcomes it has. */
#define BY_OUTCOMES(value)                                                                         \
	{                                                                                          \
		[1] = value(1), [2 ... 3] = value(2), [4 ... 7] = value(3), [8 ... 15] = value(4), \
		[16 ... 31] = value(5), [32 ... 63] = value(6)                                     \
	}
#define AS_MARK(count) ((count) << TARGET_KIND_BITS)
#define AS_MASK(count) (((1 << (count)) - 1) << 1)

/* Stores eight TIPs, each as a word: its header, and its payload in the top six bytes. */
STEP void pack_tips(uint64_t *words, const uint8_t *first, __m512i places, unsigned int skipped)
{
	__m512i starts = bytes_at(places, _mm512_add_epi8(word_numbers(1), every_byte(skipped)));

	_mm512_storeu_si512(words, _mm512_permutex2var_epi8(
					   _mm512_loadu_si512(first),
					   _mm512_add_epi8(starts, every_word(0x0605040302010000)),
					   _mm512_loadu_si512(first + BLOCK_SIZE)));
}

/*
 * A TIP's mark is the sum of @in_word, which has a part for each byte, and @of_word, which has one
 * for each word.
 */
STEP void block_pack_tips(const struct block *block, struct flow_queue *queue, size_t target,
			  __m512i in_word, __m512i of_word)
{
	for (uint64_t tips = block->tips; tips;
	     tips = _pdep_u64(UINT64_MAX << TIPS_AT_ONCE, tips), target += TIPS_AT_ONCE) {
		__m512i places =
			_mm512_maskz_compress_epi8(tips, byte_numbers() | word_numbers(WORD_SIZE));
		__m512i wide = _mm512_cvtepu8_epi16(_mm512_castsi512_si256(places));
		__m512i marks = _mm512_add_epi16(
			_mm512_maskz_permutexvar_epi8(MASK(0x55 * ONE_IN_EACH_BYTE), wide, in_word),
			_mm512_permutexvar_epi16(_mm512_srli_epi16(wide, 1) & _mm512_set1_epi16(~3),
						 of_word));

		_mm256_storeu_si256((__m256i *)&queue->marks[target],
				    _mm512_castsi512_si256(marks));
		pack_tips(&queue->addresses[target], block->bytes, places, 0);
		pack_tips(&queue->addresses[target + WORDS], block->bytes, places, WORDS);
	}
}

STEP void block_pack(const struct block *block, struct flow_queue *queue, struct packed *packed)
{
	static const uint8_t mark_steps[BLOCK_SIZE] = BY_OUTCOMES(AS_MARK);
	static const uint8_t kinds[BLOCK_SIZE] = {
		[PT_OP_TIP_PGD] = TARGET_LEAVE,
		[PT_OP_TIP_PGD | 1 << PT_IP_FORM_SHIFT] = TARGET_LEAVE,
		[PT_OP_TIP_PGE] = TARGET_ENABLE,
		[PT_OP_TIP_PGE | 1 << PT_IP_FORM_SHIFT] = TARGET_ENABLE,
	};
	__m512i bytes = _mm512_loadu_si512(block->bytes);
	__m512i steps = _mm512_maskz_permutexvar_epi8(block->tnts, _mm512_srli_epi16(bytes, 2),
						      _mm512_loadu_si512(mark_steps));
	uint64_t tnts = _mm512_test_epi8_mask(steps, steps);
	/* This makes each byte the sum of those up to it in its word. */
	__m512i in_word = _mm512_mullo_epi64(steps, every_word(ONE_IN_EACH_BYTE));
	/* Each word gets the last sums of the words before it, and the first those of all. */
	__m512i earlier = _mm512_sad_epu8(
		_mm512_maskz_permutexvar_epi8(MASK(0x7f3f1f0f070301ff),
					      every_word(0x3f372f271f170f07), in_word),
		_mm512_setzero_si512());
	__m512i first = every_word(target_mark(packed->tail.outcomes, 0));

	_mm512_storeu_si512(packed->tnts_end, _mm512_maskz_compress_epi8(tnts, bytes));
	block_pack_tips(block, queue, packed->tail.targets,
			in_word | bytes_at(_mm512_loadu_si512(kinds), bytes),
			_mm512_mask_add_epi64(first, MASK(0xfe), first, earlier));
	packed->tnts_end += _mm_popcnt_u64(tnts);
	packed->tail.targets += _mm_popcnt_u64(block->tips);
	packed->tail.outcomes +=
		_mm_cvtsi128_si32(_mm512_castsi512_si128(earlier)) >> TARGET_KIND_BITS;
}

/* There is room for a block after @end. */
STEP void queue_tnts(struct flow_queue *queue, const uint8_t *tnts, uint8_t *end)
{
	static const uint8_t outcome_bits[BLOCK_SIZE] = BY_OUTCOMES(AS_MASK);
	struct flow_tail tail = queue->tail;

	memset(end, 0, BLOCK_SIZE);
	for (; tnts < end; tnts += BLOCK_SIZE) {
		/* The oldest outcomes are to come highest. */
		__m512i bytes = _mm512_shuffle_epi8(_mm512_loadu_si512(tnts),
						    (byte_numbers() | word_numbers(WORD_SIZE)) ^
							    every_byte(WORD_SIZE - 1));
		uint64_t words[WORDS], masks[WORDS];

		_mm512_storeu_si512(words, bytes);
		_mm512_storeu_si512(masks, bytes_at(_mm512_loadu_si512(outcome_bits),
						    _mm512_srli_epi16(bytes, 2)));
		/* Loads take fewer instructions than the extractions that a compiler prefers. */
		__asm__("" : "+m"(words), "+m"(masks));
#pragma GCC unroll 8
		for (unsigned int i = 0; i < WORDS; i++)
			flow_queue_append(queue, &tail, _pext_u64(words[i], masks[i]),
					  _mm_popcnt_u64(masks[i]));
	}
	queue->tail = tail;
}

/* Eight IPs, of which only the bits in ->given are known. */
struct partial_ips {
	__m512i ips, given;
};

/* Each learns from the one that is @distance before it. */
#define learn_from_earlier(partial, distance)                                                      \
	({                                                                                         \
		const __m512i none = _mm512_setzero_si512();                                       \
		(partial).ips = _mm512_ternarylogic_epi64(                                         \
			(partial).given, (partial).ips,                                            \
			_mm512_alignr_epi64((partial).ips, none, WORDS - (distance)),              \
			CHOOSE_BITS);                                                              \
		(partial).given |= _mm512_alignr_epi64((partial).given, none, WORDS - (distance)); \
	})

/* Turns the packed TIPs up to @end into addresses. Returns the last IP. */
STEP uint64_t queue_tips(struct flow_queue *queue, size_t end, uint64_t last_ip)
{
	static const uint64_t given_by_form[WORDS] = {
		[PT_IP_UPDATE_16] = UINT16_MAX,
		[PT_IP_UPDATE_32] = UINT32_MAX,
		[PT_IP_EXTEND_48] = UINT64_MAX,
		[PT_IP_UPDATE_48] = UINT64_MAX >> 16,
	};
	__m512i last = every_word(last_ip);

	/* These count as suppressed, and so leave the last IP as it is. */
	memset(&queue->addresses[end], 0, BLOCK_SIZE);
	for (size_t target = queue->tail.targets; target < end; target += WORDS) {
		__m512i words = _mm512_loadu_si512(&queue->addresses[target]);
		struct partial_ips partial = {
			_mm512_srai_epi64(words, 16),
			_mm512_permutexvar_epi64(_mm512_srli_epi64(words, PT_IP_FORM_SHIFT),
						 _mm512_loadu_si512(given_by_form)),
		};
		__mmask8 suppressed = _mm512_testn_epi64_mask(partial.given, partial.given);

		learn_from_earlier(partial, 1);
		learn_from_earlier(partial, 2);
		learn_from_earlier(partial, 4);

		__m512i ips =
			_mm512_ternarylogic_epi64(partial.given, partial.ips, last, CHOOSE_BITS);

		_mm512_storeu_si512(
			&queue->addresses[target],
			_mm512_mask_mov_epi64(ips, suppressed, every_word(FLOW_NO_ADDRESS)));
		last = _mm512_permutexvar_epi64(every_word(WORDS - 1), ips);
	}
	queue->tail.targets = end;
	return _mm_cvtsi128_si64(_mm512_castsi512_si128(last));
}

FOR_AVX512 size_t pt_scan_avx512(struct pt_decoder *decoder, const uint8_t *bytes, size_t size,
				 uint64_t position)
{
	const size_t reach = 2 * BLOCK_SIZE + PT_MAX_PACKET_SIZE;
	struct flow_queue *queue = &decoder->base.walker->queue;
	/* Each of them has an outcome. */
	uint8_t tnts[QUEUE_OUTCOMES + 2 * BLOCK_SIZE];
	struct packed packed = { queue->tail, tnts };
	__m512i start = _mm512_setzero_si512();
	struct scan_timing timing;
	size_t used = 0;

	if (size <= reach || flow_tail_is_full(&queue->tail))
		return pt_scan_avx2(decoder, bytes, size, position);

	timing_start(&timing, decoder, bytes, size, position);
	for (struct block next = block_parse(bytes, &start);;) {
		struct block block = next;
		uint64_t stops = 0;

		/* A block ahead, so that the branches below do not wait for it. */
		next = block_parse(block.bytes + BLOCK_SIZE, &start);
		if (unlikely(block.others)) {
			stops = timing_take(&timing, block.bytes, block.others,
					    timing_find(_mm512_loadu_si512, block.bytes, decoder));
			block.tnts &= bits_before(stops);
			block.tips &= bits_before(stops);
		}
		block_pack(&block, queue, &packed);
		if (unlikely(stops)) {
			used += _tzcnt_u64(stops);
			break;
		}
		used += BLOCK_SIZE;
		if (unlikely(used + reach >= size || flow_tail_is_full(&packed.tail))) {
			used += _tzcnt_u64(next.tnts | next.tips | next.others);
			break;
		}
	}
	timing_finish(&timing, decoder, bytes);
	queue_tnts(queue, tnts, packed.tnts_end);
	decoder->last_ip = queue_tips(queue, packed.tail.targets, decoder->last_ip);
	return used;
}
#endif
