/*
 * Which packet comes next is as hard to predict as the program's branches are. So a step takes up
 * to eight atom packets and then an address of any form, and does not branch on either.
 */
#include "util/etm/common_packets.h"

#define WORD_SIZE sizeof(uint64_t)
/* A step reads up to seven atom packets, a header and a word. */
#define STEP_REACH (2 * WORD_SIZE)
#define TOP_BITS UINT64_C(0x8080808080808080)
/* So many atom packets always fit in one append. */
#define SAFE_PACKETS (QUEUE_MAX_APPEND / (ETM_ATOM_6_LONGEST_RUN + 1))

/* An address is one from the history, with some of its low and high bits replaced. */
struct address_form {
	uint64_t high_mask;
	uint32_t low_mask;
	uint8_t index;
	uint8_t size; /* 0 for other packets */
};

#define EITHER_WAY(...)             \
	{                           \
		{ __VA_ARGS__ },    \
		{                   \
			__VA_ARGS__ \
		}                   \
	}

/* By header, and by whether the payload's first byte is continued. */
static const struct address_form address_forms[256][2] = {
	[ETM_HEADER_ADDRESS_MATCH] = EITHER_WAY(0, 0, 0, 1),
	[ETM_HEADER_ADDRESS_MATCH + 1] = EITHER_WAY(0, 0, 1, 1),
	[ETM_HEADER_ADDRESS_MATCH + 2] = EITHER_WAY(0, 0, 2, 1),
	[ETM_HEADER_ADDRESS_SHORT_IS0] = { { 0, 0x1ff, 0, 2 }, { 0, 0x1ffff, 0, 3 } },
	[ETM_HEADER_ADDRESS_32_IS0] = EITHER_WAY(0xffff0000, 0xffff, 0, 5),
	[ETM_HEADER_ADDRESS_64_IS0] = EITHER_WAY(0xffffffffffff0000, 0xffff, 0, 9),
};

struct outcomes {
	uint64_t bits;
	unsigned int count;
};

/* Joins the atoms of the eight headers in @word. Too many of them leave ->bits meaningless. */
static inline struct outcomes join_atoms(uint64_t word)
{
	struct outcomes joined = { 0 };

#pragma GCC unroll 8
	for (size_t i = 0; i < WORD_SIZE; i++, word >>= 8) {
		const struct etm_atoms *atoms = &etm_atoms[(uint8_t)word];

		joined.bits = joined.bits << atoms->count | atoms->outcomes;
		joined.count += atoms->count;
	}
	return joined;
}

/* Queues the atom packets that start @word, whose headers have both top bits. Returns how many. */
static inline size_t queue_atoms(struct flow_queue *queue, struct flow_tail *tail, uint64_t word)
{
	uint64_t others = ~(word & word << 1) & TOP_BITS;
	/* The first other header keeps its low seven bits, which do not make it an atom. */
	struct outcomes joined = join_atoms(word & ~others & (others - 1));
	size_t packets = others ? (size_t)__builtin_ctzll(others) / 8 : WORD_SIZE;

	if (unlikely(joined.count > QUEUE_MAX_APPEND)) {
		packets = SAFE_PACKETS;
		joined = join_atoms(word & low_bits(8 * SAFE_PACKETS));
	}
	flow_queue_add_outcomes(queue, tail, joined.bits, joined.count);
	return packets;
}

static inline uint64_t expand_address(const struct etm_history *history,
				      const struct address_form *form, uint64_t payload)
{
	return (history->addresses[form->index] & ~(form->high_mask | form->low_mask)) |
	       (payload & form->high_mask) | (etm_low_address_bits(payload) & form->low_mask);
}

/* Until the queue is full, @last is passed, or another packet comes. */
static const uint8_t *fill_queue(struct flow_queue *queue, struct etm_history *shared_history,
				 const uint8_t *next, const uint8_t *last)
{
	struct flow_tail tail = queue->tail;
	struct etm_history history = *shared_history;

	while (next <= last && !flow_tail_is_full(&tail)) {
		size_t packets = queue_atoms(queue, &tail, load_le64(next));

		next += packets;
		if (packets == WORD_SIZE)
			continue;

		const struct address_form *form = &address_forms[next[0]][next[1] / ETM_CONTINUED];

		if (unlikely(!form->size)) {
			if (etm_atoms[*next].count)
				continue;
			break;
		}
		etm_history_push(&history, expand_address(&history, form, load_le64(next + 1)));
		flow_queue_add_target(queue, &tail, history.addresses[0]);
		next += form->size;
	}
	queue->tail = tail;
	*shared_history = history;
	return next;
}

size_t etm_follow_common_packets(struct walker *walker, struct etm_history *history,
				 const uint8_t *bytes, size_t size)
{
	const uint8_t *next = bytes;

	while (size >= STEP_REACH) {
		next = fill_queue(&walker->queue, history, next, bytes + size - STEP_REACH);
		if (!flow_tail_is_full(&walker->queue.tail))
			break;
		walker_drain(walker);
	}
	return next - bytes;
}
