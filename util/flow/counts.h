/*
 * Counts are what decoding a trace yields: how often each run of instructions ran and each indirect
 * branch went to each target, by which threads, and with what gaps. Code is named by image and
 * offset, never by address, so the counts of different units, processes and recordings add up.
 *
 * Runs overlap where code was entered at different addresses. The count of one instruction is the
 * sum over the runs that have it; util/profile/blocks.c works that out.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/buffer.h"
#include "util/base/hashmap.h"
#include "util/base/sort.h"
#include "util/flow/event.h"

/* Stands for an image's index where nothing was mapped. The offset is then the address. */
#define NO_IMAGE UINT32_MAX
#define THREAD_NAME_SIZE 16

/* What some code, thread or call cost. */
struct cost {
	uint64_t count;		/* instructions, or samples */
	uint64_t period;	/* the events that those samples stand for; 0 for a trace */
	struct elapsed elapsed; /* of a trace that was counted with a timer */
};

static inline void cost_add(struct cost *sum, struct cost cost)
{
	sum->count += cost.count;
	sum->period += cost.period;
	elapsed_add(&sum->elapsed, cost.elapsed);
}

struct run_key {
	uint64_t offset;
	uint32_t image; /* its index */
	uint16_t size;
	uint8_t length;
	uint8_t mode; /* enum isa_mode */
};

struct run_count {
	struct run_key key;
	uint64_t count;
	uint64_t period; /* of samples, whose runs have one instruction */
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
struct edge_count {
	struct edge_key key;
	uint64_t count;
	uint8_t kind, trait;
};

/* An id is -1 if it is unknown. */
struct thread_key {
	int32_t pid, tid;
	uint32_t snapshot; /* or 0 */
};

struct thread_count {
	struct thread_key key;
	char name[THREAD_NAME_SIZE]; /* at ->last_time */
	struct cost cost;
	uint64_t off_cpu;		/* in nanoseconds; only for samples */
	uint64_t first_time, last_time; /* or 0 */
};

#define MISSING_PAGE_SHIFT 12

/* The no_code gaps in one page of addresses. */
struct missing_code {
	struct missing_key {
		uint64_t page;
		uint64_t image; /* the index of the one that is mapped there, or NO_IMAGE */
	} key;
	uint64_t first, last; /* the addresses at which the flow came to it; 0 if unknown */
	uint64_t gaps;
};

/* A cycle of direct branches, named by its lowest address. Intel PT has no packet for its turns. */
struct uncounted_loop {
	uint64_t offset;
	uint64_t image; /* its index */
};

struct instruction_place {
	uint64_t offset;
	uint32_t image, mode;
};

/* What belongs to one instruction, and not to its run: the waits that began there. It is fine. */
struct instruction_wait {
	struct instruction_place place;
	struct elapsed elapsed;
};

/* The values are stored. */
enum mark_kind {
	MARK_PAUSE,
	MARK_RESUME,
	MARK_BREAK, /* trace of the queue is missing */
};

/* One end of a wait; see waits.h. */
struct wait_mark {
	uint64_t recording; /* tells apart the marks of different recordings */
	uint64_t unit;	    /* where that begins in the queue */
	uint32_t queue, order;
	uint64_t time, window; /* see struct flow_scope */
	uint32_t thread;       /* its index plus one, or 0 */
	struct thread_key key;
	struct instruction_place place; /* of a pause */
	uint8_t part;			/* enum elapsed_part, of a pause */
	uint8_t kind;			/* enum mark_kind */
};

/* 0 unless both are of one thread, and all the time between them was recorded and selected. */
static inline uint64_t wait_length(const struct wait_mark *pause, const struct wait_mark *resume)
{
	if (pause->recording != resume->recording || pause->thread != resume->thread ||
	    memcmp(&pause->key, &resume->key, sizeof(pause->key)) != 0 ||
	    pause->window != resume->window)
		return 0;
	return resume->time - min_u64(pause->time, resume->time);
}

struct unit_boundary;

struct counts {
	struct hashmap runs;
	struct buffer sizes;
	struct hashmap edges;
	struct hashmap threads;
	struct hashmap missing;		/* whom the no_code gaps are blamed on */
	struct hashmap uncounted_loops; /* in which a thread was found */
	uint64_t gaps[GAP_KINDS];
	uint64_t damaged;	/* the lost gaps that are blocks of trace with a wrong checksum */
	uint64_t skipped_bytes; /* before the first sync point of a stream or snapshot */
	/*
	 * Revisit times that wait for other units or shards, by queue and position; see
	 * revisit.h.
	 */
	ARRAY(struct unit_boundary) boundaries;

	/* What a timer finds. */
	ARRAY(struct share) shares; /* by the index of a run; those past the end have none */
	struct hashmap waits;
	ARRAY(struct wait_mark) marks;
	uint64_t stamps[METERS]; /* that had something to share */
};

void counts_init(struct counts *counts);
void counts_deinit(struct counts *counts);

/* Finds or makes a run, which is valid until the next one is made. */
struct run_count *counts_find_run(struct counts *counts, const struct run_key *key,
				  const uint8_t *sizes);
void counts_add_edge(struct counts *counts, const struct edge_count *edge);
void counts_add_thread(struct counts *counts, const struct thread_count *thread);
void counts_add_elapsed(struct counts *counts, struct thread_key thread, struct elapsed elapsed);
/* Finds or makes the sum of an instruction's waits. */
struct elapsed *counts_find_wait(struct counts *counts, struct instruction_place place);
/* Counts @gaps of GAP_NO_CODE from address @first to @last, which are in one page. */
void counts_add_missing(struct counts *counts, uint32_t image, uint64_t first, uint64_t last,
			uint64_t gaps);

/* Adds @other, and leaves it empty. Both index the same image set. */
void counts_merge(struct counts *counts, struct counts *other);
/* No other shard will be added: the revisit times become final. */
void counts_close(struct counts *counts);
/* Gives the images other, distinct @indices, and drops the threads. Runs keep their order. */
void counts_renumber(struct counts *counts, const uint32_t *indices);

uint64_t counts_gap_count(const struct counts *counts);

static inline uint64_t run_key_end(const struct run_key *key)
{
	return key->offset + key->size;
}

/* Where its direct branch goes. */
static inline uint64_t run_target(const struct run_count *run)
{
	return run_key_end(&run->key) + run->displacement;
}

static inline struct run_count *counts_run_at(const struct counts *counts, size_t index)
{
	return (struct run_count *)counts->runs.entries + index;
}

static inline const uint8_t *counts_sizes(const struct counts *counts, const struct run_count *run)
{
	return counts->sizes.bytes + run->sizes;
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
