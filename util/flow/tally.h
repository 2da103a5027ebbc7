/*
 * A tally is what counting a trace yields. It names code by image and offset, never by address, so
 * it outlives the cache, and tallies of different parts and processes add up.
 *
 * Its runs overlap as nodes do. What holds for one instruction is the sum over the runs that have
 * it; util/analysis/profile.h works that out.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/base/sort.h"
#include "util/base/table.h"
#include "util/flow/event.h"

/* Stands for an image's index where nothing was mapped. The offset is then the address. */
#define TALLY_NO_IMAGE UINT32_MAX
#define THREAD_NAME_SIZE 16

struct run_key {
	uint64_t offset;
	uint32_t image; /* its index */
	uint16_t size;
	uint8_t length;
	uint8_t mode; /* enum isa_mode */
};

struct tally_run {
	struct run_key key;
	uint64_t count;
	uint64_t taken;
	uint64_t direct_taken; /* the part of ->taken that went to ->displacement, and is no edge */
	uint64_t revisit_span; /* the sum of the intervals, in nanoseconds */
	uint64_t revisit_intervals;
	int32_t displacement; /* from its end */
	uint32_t sizes;	      /* where those of its instructions are */
	uint8_t kind;	      /* enum branch_kind, of the last instruction */
	uint8_t trait;	      /* enum instruction_trait */
};

struct edge_key {
	uint64_t from_offset, to_offset;
	uint32_t from_image, to_image;
	uint32_t from_mode, to_mode;
};

/* Compressed returns are not here. */
struct tally_edge {
	struct edge_key key;
	uint64_t count;
	uint8_t kind, trait;
};

/* An id is -1 if it is unknown. */
struct thread_key {
	int32_t pid, tid;
	uint32_t snapshot; /* or 0 */
};

struct tally_thread {
	struct thread_key key;
	char name[THREAD_NAME_SIZE]; /* at ->last_time */
	uint64_t instructions;
	uint64_t first_time, last_time; /* or 0 */
};

struct tally_missing {
	uint32_t image;
	uint64_t gaps;
};

struct tally {
	struct table runs;
	struct buffer sizes;
	struct table edges;
	struct table threads;
	struct table missing; /* whom the no_code gaps are blamed on */
	uint64_t gaps[GAP_KINDS];
	uint64_t skipped_bytes; /* before the first sync point of a stream or snapshot */
};

void tally_init(struct tally *tally);
void tally_deinit(struct tally *tally);

/* Finds or makes a run, which is valid until the next one is made. */
struct tally_run *tally_run(struct tally *tally, const struct run_key *key, const uint8_t *sizes);
void tally_add_edge(struct tally *tally, const struct tally_edge *edge);
void tally_add_thread(struct tally *tally, const struct tally_thread *thread);
/* @image matters for GAP_NO_CODE only. */
void tally_add_gaps(struct tally *tally, enum gap_kind kind, uint32_t image, uint64_t count);

/*
 * Adds @other to @tally. Both index the same image set. Returns, for the caller to free, the index
 * in @tally of each run of @other.
 */
uint32_t *tally_merge(struct tally *tally, const struct tally *other);

uint64_t tally_gap_count(const struct tally *tally);

static inline uint64_t run_key_end(const struct run_key *key)
{
	return key->offset + key->size;
}

static inline struct tally_run *tally_run_at(const struct tally *tally, size_t index)
{
	return (struct tally_run *)tally->runs.entries + index;
}

static inline const uint8_t *tally_sizes(const struct tally *tally, const struct tally_run *run)
{
	return tally->sizes.bytes + run->sizes;
}

/* Code in one image and mode has one of these, and it sorts by it. */
static inline uint64_t code_space(uint32_t image, enum isa_mode mode)
{
	return (uint64_t)image << 3 | mode;
}

static inline enum isa_mode code_space_mode(uint64_t space)
{
	return space & 7;
}
