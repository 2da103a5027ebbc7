/*
 * Blocks: a profile's overlapping runs, cut so that no instruction is in two.
 *
 * A block ends at a branch, or just before an address that some branch of the trace went to.
 * Interrupts, returns from them, sync points and trace on and off do not split a block, so its
 * instructions may differ in count. Samples show no branches, so there each sampled instruction is
 * a block by itself.
 */
#pragma once

#include "util/base/array.h"
#include "util/flow/counts.h"
#include "util/profile/function.h"

struct block {
	struct image *image; /* NULL for a sample where nothing was mapped */
	uint64_t offset;
	uint64_t count;	  /* of its first instruction */
	struct cost cost; /* of all its instructions */
	uint64_t taken;	  /* how often the last one branched */
	/* The times between two runs of the first one by one thread: their sum and number. */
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

/* As much of a block as lies in one function. Nearly always that is all of it. */
struct block_part {
	const struct function *function;
	struct image *image;
	uint64_t offset;
	struct cost cost;
	uint32_t first, length; /* as in a block */
};

struct block_parts {
	ARRAY(struct block_part) list; /* in the order of the blocks */
};

struct profile;

/* For profile_resolve(): fills the blocks from the runs, and for a trace the coverage. */
void profile_find_blocks(struct profile *profile);
/* Fills the profile's ->edges, unless that has been done. */
void profile_find_edges(struct profile *profile);

/* What blocks are sorted by before their offset: the rank of the image, then the mode. */
uint64_t profile_code_space(const struct profile *profile, const struct image *image,
			    enum isa_mode mode);
/* The number of blocks that start at or before a place. */
size_t profile_blocks_up_to(const struct profile *profile, uint64_t space, uint64_t offset);
/* The last block of @image and @mode that starts at or before @offset and reaches past it. */
const struct block *profile_block_at(const struct profile *profile, const struct image *image,
				     enum isa_mode mode, uint64_t offset);

void block_parts_init(struct block_parts *parts, const struct profile *profile,
		      struct function_table *functions);
/* The same, with each part in its innermost inlined function, if the profile shows those. */
void block_parts_init_shown(struct block_parts *parts, const struct profile *profile,
			    struct function_table *functions);
void block_parts_deinit(struct block_parts *parts);
