/*
 * The producer's end of one ring. It adds timestamps and sync points to the stream, publishes the
 * head and, in full mode, waits for room.
 *
 * Packets are written straight ahead, without a look at the ring's end or at the tail. There is
 * always room for what can come before the next timestamp, and each timestamp makes sure of that.
 */
#pragma once

#include "arch/software/producer/link.h"
#include "arch/software/stream.h"
#include "util/base/units.h"

struct writer {
	struct shared_thread *shared;
	/* Positions are running totals of bytes. */
	uint64_t origin; /* a pointer into the ring, less its position */
	uint64_t lap_end;
	uint64_t next_sync, next_bell;
	const uint8_t *due; /* where the next timestamp is; not past the ring's end */
	uint64_t last_time; /* on the recorder's clock */
	uint64_t clock_offset;
	struct link *link;
	struct stream stream;
};

void writer_init(struct writer *writer, struct link *link, struct shared_thread *shared);

/* In these, @now is monotonic_ns(). Trace goes on at the start of @block. */
void writer_resume(struct writer *writer, uint64_t block, uint64_t now);
/* Publishes the stream, in which trace has just gone off. */
void writer_pause(struct writer *writer);
void writer_stamp(struct writer *writer, uint64_t now);
/* writer_commit() with a timestamp or, if one is due, a sync point. */
void writer_mark_and_commit(struct writer *writer, uint64_t block, uint64_t now);

static inline uint64_t writer_position(const struct writer *writer)
{
	return (uintptr_t)writer->stream.next - writer->origin;
}

static inline void writer_show_progress(struct writer *writer, uint64_t outcomes, uint64_t block)
{
	*(volatile thread_progress *)&writer->shared->progress =
		(thread_progress){ outcomes, block };
}

static inline bool writer_sync_is_due(const struct writer *writer)
{
	return writer_position(writer) >= writer->next_sync;
}

/* Whether a timestamp is due. If not, a commit only has to move the head and show progress. */
static inline bool writer_is_due(const struct writer *writer)
{
	return writer->stream.next >= writer->due;
}

/*
 * Publishes the head. The old progress would be wrong for the new head, so it is marked as changing
 * until the caller shows it again.
 */
static inline void writer_move_head(struct writer *writer)
{
	struct shared_thread *shared = writer->shared;
	uint64_t head = writer_position(writer);

	writer_show_progress(writer, NO_OUTCOMES, BLOCK_CHANGING);
	__atomic_store_n(&shared->head, head, __ATOMIC_RELEASE);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

/* Publishes the stream, in which a branch has just led to the start of @block. */
static inline void writer_commit(struct writer *writer, uint64_t block)
{
	if (unlikely(writer_is_due(writer))) {
		writer_mark_and_commit(writer, block, monotonic_ns());
		return;
	}
	writer_move_head(writer);
	writer_show_progress(writer, NO_OUTCOMES, block);
}
