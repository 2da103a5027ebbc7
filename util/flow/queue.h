/*
 * The outcomes and targets that a decoder has parsed and the walker has not yet followed.
 *
 * Parsing a batch and then walking it keeps both loops tight, and lets the walker take outcomes
 * many at a time, wherever the packets ended. Outcomes are bits, oldest first from the top of the
 * first byte. A target remembers how many outcomes came before it.
 */
#pragma once

#include <endian.h>
#include <string.h>

#include "util/base/common.h"

/* It is full with this many, and until then has room for the slack on top. */
#define QUEUE_OUTCOMES 12288
#define QUEUE_TARGETS 512
#define QUEUE_SLACK_OUTCOMES 384
#define QUEUE_SLACK_TARGETS 32
#define QUEUE_MAX_APPEND 56

#define TARGET_TAKEN (1U << 31)

struct flow_target {
	uint64_t address;
	uint32_t position;
	/* The walker's. */
	uint32_t node;
	uint32_t source; /* TARGET_TAKEN and a node, once that node's branch has gone here */
};

/* A decoder's inner loop works on a copy of this, which then lives in registers. */
struct flow_tail {
	uint64_t partial; /* the outcomes of the last, unfinished byte, at the top */
	uint32_t outcomes;
	uint32_t targets;
};

struct flow_queue {
	struct flow_tail tail;
	uint32_t next_outcome;
	uint32_t next_target;
	uint8_t bits[(QUEUE_OUTCOMES + QUEUE_SLACK_OUTCOMES) / 8 + 2 * sizeof(uint64_t)];
	/* While the walker runs, the entry after the last has the end's position, and no node. */
	struct flow_target targets[QUEUE_TARGETS + QUEUE_SLACK_TARGETS + 1];
};

static inline bool flow_tail_is_full(const struct flow_tail *tail)
{
	return tail->outcomes >= QUEUE_OUTCOMES || tail->targets >= QUEUE_TARGETS;
}

/* Appends the low @count bits of @outcomes, oldest highest; 1 is taken. Higher bits are ignored. */
static inline void flow_queue_add_outcomes(struct flow_queue *queue, struct flow_tail *tail,
					   uint64_t outcomes, unsigned int count)
{
	unsigned int used = tail->outcomes % 8;
	uint64_t word = tail->partial | outcomes << 1 << (63 - count) >> used;
	uint64_t stored = htobe64(word);

	memcpy(queue->bits + tail->outcomes / 8, &stored, sizeof(stored));
	tail->partial = word << ((used + count) & ~7U);
	tail->outcomes += count;
}

static inline void flow_queue_add_target(struct flow_queue *queue, struct flow_tail *tail,
					 uint64_t address)
{
	queue->targets[tail->targets].address = address;
	queue->targets[tail->targets++].position = tail->outcomes;
}

/* At least 57 outcomes from @position on, at the top. Those past the end mean nothing. */
static inline uint64_t flow_queue_peek(const struct flow_queue *queue, uint32_t position)
{
	uint64_t word;

	memcpy(&word, queue->bits + position / 8, sizeof(word));
	return be64toh(word) << position % 8;
}

/* The outcomes that may be taken before the next target is. */
static inline uint32_t flow_queue_outcomes_left(const struct flow_queue *queue)
{
	return queue->targets[queue->next_target].position - queue->next_outcome;
}

static inline bool flow_queue_has_target(const struct flow_queue *queue)
{
	return queue->next_target < queue->tail.targets;
}

static inline bool flow_queue_is_empty(const struct flow_queue *queue)
{
	return queue->next_outcome == queue->tail.outcomes && !flow_queue_has_target(queue);
}

static inline void flow_queue_clear(struct flow_queue *queue)
{
	queue->tail = (struct flow_tail){ 0 };
	queue->next_outcome = 0;
	queue->next_target = 0;
}
