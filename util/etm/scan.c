/*
 * Which packet comes next is as hard to predict as the program's branches are. So a step sets aside
 * up to eight atom packets and then takes an address of any form, and does not branch on either.
 * The atoms of many steps are then joined in a loop of their own.
 */
#include "util/etm/scan.h"

#include "util/base/avx2.h"

#define WORD_SIZE sizeof(uint64_t)
/* A step reads up to seven atom packets, a header and a word. */
#define STEP_REACH (2 * WORD_SIZE)
#define TOP_BITS UINT64_C(0x8080808080808080)
#define MOST_ATOMS_IN_PACKET (ETM_ATOM_6_LONGEST_RUN + 1)
#define MOST_PACKETS (QUEUE_OUTCOMES / MOST_ATOMS_IN_PACKET)
/* With room for fewer, the queue is drained. */
#define LEAST_PACKETS (MOST_PACKETS / 4)

_Static_assert(QUEUE_SLACK_OUTCOMES / MOST_ATOMS_IN_PACKET >= WORD_SIZE &&
		       2 * MOST_ATOMS_IN_PACKET <= QUEUE_MAX_APPEND,
	       "the last step must fit in the queue, and two packets in one append");

/* An address is one from the history, with some of its low and high bits replaced. */
struct common_address_form {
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
static const struct common_address_form address_forms[256][2] = {
	[ETM_HEADER_ADDRESS_MATCH] = EITHER_WAY(0, 0, 0, 1),
	[ETM_HEADER_ADDRESS_MATCH + 1] = EITHER_WAY(0, 0, 1, 1),
	[ETM_HEADER_ADDRESS_MATCH + 2] = EITHER_WAY(0, 0, 2, 1),
	[ETM_HEADER_ADDRESS_SHORT_IS0] = { { 0, 0x1ff, 0, 2 }, { 0, 0x1ffff, 0, 3 } },
	[ETM_HEADER_ADDRESS_32_IS0] = EITHER_WAY(0xffff0000, 0xffff, 0, 5),
	[ETM_HEADER_ADDRESS_64_IS0] = EITHER_WAY(0xffffffffffff0000, 0xffff, 0, 9),
};

static inline uint64_t expand_address(const struct etm_history *history,
				      const struct common_address_form *form, uint64_t payload)
{
	return (history->addresses[form->index] & ~(form->high_mask | form->low_mask)) |
	       (payload & form->high_mask) | (etm_low_address_bits(payload) & form->low_mask);
}

/* The atom packets that have been set aside. */
struct atom_list {
	size_t count;
	uint8_t headers[MOST_PACKETS + 2 * WORD_SIZE];
};

/* How many atom packets surely fit in the queue. */
static inline size_t queue_packet_room(const struct flow_tail *tail)
{
	return flow_tail_is_full(tail) ? 0 :
					 (QUEUE_OUTCOMES - tail->outcomes) / MOST_ATOMS_IN_PACKET;
}

/*
 * Goes on until there is no more room, @last is passed, or another packet comes. Until
 * queue_atoms(), the mark of each new target is the number of atom packets before it.
 */
ALWAYS_INLINE const uint8_t *take_packets(struct flow_queue *queue, struct atom_list *atoms,
					  struct etm_history *shared_history, const uint8_t *next,
					  const uint8_t *last)
{
	struct etm_history history = *shared_history;
	size_t room = queue_packet_room(&queue->tail), count = 0, target = queue->tail.targets;

	while (next <= last && count < room && target < QUEUE_TARGETS) {
		uint64_t word = load_le64(next);
		/* The header of an atom packet has both top bits. */
		uint64_t others = ~(word & word << 1) & TOP_BITS;
		size_t packets = others ? (size_t)__builtin_ctzll(others) / 8 : WORD_SIZE;

		memcpy(&atoms->headers[count], next, WORD_SIZE);
		count += packets;
		next += packets;
		if (!others)
			continue;

		const struct common_address_form *form =
			&address_forms[next[0]][next[1] / ETM_CONTINUED];

		if (unlikely(!form->size))
			break;
		queue->addresses[target] = etm_history_push(
			&history, expand_address(&history, form, load_le64(next + 1)));
		queue->marks[target++] = count;
		next += form->size;
	}
	atoms->count = count;
	queue->tail.targets = target;
	*shared_history = history;
	return next;
}

/* Queues the atoms, and gives the targets from the @first on their places among them. */
ALWAYS_INLINE void queue_atoms(struct flow_queue *queue, struct atom_list *atoms, size_t first)
{
	uint16_t positions[ARRAY_SIZE(atoms->headers)];
	struct flow_tail tail = queue->tail;

	/* This header has no atoms. */
	atoms->headers[atoms->count] = atoms->headers[atoms->count + 1] = 0;
	for (size_t i = 0, count = atoms->count; i <= count; i += 2) {
		struct etm_atoms older = etm_atoms[atoms->headers[i]];
		struct etm_atoms newer = etm_atoms[atoms->headers[i + 1]];

		positions[i] = tail.outcomes;
		positions[i + 1] = tail.outcomes + older.count;
		flow_queue_append(queue, &tail,
				  (uint64_t)older.outcomes << newer.count | newer.outcomes,
				  older.count + newer.count);
	}
	for (size_t target = first; target < tail.targets; target++)
		queue->marks[target] = target_mark(positions[queue->marks[target]], TARGET_BRANCH);
	queue->tail = tail;
}

ALWAYS_INLINE const uint8_t *fill_queue(struct flow_queue *queue, struct etm_history *history,
					const uint8_t *next, const uint8_t *last)
{
	size_t first = queue->tail.targets;
	struct atom_list atoms;

	next = take_packets(queue, &atoms, history, next, last);
	queue_atoms(queue, &atoms, first);
	return next;
}

static FOR_AVX2 const uint8_t *fill_queue_avx2(struct flow_queue *queue,
					       struct etm_history *history, const uint8_t *next,
					       const uint8_t *last)
{
	return fill_queue(queue, history, next, last);
}

static bool is_common_packet(const uint8_t *bytes)
{
	return etm_atoms[*bytes].count || address_forms[*bytes][0].size;
}

size_t etm_scan(struct walker *walker, struct etm_history *history, const uint8_t *bytes,
		size_t size)
{
	struct flow_queue *queue = &walker->queue;
	size_t used = 0;

	while (used + STEP_REACH <= size && is_common_packet(bytes + used)) {
		const uint8_t *next = bytes + used, *last = bytes + size - STEP_REACH;

		if (queue_packet_room(&queue->tail) < LEAST_PACKETS)
			walker_drain(walker);
		next = cpu_has_avx2() ? fill_queue_avx2(queue, history, next, last) :
					fill_queue(queue, history, next, last);
		used = next - bytes;
	}
	if (flow_tail_is_full(&queue->tail))
		walker_drain(walker);
	return used;
}
