/*
 * The outcomes and targets that a decoder has parsed and the walker has not yet followed.
 *
 * Parsing a batch and then walking it keeps both loops tight, and lets the walker take outcomes
 * many at a time, wherever the packets ended. Outcomes are bits, oldest first from the top of the
 * first byte. A target remembers how many outcomes came before it. The places where tracing goes
 * off and on again are targets too, so a system call or an address filter does not end a batch.
 */
#pragma once

#include <endian.h>
#include <string.h>

#include "util/base/common.h"

/* It is full with this many, and until then has room for the slack on top. */
#define QUEUE_OUTCOMES 12288
#define QUEUE_TARGETS 768
#define QUEUE_SLACK_OUTCOMES 384
#define QUEUE_SLACK_TARGETS 80
#define QUEUE_MAX_ITEMS \
	(QUEUE_OUTCOMES + QUEUE_SLACK_OUTCOMES + QUEUE_TARGETS + QUEUE_SLACK_TARGETS)
#define QUEUE_MAX_APPEND 56

/* How many targets may be read at once. */
#define QUEUE_LOOK_AHEAD 8
#define QUEUE_TARGET_ROOM (QUEUE_TARGETS + QUEUE_SLACK_TARGETS + QUEUE_LOOK_AHEAD)

enum target_kind {
	TARGET_BRANCH,
	TARGET_LEAVE,  /* as for walker_leave() */
	TARGET_ENABLE, /* as for walker_enable(), but tracing must have been off */
	TARGET_NONE,   /* the end of the queue */
};

/* A target's mark is its position, which is the number of outcomes before it, above its kind. */
#define TARGET_KIND_BITS 2

_Static_assert(QUEUE_OUTCOMES + QUEUE_SLACK_OUTCOMES + QUEUE_MAX_APPEND <= UINT16_MAX >>
		       TARGET_KIND_BITS,
	       "a position must fit in a mark");

/* An indirect branch that has been followed, but not yet counted. */
struct taken_branch {
	uint32_t from, to;
};

/* A decoder's inner loop works on a copy of this, which then lives in registers. */
struct flow_tail {
	uint64_t recent; /* the last outcomes, the newest lowest */
	uint32_t outcomes;
	uint32_t targets; /* the index after the last */
};

struct flow_queue {
	struct flow_tail tail;
	uint32_t next_outcome;
	uint32_t next_target;
	/* With a spare word at each end. */
	uint8_t bits[(QUEUE_OUTCOMES + QUEUE_SLACK_OUTCOMES) / 8 + 3 * sizeof(uint64_t)];
	uint64_t addresses[QUEUE_TARGET_ROOM];
	/* While the walker runs, a TARGET_NONE at the end's position comes after the last. */
	uint16_t marks[QUEUE_TARGET_ROOM];

	/* The walker's. */
	uint32_t branch_count;
	struct taken_branch branches[QUEUE_TARGET_ROOM];
};

static inline uint16_t target_mark(uint32_t position, enum target_kind kind)
{
	return position << TARGET_KIND_BITS | kind;
}

static inline uint32_t flow_queue_position(const struct flow_queue *queue, size_t target)
{
	return (uint32_t)queue->marks[target] >> TARGET_KIND_BITS;
}

static inline enum target_kind flow_queue_kind(const struct flow_queue *queue, size_t target)
{
	return queue->marks[target] & low_bits(TARGET_KIND_BITS);
}

/* Notes nothing if @from is 0, and does not branch on that. */
static inline void flow_queue_note_branch(struct flow_queue *queue, uint32_t from, uint32_t to)
{
	queue->branches[queue->branch_count] = (struct taken_branch){ from, to };
	queue->branch_count += from != 0;
}

static inline bool flow_tail_is_full(const struct flow_tail *tail)
{
	return tail->outcomes >= QUEUE_OUTCOMES || tail->targets >= QUEUE_TARGETS;
}

/* Appends the @count bits of @outcomes, oldest highest; 1 is taken. */
static inline void flow_queue_append(struct flow_queue *queue, struct flow_tail *tail,
				     uint64_t outcomes, unsigned int count)
{
	tail->recent = tail->recent << count | outcomes;
	tail->outcomes += count;

	/* The whole word is written again that ends with the byte of the newest. */
	uint32_t last = tail->outcomes + 7;
	uint64_t stored = htobe64(tail->recent << (~last % 8));

	memcpy(queue->bits + last / 8, &stored, sizeof(stored));
}

/* The same, but higher bits of @outcomes are ignored. */
static inline void flow_queue_add_outcomes(struct flow_queue *queue, struct flow_tail *tail,
					   uint64_t outcomes, unsigned int count)
{
	flow_queue_append(queue, tail, outcomes & ((UINT64_C(1) << count) - 1), count);
}

static inline void flow_queue_add_target(struct flow_queue *queue, struct flow_tail *tail,
					 enum target_kind kind, uint64_t address)
{
	queue->addresses[tail->targets] = address;
	queue->marks[tail->targets++] = target_mark(tail->outcomes, kind);
}

/* At least 57 outcomes from @position on, at the top. Those past the end mean nothing. */
static inline uint64_t flow_queue_peek(const struct flow_queue *queue, size_t position)
{
	uint64_t word;

	memcpy(&word, queue->bits + sizeof(word) + position / 8, sizeof(word));
	return be64toh(word) << position % 8;
}

/* The outcomes that may be taken before the next target is. */
static inline uint32_t flow_queue_outcomes_left(const struct flow_queue *queue)
{
	return flow_queue_position(queue, queue->next_target) - queue->next_outcome;
}

/* Whether tracing goes off or on at target @index, with no outcome from @position to there. */
static inline bool flow_queue_toggles_at(const struct flow_queue *queue, uint32_t index,
					 uint32_t position)
{
	return queue->marks[index] == target_mark(position, TARGET_LEAVE) ||
	       queue->marks[index] == target_mark(position, TARGET_ENABLE);
}

static inline bool flow_queue_has_target(const struct flow_queue *queue)
{
	return queue->next_target < queue->tail.targets;
}

/* It grows by one with each outcome and each target that is taken. */
static inline uint32_t flow_queue_progress(const struct flow_queue *queue)
{
	return queue->next_outcome + queue->next_target;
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
	queue->branch_count = 0;
}

/* What a trace format reports of each kind of branch. All else about walking code is common. */
struct flow_rules {
	/*
	 * False, as in PT: conditional branches and compressed returns have an outcome, indirect
	 * branches have a target, direct ones have nothing.
	 *
	 * True, as in ETM: every branch has an outcome, and a taken indirect one then has a target.
	 * A target that no branch asks for says where the next instruction is.
	 */
	bool every_branch_has_outcome;
	/*
	 * Calls push on a return stack. In PT a return pops it, and goes there if it has an outcome
	 * in place of a target. In ETM a taken indirect branch that has no target pops it.
	 */
	bool return_stack;
	bool waits_have_outcome; /* A64's wfi and wfe */
	/* How many outcomes of later branches may come before a branch's target: 2^n - 1. */
	uint8_t max_deferred_outcomes;
};
