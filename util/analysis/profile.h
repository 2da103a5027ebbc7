/*
 * A profile is the counts resolved into blocks.
 *
 * A block is a run of instructions that ends at a branch, or just before an address that some
 * branch of the trace went to. No instruction is in two blocks. Interrupts, returns from them,
 * sync points and trace on and off do not split a block, so its instructions may differ in count.
 */
#pragma once

#include "util/base/array.h"
#include "util/flow/counts.h"
#include "util/image/image_set.h"

struct block {
	struct image *image;
	uint64_t offset;
	uint64_t count;	       /* of its first instruction */
	uint64_t instructions; /* the sum of the counts of all */
	uint64_t taken;	       /* how often the last one branched */
	/* The intervals between two runs of the first one by one thread: their sum and number. */
	uint64_t revisit_span, revisit_intervals;
	uint32_t first; /* its first instruction, in the profile's ->sizes and ->weights */
	uint32_t length;
	uint32_t size;
	uint8_t mode;  /* enum isa_mode */
	uint8_t kind;  /* enum branch_kind, of the last instruction */
	uint8_t trait; /* enum instruction_trait */
};

/* A branch that was taken. */
struct edge {
	const struct block *from; /* it is this block's last instruction */
	const struct block *to;	  /* NULL if nothing ran there */
	struct image *to_image;	  /* NULL if nothing was mapped; ->to_offset is then the address */
	uint64_t to_offset;
	uint64_t count;
};

#define COVERAGE_LEVELS 3

/* How few of the blocks hold most of the instructions. */
struct coverage {
	uint64_t blocks; /* all that ran */
	struct {
		unsigned int percent;
		uint64_t blocks;
	} levels[COVERAGE_LEVELS];
};

struct profile {
	const struct counts *counts;
	struct image_set *images;
	uint32_t *image_ranks; /* by index, in the order of image_compare() */

	ARRAY(struct block) blocks; /* in the order of their identity: image, mode, offset */
	ARRAY(uint8_t) sizes;	    /* of each instruction that ran, block by block */
	ARRAY(uint64_t) weights;
	uint64_t instructions;

	/* After profile_find_edges(): by ->from, then by target. Returns are left out. */
	ARRAY(struct edge) edges;
	bool has_edges;
};

/* @counts names images of @images. Both must outlive the profile. */
void profile_init(struct profile *profile, const struct counts *counts, struct image_set *images);
void profile_deinit(struct profile *profile);
void profile_find_edges(struct profile *profile);
struct coverage profile_coverage(const struct profile *profile);

/* The last block of @image and @mode that starts at or before @offset and reaches past it. */
const struct block *profile_block_at(const struct profile *profile, const struct image *image,
				     enum isa_mode mode, uint64_t offset);

static inline uint64_t block_last_offset(const struct profile *profile, const struct block *block)
{
	return block->offset + block->size - profile->sizes.items[block->first + block->length - 1];
}

/* How often its last instruction ran. */
static inline uint64_t block_last_count(const struct profile *profile, const struct block *block)
{
	return profile->weights.items[block->first + block->length - 1];
}
