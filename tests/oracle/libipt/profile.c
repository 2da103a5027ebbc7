#include "tests/oracle/libipt/profile.h"

#include <stdio.h>
#include <time.h>

#include "tests/oracle/libipt/code.h"
#include "tests/oracle/libipt/decode.h"

#define BLOCK_CACHE_BITS 18
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* A run of instructions, or a single one. */
struct run {
	uint64_t address;
	int32_t section_id;
	uint32_t length;
};

struct tally {
	struct run run;
	uint64_t count;
	uint8_t size;
	bool is_branch;
	bool is_target;
};

struct instruction_counter {
	struct hashmap instructions;
	struct hashmap unreached; /* addresses that a branch went to just before an interrupt */
	bool after_branch;
};

/* A direct-mapped cache in front of the table keeps the counting out of libipt's time. */
struct block_counter {
	struct hashmap blocks;
	struct cached_block {
		struct run run;
		uint64_t count;
	} cache[1 << BLOCK_CACHE_BITS];
};

static bool is_branch(enum pt_insn_class class)
{
	return class != ptic_other && class != ptic_ptwrite && class != ptic_error;
}

static struct tally *tally_instruction(struct hashmap *instructions, int section_id,
				       uint64_t address)
{
	return hashmap_insert(instructions, &(struct run){ address, section_id, 1 });
}

static void print_instructions(const struct recording *recording,
			       const struct hashmap *instructions, const struct hashmap *unreached)
{
	hashmap_for_each(struct tally, tally, instructions) {
		const struct section *section = recording_section(recording, tally->run.section_id);
		bool is_known = unreached && !hashmap_find(unreached, &tally->run.address);

		printf("%" PRIu64 " %" PRIu64 " %d %d %c %s\n", tally->count,
		       tally->run.address - section->address + section->offset, tally->size,
		       tally->is_branch,
		       tally->is_target || is_known ? '0' + tally->is_target : '?', section->path);
	}
}

static void count_instruction(void *context, const struct pt_insn *instruction)
{
	struct instruction_counter *counter = context;
	struct tally *tally =
		tally_instruction(&counter->instructions, instruction->isid, instruction->ip);

	tally->count++;
	tally->size = instruction->size;
	tally->is_branch = is_branch(instruction->iclass);
	tally->is_target |= counter->after_branch;
	counter->after_branch = tally->is_branch;
}

/* Where trace comes back on, or a signal handler starts, no branch of the trace went. */
static void forget_branch(void *context, const struct pt_event *event)
{
	struct instruction_counter *counter = context;

	if (counter->after_branch && event->type == ptev_async_disabled)
		hashmap_insert(&counter->unreached, &event->variant.async_disabled.at);
	if (counter->after_branch && event->type == ptev_async_branch)
		hashmap_insert(&counter->unreached, &event->variant.async_branch.from);
	if (event->type == ptev_enabled || event->type == ptev_async_branch ||
	    event->type == ptev_overflow)
		counter->after_branch = false;
}

void profile_by_instructions(const struct recording *recording)
{
	struct instruction_counter counter = { 0 };

	hashmap_init(&counter.instructions, sizeof(struct run), sizeof(struct tally));
	hashmap_init(&counter.unreached, sizeof(uint64_t), sizeof(uint64_t));
	hashmap_for_each(struct stream, stream, &recording->streams)
		decode_instructions(recording, stream, count_instruction, forget_branch, &counter);
	print_instructions(recording, &counter.instructions, &counter.unreached);
	hashmap_deinit(&counter.unreached);
	hashmap_deinit(&counter.instructions);
}

static void evict(struct block_counter *counter, const struct cached_block *cached)
{
	if (cached->count)
		((struct tally *)hashmap_insert(&counter->blocks, &cached->run))->count +=
			cached->count;
}

static void count_block(void *context, const struct pt_block *block)
{
	struct block_counter *counter = context;
	struct run run = { block->ip, block->isid, block->ninsn };
	struct cached_block *cached =
		&counter->cache[block->ip * GOLDEN_RATIO >> (64 - BLOCK_CACHE_BITS)];

	if (unlikely(memcmp(&cached->run, &run, sizeof(run)) != 0)) {
		evict(counter, cached);
		*cached = (struct cached_block){ .run = run };
	}
	cached->count++;
}

/* A block of libipt's goes on through direct jumps and calls. */
static void expand_block(const struct recording *recording, const struct tally *block,
			 struct hashmap *instructions)
{
	uint64_t address = block->run.address;

	for (uint32_t i = 0; i < block->run.length; i++) {
		struct code code = code_at(recording, block->run.section_id, address);
		struct tally *tally =
			tally_instruction(instructions, block->run.section_id, address);

		tally->count += block->count;
		tally->size = code.size;
		tally->is_branch = is_branch(code.class);
		address = code.target ?: address + code.size;
	}
}

void profile_by_blocks(const struct recording *recording)
{
	AUTO_FREE struct block_counter *counter = xcalloc(1, sizeof(*counter));
	struct hashmap instructions;

	hashmap_init(&counter->blocks, sizeof(struct run), sizeof(struct tally));
	hashmap_for_each(struct stream, stream, &recording->streams)
		decode_blocks(recording, stream, count_block, NULL, counter);
	for (size_t i = 0; i < ARRAY_SIZE(counter->cache); i++)
		evict(counter, &counter->cache[i]);
	fprintf(stderr, "counted in %f seconds\n", (double)clock() / CLOCKS_PER_SEC);

	hashmap_init(&instructions, sizeof(struct run), sizeof(struct tally));
	hashmap_for_each(struct tally, block, &counter->blocks)
		expand_block(recording, block, &instructions);
	print_instructions(recording, &instructions, NULL);
	hashmap_deinit(&instructions);
	hashmap_deinit(&counter->blocks);
}
