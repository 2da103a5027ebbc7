/*
 * The code cache: translated blocks, the links between them, and the way back from any address in
 * it to the state of the program.
 *
 * It is mapped twice, once to be written and once to be run. Its lower part has the blocks, and its
 * upper part the stubs through which they enter the runtime. Nothing is freed until it is full, and
 * then all is. All but cache_locate() needs the process's lock.
 */
#pragma once

#include "arch/software/native/runtime/decode.h"
#include "arch/software/native/runtime/layout.h"
#include "util/base/hashmap.h"

/* The largest block, in the cache and in the program. The fields of struct point set these. */
#define BLOCK_CODE_BITS 11
#define BLOCK_SOURCE_BITS 9
#define MAX_BLOCK_CODE (1 << BLOCK_CODE_BITS)
#define MAX_BLOCK_SOURCE (1 << BLOCK_SOURCE_BITS)

/* Where the program's own pc is, at a point. */
enum point_position {
	AT_SOURCE,  /* before the instruction at ->source */
	IN_COPY,    /* as far beyond that as the thread is beyond the point */
	AFTER_TRAP, /* at ->source, and the instruction before it has entered the kernel */
	RETURNING,  /* a return, not yet logged, has popped its target */
	JUMPING,    /* to the address in r11; all outcomes are logged */
	CALLING,    /* the same, after a call */
};

/* Whether the newest outcome in r11 is right, and if not, how to correct it. */
enum point_outcome {
	OUTCOME_RIGHT,
	OUTCOME_OWED,	 /* it says taken, and the branch was not */
	OUTCOME_ASSUMED, /* its branch is still to come */
	OUTCOME_UNDONE,	 /* its loop instruction was taken, and has to run again */
};

/* What r11 holds. */
enum point_r11 {
	R11_OUTCOMES,
	R11_PROGRAM, /* the program's value; the outcomes are in ->parked_outcomes */
	R11_SCRATCH, /* the same */
	R11_TARGET,  /* the outcomes are in the log's next entry */
};

enum point_stack {
	STACK_RIGHT,
	STACK_PUSHED,	/* there is one word too many */
	STACK_UNPOPPED, /* the block's return has yet to pop */
};

/* How to recover the program's state, from one place in a block's code up to the next point. */
struct point {
	uint32_t code : BLOCK_CODE_BITS;     /* from the block's start in the cache */
	uint32_t source : BLOCK_SOURCE_BITS; /* from its start in the program */
	uint32_t position : 3;		     /* enum point_position */
	uint32_t outcome : 2;		     /* enum point_outcome */
	uint32_t r11 : 2;		     /* enum point_r11 */
	uint32_t stack : 2;		     /* enum point_stack */
	uint32_t spilled : 3;		     /* the borrowed register; 0 for none */
};

/* How a block is entered, which decides what comes before its body. */
enum entry_kind {
	ENTRY_JUMP,
	ENTRY_CALL,
	ENTRY_INDIRECT_JUMP,
	ENTRY_INDIRECT_CALL,
};

enum exit_kind {
	/* These two are linked to their targets' blocks. */
	EXIT_JUMP = ENTRY_JUMP,
	EXIT_CALL = ENTRY_CALL,
	EXIT_UNLINKED,
	EXIT_CYCLE,   /* the branch closes a cycle that has no packet */
	EXIT_STALE,   /* the code at the target has changed */
	EXIT_SPECIAL, /* the runtime deals with the instruction; see ->role */
};

/* Offsets in these are from the start of the cache. */
struct exit {
	uint64_t target;
	struct cached_block *block;
	struct exit *next_link; /* to the same block */
	uint32_t site;		/* of the branch's displacement */
	uint32_t stub;
	int32_t distance;   /* of xbegin: from ->target to where an abort goes */
	struct point state; /* at the stub; its ->source is the branch's */
	uint8_t kind;	    /* enum exit_kind */
	uint8_t role;	    /* enum x86_role */
	bool is_linked;
	bool follows_packet; /* the trace has one for the instruction at ->state.source */
};

/* A straight run of the program's code, through conditional branches and calls, in one page. */
struct cached_block {
	uint64_t address;
	uint64_t generation;
	uint64_t runs_on_to;	   /* the address that it reaches without logging anything, or 0 */
	struct cached_block *next; /* in the cache */
	struct cached_block *next_at_address;
	struct cached_block *next_in_page;
	struct cached_block *next_in_slot; /* of a table of indirect targets */
	struct exit *links;
	const struct point *points;
	const uint8_t *source; /* a copy, if the code can change; else NULL */
	uint32_t start, call_entry, body;
	uint32_t chain_site; /* of the jump that is taken if an indirect target is another */
	uint32_t popped;     /* by its return */
	uint16_t source_size, point_count;
	uint8_t entry; /* enum entry_kind */
	bool is_in_table;
	bool is_hidden;	 /* only the runtime may send a thread here */
	bool is_watched; /* hidden for good: a trigger waits for its entry */
};

/* The tables of indirect targets are indexed by the lowest 16 bits of the address. */
#define TARGET_SLOTS (1 << 16)

struct cache {
	uint8_t *code, *writable;
	size_t size;
	bool is_small;
	void *reservations[2]; /* of the code's views, and of the rest */
	uint64_t near;	       /* an address that should be within reach */
	uint32_t next_code, next_stub;

	uint64_t *targets; /* the table for jumps, and then that for calls */
	struct cached_block **directory;
	uint8_t *records, *next_record;
	struct cached_block *newest;
	struct hashmap by_address, by_page;

	/* The routines that all blocks share. */
	uint32_t look_up, missed_return, missed_targets[2];
};

/* A limit on memory, in bytes, that the usual cache would take too much of. */
#define TIGHT_LIMIT (16 * GIB)

/* False without the memory for it. A forked child does not inherit that, and calls this again. */
bool cache_init(struct cache *cache);
void cache_unmap(struct cache *cache);
static inline void cache_forget_memory(struct cache *cache)
{
	cache->reservations[0] = cache->reservations[1] = NULL;
}

bool cache_is_full(const struct cache *cache);
/* For these two, no thread may be in the cache. The second also clears it. */
void cache_clear(struct cache *cache);
void cache_shrink(struct cache *cache);

/* Records are laid out one after another, and are zero at first. */
void *cache_add_record(struct cache *cache, size_t size);
/* A block's life: its code is written between the two. It can be found once it has its ->body. */
struct cached_block *cache_begin_block(struct cache *cache, uint64_t address,
				       enum entry_kind entry);
void cache_list_block(struct cache *cache, struct cached_block *block);
void cache_end_block(struct cache *cache, struct cached_block *block, uint32_t end);

struct cached_block *cache_find(const struct cache *cache, uint64_t address, enum entry_kind entry);
/* Starts to fetch what cache_find() will read. */
static inline void cache_expect(const struct cache *cache, uint64_t address)
{
	hashmap_prefetch(&cache->by_address, &address);
}

/* Lets threads get to a block without the runtime. */
void cache_link(struct cache *cache, struct exit *exit, struct cached_block *block);
void cache_add_target(struct cache *cache, struct cached_block *block);

/* These act on the blocks that overlap a range. A thread that is inside one goes on there. */
void cache_hide(struct cache *cache, uint64_t start, uint64_t end);
void cache_drop(struct cache *cache, uint64_t start, uint64_t end);
/* Drops those that were translated from other code than these @bytes. */
void cache_drop_different(struct cache *cache, uint64_t start, const uint8_t *bytes, size_t size);
void cache_drop_block(struct cache *cache, struct cached_block *block);

/* The block and the point for an address that cache_has_block_at(). */
const struct cached_block *cache_locate(const struct cache *cache, uint64_t address,
					struct point *point);

static inline uint32_t cache_first_stub(const struct cache *cache)
{
	return cache->size / 4 * 3;
}

static inline bool cache_has_block_at(const struct cache *cache, uint64_t address)
{
	return address - (uintptr_t)cache->code < cache_first_stub(cache);
}

static inline bool cache_contains(const struct cache *cache, uint64_t address)
{
	return address - (uintptr_t)cache->code < cache->size;
}

static inline uint64_t *cache_targets(const struct cache *cache, bool of_calls)
{
	return cache->targets + of_calls * TARGET_SLOTS;
}

/* Points the branch whose displacement is at @site to @target, in one store. */
static inline void cache_patch(struct cache *cache, uint32_t site, uint32_t target)
{
	typedef uint32_t unaligned __attribute__((aligned(1)));

	*(volatile unaligned *)(cache->writable + site) = target - (site + sizeof(uint32_t));
}
