/*
 * The inner loop of PT decoding, 64 bytes at a time.
 *
 * Each byte is first classified as if a packet began there. Only the few packets with a payload
 * then have to be found one after the other, and that shows which bytes really are TNT and CYC.
 */
#include "util/pt/state.h"

#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define BLOCK_SIZE 64
#define HALF_SIZE 32
#define BLOCK_WORDS 8
/* A CYC that starts from here on is left to the next block, which sees what follows it. */
#define BLOCK_EDGE 62

_Static_assert(QUEUE_SLACK_OUTCOMES >= BLOCK_SIZE * PT_SHORT_TNT_BITS &&
		       QUEUE_SLACK_TARGETS >= BLOCK_SIZE / 2,
	       "a queue that is not full must have room for a block");

/* A bit for each byte, set if a packet that began there would be of that kind. */
struct classes {
	uint64_t odd, extended;
	uint64_t cyc, long_cyc;
	uint64_t tip, mtc, tsc;
};

struct block {
	const uint8_t *bytes;
	struct classes is;
	uint8_t sizes[BLOCK_SIZE]; /* of a TIP, MTC or TSC */

	uint64_t starts; /* of those packets */
	uint64_t rest;	 /* the bytes before ->end that are in none of them */
	unsigned int end;

	uint64_t outcome_masks[BLOCK_WORDS];
	uint32_t word_positions[BLOCK_WORDS]; /* the outcomes in the queue before each word's */
};

static inline VECTOR __m256i block_half(const struct block *block, unsigned int offset)
{
	return _mm256_loadu_si256((const __m256i *)(block->bytes + offset));
}

static inline VECTOR __m256i keep_bits(__m256i bytes, uint8_t mask)
{
	return _mm256_and_si256(bytes, _mm256_set1_epi8((char)mask));
}

static inline VECTOR __m256i high_nibbles(__m256i bytes)
{
	return keep_bits(_mm256_srli_epi16(bytes, 4), 0x0f);
}

static inline VECTOR __m256i look_up(const uint8_t table[16], __m256i nibbles)
{
	return _mm256_shuffle_epi8(
		_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table)), nibbles);
}

static inline VECTOR uint64_t bytes_equal(__m256i bytes, uint8_t value)
{
	return (uint32_t)_mm256_movemask_epi8(
		_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8((char)value)));
}

/* Zeroes the bytes whose bit in @selected is not set. */
static inline VECTOR __m256i select_bytes(__m256i bytes, uint32_t selected)
{
	const __m256i own_byte =
		_mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
	const __m256i own_bit = _mm256_set1_epi64x((int64_t)0x8040201008040201);
	__m256i spread = _mm256_shuffle_epi8(_mm256_set1_epi32((int)selected), own_byte);

	return _mm256_and_si256(bytes,
				_mm256_cmpeq_epi8(_mm256_and_si256(spread, own_bit), own_bit));
}

static inline VECTOR void block_classify_half(struct block *block, unsigned int offset)
{
	/* By high nibble, which is even for a TIP, 1 for TSC and 5 for MTC. */
	static const uint8_t sizes_by_nibble[16] = {
		[PT_OP_TSC >> 4] = PT_TSC_SIZE, [PT_OP_MTC >> 4] = PT_MTC_SIZE,
		[2 * PT_IP_UPDATE_16] = 3,	[2 * PT_IP_UPDATE_32] = 5,
		[2 * PT_IP_EXTEND_48] = 7,	[2 * PT_IP_UPDATE_48] = 7,
		[2 * PT_IP_FULL] = 9,
	};
	const uint8_t long_cyc = PT_OP_CYC | PT_CYC_CONTINUES;
	__m256i bytes = block_half(block, offset);
	__m256i sizes = look_up(sizes_by_nibble, high_nibbles(bytes));
	struct classes *is = &block->is;

	_mm256_storeu_si256((__m256i *)(block->sizes + offset), sizes);
	is->odd |= bytes_equal(keep_bits(bytes, 1), 1) << offset;
	is->extended |= bytes_equal(bytes, PT_OP_EXTENDED) << offset;
	is->cyc |= bytes_equal(keep_bits(bytes, PT_OP_CYC_MASK), PT_OP_CYC) << offset;
	is->long_cyc |= bytes_equal(keep_bits(bytes, long_cyc), long_cyc) << offset;
	is->tip |=
		(bytes_equal(keep_bits(bytes, PT_OP_IP_MASK), PT_OP_TIP) & ~bytes_equal(sizes, 0))
		<< offset;
	is->mtc |= bytes_equal(bytes, PT_OP_MTC) << offset;
	is->tsc |= bytes_equal(bytes, PT_OP_TSC) << offset;
}

/* The CYC packets that this loop does not take: over two bytes, at the edge, or perhaps cut. */
static inline VECTOR uint64_t block_difficult_cycs(const struct block *block,
						   const struct pt_config *config)
{
	uint64_t difficult = block->is.odd >> 1 | ~low_bits(BLOCK_EDGE);

	if (config->overflow_cuts_cyc)
		difficult |= (bytes_equal(block_half(block, 0), PT_EXT_OVF) |
			      bytes_equal(block_half(block, HALF_SIZE), PT_EXT_OVF) << HALF_SIZE) >>
				     2 &
			     block->is.extended >> 1;
	return block->is.long_cyc & difficult;
}

/* Steps from payload to payload until a packet that it cannot take, or that is one of @stops. */
static inline VECTOR void block_find_packets(struct block *block, uint64_t stops)
{
	const struct classes *is = &block->is;
	uint64_t known = (is->tip | is->mtc | is->tsc) & ~stops;
	uint64_t special = (is->odd & ~is->cyc) | is->extended | stops;
	/* A CYC's second byte is no packet, unless the first was only the end of a payload. */
	uint64_t certain = special & ~(is->long_cyc << 1);
	uint64_t ahead = certain;
	uint64_t payloads = 0;

	block->starts = 0;
	block->end = BLOCK_SIZE;
	while (ahead) {
		uint64_t first = ahead & -ahead;
		unsigned int start = _tzcnt_u64(ahead);

		if (!(known & first)) {
			block->end = start;
			break;
		}

		uint64_t next = first << block->sizes[start];

		block->starts |= first;
		payloads |= next - first;
		ahead = (certain & -next) | (special & next);
	}
	block->rest = _bzhi_u64(~payloads, block->end);
	if (block->starts) {
		unsigned int last = 63 - __builtin_clzll(block->starts);

		block->end = max_u64(block->end, last + block->sizes[last]);
	}
}

static inline VECTOR void block_mask_outcomes(struct block *block, unsigned int offset,
					      uint64_t tnts)
{
	/* The bits between a TNT's stop bit and its bit 0, by the nibble that has the stop bit. */
	static const uint8_t by_low[16] = { 0, 0, 0, 0, 2, 2, 2, 2, 6, 6, 6, 6, 6, 6, 6, 6 };
	static const uint8_t by_high[16] = { 0,	  14,  30,  30,	 62,  62,  62,	62,
					     126, 126, 126, 126, 126, 126, 126, 126 };
	__m256i bytes = select_bytes(block_half(block, offset), tnts >> offset);

	_mm256_storeu_si256((__m256i *)&block->outcome_masks[offset / 8],
			    _mm256_or_si256(look_up(by_low, keep_bits(bytes, 0x0f)),
					    look_up(by_high, high_nibbles(bytes))));
}

static inline VECTOR void block_queue_outcomes(struct block *block, struct flow_queue *queue,
					       struct flow_tail *tail)
{
	uint64_t tnts = block->rest & ~block->is.odd & ~((block->is.long_cyc & block->rest) << 1);

	block_mask_outcomes(block, 0, tnts);
	block_mask_outcomes(block, HALF_SIZE, tnts);
#pragma GCC unroll 8
	for (unsigned int i = 0; i < BLOCK_WORDS; i++) {
		uint64_t mask = block->outcome_masks[i];
		uint64_t word = load_le64(block->bytes + 8 * i);

		block->word_positions[i] = tail->outcomes;
		flow_queue_add_outcomes(queue, tail,
					_pext_u64(__builtin_bswap64(word), __builtin_bswap64(mask)),
					_mm_popcnt_u64(mask));
	}
}

/* Returns the last IP. */
static inline VECTOR uint64_t block_queue_targets(const struct block *block,
						  struct flow_queue *queue, struct flow_tail *tail,
						  uint64_t ip)
{
	for (uint64_t tips = block->starts & block->is.tip; tips; tips &= tips - 1) {
		struct flow_target *target = &queue->targets[tail->targets++];
		unsigned int start = _tzcnt_u64(tips);
		uint64_t earlier = _bzhi_u64(block->outcome_masks[start / 8], start % 8 * 8);

		ip = pt_ip_expand(ip, block->bytes[start] >> PT_IP_FORM_SHIFT,
				  load_le64(block->bytes + start + 1));
		target->address = ip;
		target->position = block->word_positions[start / 8] + _mm_popcnt_u64(earlier);
	}
	return ip;
}

/* The sum of the selected bytes, each shifted right. */
static inline VECTOR uint64_t block_sum(const struct block *block, uint64_t selected, int shift)
{
	__m256i sums = _mm256_setzero_si256();

	for (unsigned int offset = 0; offset < BLOCK_SIZE; offset += HALF_SIZE) {
		__m256i values = keep_bits(_mm256_srli_epi16(block_half(block, offset), shift),
					   0xff >> shift);

		sums = _mm256_add_epi64(sums,
					_mm256_sad_epu8(select_bytes(values, selected >> offset),
							_mm256_setzero_si256()));
	}

	__m128i pair =
		_mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));

	return _mm_cvtsi128_si64(pair) + _mm_extract_epi64(pair, 1);
}

static inline VECTOR void block_advance_clock(const struct block *block, struct pt_decoder *decoder)
{
	struct pt_clock *clock = &decoder->clock;
	uint64_t cycs = block->rest & block->is.cyc;

	for (uint64_t marks = block->starts & ~block->is.tip; marks; marks &= marks - 1) {
		const uint8_t *packet = block->bytes + _tzcnt_u64(marks);

		if (*packet == PT_OP_TSC)
			pt_clock_take_tsc(clock, load_le64(packet) >> 8, decoder->base.reference);
		else if (clock->has_tma)
			pt_clock_take_mtc(clock, packet[1]);
		else
			continue;
		/* Cycles are counted from the last of these. */
		cycs &= -(marks & -marks);
	}
	if (cycs)
		clock->cycles += block_sum(block, cycs, PT_CYC_SHIFT) +
				 (block_sum(block, (cycs & block->is.long_cyc) << 1, 1)
				  << (8 - PT_CYC_SHIFT));
}

static VECTOR size_t pt_scan_avx2(struct pt_decoder *decoder, const uint8_t *bytes, size_t size,
				  uint64_t position)
{
	struct flow_queue *queue = &decoder->base.walker->queue;
	struct flow_tail tail = queue->tail;
	uint64_t time_due =
		decoder->next_time_position - min_u64(position, decoder->next_time_position);
	uint64_t ip = decoder->last_ip;
	size_t used = 0;

	while (used + BLOCK_SIZE + PT_MAX_PACKET_SIZE < size && !flow_tail_is_full(&tail)) {
		struct block block;
		uint64_t due = ~low_bits(min_u64(time_due - min_u64(used, time_due), BLOCK_SIZE));

		block.bytes = bytes + used;
		block.is = (struct classes){ 0 };
		block_classify_half(&block, 0);
		block_classify_half(&block, HALF_SIZE);
		block_find_packets(&block,
				   block_difficult_cycs(&block, decoder->config) |
					   ((block.is.cyc | block.is.mtc | block.is.tsc) & due));
		block_queue_outcomes(&block, queue, &tail);
		ip = block_queue_targets(&block, queue, &tail, ip);
		block_advance_clock(&block, decoder);
		used += block.end;
		if (block.end < BLOCK_EDGE)
			break;
	}
	queue->tail = tail;
	decoder->last_ip = ip;
	return used;
}

pt_scanner *pt_vector_scanner(void)
{
	/* Before Zen 3, AMD's pext takes longer than all the rest together. */
	bool is_fast = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
		       !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");

	return is_fast ? pt_scan_avx2 : NULL;
}
#else
pt_scanner *pt_vector_scanner(void)
{
	return NULL;
}
#endif
