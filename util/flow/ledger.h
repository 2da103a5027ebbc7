/*
 * The ledger gives each run its share of the time between two stamps.
 *
 * That share is known only at the second stamp. Until then the ledger lists what runs: a node, or
 * for a whole superblock just its exit. At the stamp every instruction gets the same rate, which
 * is added once for each item of the list. Like their counts, the rates of exits are spread over
 * the nodes later, and only when the cache is cleared: they do not depend on the thread.
 */
#pragma once

#include "util/flow/counter.h"

/* An exit's slot is its place in the superblock set. Those of nodes come after all of these. */
#define EXIT_SLOTS (SUPERBLOCK_SET_SIZE / sizeof(struct superblock_exit))

struct ledger_slot {
	struct share rates; /* the sums, for one instruction */
	uint32_t last_node;
	uint16_t length; /* in instructions */
};

/* Some instructions between two stamps. Each gets ->rate, and the last also ->rest. */
struct span {
	uint64_t instructions, rate, rest;
};

struct ledger {
	struct counter *counter;
	struct ledger_slot *slots;
	ARRAY(uint32_t) superblocks; /* their offsets, ascending */
	ARRAY(uint32_t) list;	     /* of slots */
	/* What ran since each meter's last stamp: runs from before the cache was cleared, and then
	 * the list from ->first on. */
	struct ledger_meter {
		bool is_on;
		ARRAY(uint32_t) runs;
		size_t first;
	} meters[METERS];
};

struct ledger *ledger_create(struct counter *counter);
void ledger_destroy(struct ledger *ledger);

void ledger_add_superblock(struct ledger *ledger, uint32_t offset);
/* Gives @span, which may be worth nothing, to all that ran since the last stamp of that meter. */
void ledger_charge(struct ledger *ledger, enum elapsed_part index, const struct span *span);
/* Moves all rates to the counts, after the counter has settled. The superblocks must go then. */
void ledger_settle(struct ledger *ledger);

static inline void ledger_add_node(struct ledger *ledger, uint32_t node)
{
	array_push(&ledger->list, EXIT_SLOTS + node);
}

/* The instructions of the exits that were listed from the @first item on. */
static inline uint64_t ledger_count_exits(const struct ledger *ledger, size_t first)
{
	uint64_t instructions = 0;

	for (size_t i = first; i < ledger->list.count; i++)
		instructions += ledger->slots[ledger->list.items[i]].length;
	return instructions;
}
