/* The inner loop of PT decoding, 32 bytes at a time; see scan.h. */
#ifdef __x86_64__
#include "util/pt/scan.h"

#define STEP AVX2_STEP

#define BLOCK_SIZE YMM_SIZE
/* With this added, a link that leaves its lane has the top bit, for which a shuffle gives 0. */
#define LINK_BIAS (0x80 - LANE_SIZE)

_Static_assert(QUEUE_SLACK_OUTCOMES >= BLOCK_SIZE * PT_SHORT_TNT_BITS &&
		       QUEUE_SLACK_TARGETS >= BLOCK_SIZE,
	       "a queue that is not full must have room for a block");

/* Its masks have a bit for each byte that begins a packet of that kind. */
struct scan_block {
	const uint8_t *bytes;
	uint32_t tnts; /* and PADs */
	uint32_t tips; /* also TIP.PGE and TIP.PGD */
	uint32_t others;
	unsigned int overhang; /* of its last packet, into the next block */
};

STEP uint32_t top_bits(__m256i bytes)
{
	return _mm256_movemask_epi8(bytes);
}

STEP __m256i load_lanes(const uint8_t lane[LANE_SIZE])
{
	return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)lane));
}

#define EVERY_BYTE(value) load_ymm(IN_MEMORY(uint8_t, BLOCK_SIZE, value))
#define keep_bits(bytes, mask) ((bytes)&EVERY_BYTE(mask))
/* All ones in the bytes that are @value. */
#define match(bytes, value) _mm256_cmpeq_epi8(bytes, EVERY_BYTE(value))
#define bytes_equal(bytes, value) top_bits(match(bytes, value))
/* A mask of the bytes that have @flag, which is one bit. */
#define bytes_with(bytes, flag) top_bits(_mm256_slli_epi16(bytes, 7 - __builtin_ctz(flag)))

STEP __m256i high_nibbles(__m256i bytes)
{
	return keep_bits(_mm256_srli_epi16(bytes, 4), 0x0f);
}

STEP __m256i look_up(const uint8_t table[LANE_SIZE], __m256i nibbles)
{
	return _mm256_shuffle_epi8(load_lanes(table), nibbles);
}

/*
 * The bytes that begin packets, if the first is at *@start. Moves that on into the next block.
 *
 * Within each lane, every byte learns where its chain of packets leaves the lane, and which bytes
 * it passes. Each round doubles the packets that it knows of.
 */
STEP uint32_t follow_packets(__m256i payload_sizes, unsigned int *start)
{
	static const uint8_t after[] = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16 };
	static const uint8_t low_bit[LANE_SIZE] = { 1, 2, 4, 8, 16, 32, 64, 128 };
	static const uint8_t high_bit[LANE_SIZE] = { [8] = 1, 2, 4, 8, 16, 32, 64, 128 };
	__m256i links = _mm256_add_epi8(
		payload_sizes, _mm256_add_epi8(load_lanes(after), _mm256_set1_epi8(LINK_BIAS)));
	__m256i low = load_lanes(low_bit), high = load_lanes(high_bit);
	uint8_t exits[BLOCK_SIZE];
	uint16_t passed[BLOCK_SIZE];

#pragma GCC unroll 4
	for (unsigned int known = 1; known < LANE_SIZE; known *= 2) {
		low |= _mm256_shuffle_epi8(low, links);
		high |= _mm256_shuffle_epi8(high, links);
		links = _mm256_max_epu8(links, _mm256_shuffle_epi8(links, links));
	}
	/* No payload is longer than half a lane, so only starts in the first halves matter. */
	_mm256_storeu_si256((__m256i *)passed, _mm256_unpacklo_epi8(low, high));
	_mm256_storeu_si256((__m256i *)exits, keep_bits(links, LANE_SIZE - 1));

	unsigned int first = *start, second = exits[first];

	*start = exits[LANE_SIZE + second];
	return passed[first] | (uint32_t)passed[LANE_SIZE / 2 + second] << LANE_SIZE;
}

STEP __m256i classify(__m256i bytes)
{
	return look_up(class_by_low_nibble, keep_bits(bytes, 0x0f)) &
	       _mm256_shuffle_epi8(load_lanes(class_by_high_nibble) |
					   _mm256_set1_epi8(ONE_MORE_BYTE),
				   high_nibbles(bytes));
}

/* Its first packet begins at @start. */
STEP struct scan_block block_parse(const uint8_t *first, unsigned int start)
{
	__m256i bytes = load_ymm(first);
	__m256i classes = classify(bytes);
	__m256i sizes = keep_bits(classes, IP_SIZE | ONE_MORE_BYTE) |
			keep_bits(match(bytes, PT_OP_TSC), PT_TSC_SIZE - 1);
	uint32_t starts = follow_packets(sizes, &start);
	uint32_t no_tnts = top_bits(_mm256_slli_epi16(bytes, 7) | match(bytes, PT_OP_EXTENDED));
	uint32_t tips = starts & top_bits(classes | _mm256_add_epi8(classes, classes));

	_Static_assert(2 * IS_TOGGLE == IS_TIP, "doubling must make it the top bit");
	return (struct scan_block){ first, starts & ~no_tnts, tips, starts & no_tnts & ~tips,
				    start };
}

/* Each byte becomes the sum of those up to it. */
STEP __m256i running_sums(__m256i bytes)
{
	bytes = _mm256_add_epi8(bytes, _mm256_slli_si256(bytes, 1));
	bytes = _mm256_add_epi8(bytes, _mm256_slli_si256(bytes, 2));
	bytes = _mm256_add_epi8(bytes, _mm256_slli_si256(bytes, 4));
	bytes = _mm256_add_epi8(bytes, _mm256_slli_si256(bytes, 8));

	__m256i totals = _mm256_shuffle_epi8(bytes, EVERY_BYTE(LANE_SIZE - 1));

	/* The first lane's total, in the second lane. */
	return _mm256_add_epi8(bytes, _mm256_permute2x128_si256(totals, totals, 0x08));
}

/* Returns how many outcomes each byte has. */
STEP __m256i block_queue_outcomes(const struct scan_block *block, struct flow_queue *queue,
				  struct flow_tail *tail)
{
	/* The outcomes of a TNT, by the nibble that has its stop bit, and where they are. */
	static const uint8_t by_low[] = { 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2 };
	static const uint8_t by_high[] = { 0, 3, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 6, 6, 6, 6 };
	static const uint8_t by_count[LANE_SIZE] = { 0, 2, 6, 14, 30, 62, 126 };
	static const uint8_t backwards[] = { 7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8 };
	__m256i bytes = select_bytes(load_ymm(block->bytes), block->tnts);
	__m256i counts = _mm256_max_epu8(look_up(by_low, keep_bits(bytes, 0x0f)),
					 look_up(by_high, high_nibbles(bytes)));
	uint64_t masks[BLOCK_SIZE / WORD_SIZE];

	_mm256_storeu_si256((__m256i *)masks,
			    _mm256_shuffle_epi8(look_up(by_count, counts), load_lanes(backwards)));
	/* Loads from there take fewer instructions than the extractions that a compiler prefers. */
	__asm__("" : "+m"(masks));
#pragma GCC unroll 4
	for (unsigned int i = 0; i < ARRAY_SIZE(masks); i++) {
		uint64_t word = __builtin_bswap64(load_le64(block->bytes + WORD_SIZE * i));

		flow_queue_append(queue, tail, _pext_u64(word, masks[i]), _mm_popcnt_u64(masks[i]));
	}
	return counts;
}

/* What a packet with an IP means, by its first byte. */
struct tip_meaning {
	uint64_t given; /* the bits of the IP that it gives, with its payload extended from 48 */
	int32_t suppressed; /* all ones if it has no IP, which makes FLOW_NO_ADDRESS of any */
	uint8_t kind;
};

#define TIP_MEANINGS(opcode, kind)                                                                \
	[(opcode) | PT_IP_UPDATE_16 <<                                                            \
		PT_IP_FORM_SHIFT] = { UINT16_MAX, 0, kind },                                      \
		[(opcode) | PT_IP_UPDATE_32 << PT_IP_FORM_SHIFT] = { UINT32_MAX, 0, kind },       \
		[(opcode) | PT_IP_UPDATE_48 << PT_IP_FORM_SHIFT] = { UINT64_MAX >> 16, 0, kind }, \
		[(opcode) | PT_IP_EXTEND_48 << PT_IP_FORM_SHIFT] = { UINT64_MAX, 0, kind }

static const struct tip_meaning tip_meanings[UINT8_MAX + 1] = {
	TIP_MEANINGS(PT_OP_TIP, TARGET_BRANCH),
	TIP_MEANINGS(PT_OP_TIP_PGE, TARGET_ENABLE),
	TIP_MEANINGS(PT_OP_TIP_PGD, TARGET_LEAVE),
	[PT_OP_TIP_PGD] = { 0, -1, TARGET_LEAVE },
};

/* Returns the last IP. */
STEP uint64_t block_queue(const struct scan_block *block, struct flow_queue *queue,
			  struct flow_tail *tail, uint64_t ip)
{
	uint32_t position = tail->outcomes;
	size_t target = tail->targets;
	__m256i counts = block_queue_outcomes(block, queue, tail);
	uint8_t earlier[BLOCK_SIZE];

	if (!block->tips)
		return ip;
	_mm256_storeu_si256((__m256i *)earlier, running_sums(counts));
	for (uint64_t tips = block->tips; tips; tips &= tips - 1, target++) {
		size_t start = _tzcnt_u64(tips);
		uint64_t payload = sign_extend(load_le64(block->bytes + start + 1), 48);
		const struct tip_meaning *meaning = &tip_meanings[block->bytes[start]];

		ip ^= (ip ^ payload) & meaning->given;
		queue->addresses[target] = ip | (int64_t)meaning->suppressed;
		queue->marks[target] = target_mark(position + earlier[start], meaning->kind);
	}
	tail->targets = target;
	return ip;
}

FOR_AVX2 size_t pt_scan_avx2(struct pt_decoder *decoder, const uint8_t *bytes, size_t size,
			     uint64_t position)
{
	const size_t reach = 2 * BLOCK_SIZE + PT_MAX_PACKET_SIZE;
	struct flow_queue *queue = &decoder->base.walker->queue;
	struct flow_tail tail = queue->tail;
	uint64_t ip = decoder->last_ip;
	struct scan_timing timing;
	size_t used = 0;

	if (size <= reach || flow_tail_is_full(&tail))
		return pt_scan_plainly(decoder, bytes, size, position);

	timing_start(&timing, decoder, bytes, size, position);
	for (struct scan_block next = block_parse(bytes, 0);;) {
		struct scan_block block = next;
		uint32_t stops = 0;

		/* A block ahead, so that the branches below do not wait for it. */
		next = block_parse(block.bytes + BLOCK_SIZE, block.overhang);
		if (unlikely(block.others)) {
			stops = timing_take(&timing, block.bytes, block.others,
					    timing_find(load_ymm, block.bytes, decoder));
			block.tnts &= bits_before(stops);
			block.tips &= bits_before(stops);
		}
		ip = block_queue(&block, queue, &tail, ip);
		if (unlikely(stops)) {
			used += _tzcnt_u32(stops);
			break;
		}
		used += BLOCK_SIZE;
		if (unlikely(used + reach >= size || flow_tail_is_full(&tail))) {
			used += block.overhang;
			break;
		}
	}
	timing_finish(&timing, decoder, bytes);
	queue->tail = tail;
	decoder->last_ip = ip;
	return used;
}
#endif
