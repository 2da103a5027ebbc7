#include "arch/software/producer/writer.h"

/* Bytes between timestamps. With the packets that can follow before the next check, at most 256. */
#define TIME_PERIOD 208
#define BELLS_PER_LAP 4

void writer_init(struct writer *writer, struct link *link, struct shared_thread *shared)
{
	*writer = (struct writer){
		.shared = shared,
		.origin = (uintptr_t)shared->ring,
		.lap_end = link->settings.ring_size,
		.next_bell = link->settings.ring_size / BELLS_PER_LAP,
		.link = link,
		.stream = { .next = shared->ring, .isa = link->settings.isa },
	};
}

/* Moves what was written past the ring's end to its start. */
static void wrap(struct writer *writer)
{
	uint64_t size = writer->link->settings.ring_size;
	uint8_t *ring = writer->shared->ring;

	memcpy(ring, ring + size, writer_position(writer) - writer->lap_end);
	writer->stream.next -= size;
	writer->origin -= size;
	writer->lap_end += size;
}

static void publish(struct writer *writer, uint64_t block)
{
	if (writer_position(writer) >= writer->lap_end)
		wrap(writer);
	writer_move_head(writer);
	writer_show_progress(writer, NO_OUTCOMES, block);
}

/* No two timestamps are the same: decoders tell sync points apart by them. */
static uint64_t take_time(struct writer *writer, uint64_t now)
{
	if (!writer->last_time)
		writer->clock_offset = shared_load(writer->shared->clock_offset);
	writer->last_time = max_u64(now - writer->clock_offset, writer->last_time + 1);
	return writer->last_time;
}

void writer_stamp(struct writer *writer, uint64_t now)
{
	stream_time(&writer->stream, take_time(writer, now));
}

static bool take_sync_turn(struct writer *writer)
{
	if (!writer_sync_is_due(writer))
		return false;
	writer->next_sync = writer_position(writer) + writer->link->settings.sync_period;
	return true;
}

static void make_room(struct writer *writer)
{
	const struct unit_settings *settings = &writer->link->settings;
	struct shared_thread *shared = writer->shared;
	uint64_t head = writer_position(writer);
	/* Room is needed up to the next timestamp, and for the packets that end the trace. */
	uint64_t reach = head + TIME_PERIOD + 2 * settings->step_size;

	if (settings->overwrite)
		return;
	if (head >= writer->next_bell) {
		writer->next_bell = head + settings->ring_size / BELLS_PER_LAP;
		link_ring_bell(writer->link);
	}
	if (reach <= shared_load(shared->tail) + settings->ring_size)
		return;
	if (!link_await_tail(writer->link, shared, reach - settings->ring_size))
		shared_store(shared->outcome_limit, 0);
}

static void start_period(struct writer *writer, uint64_t block)
{
	publish(writer, block);
	writer->due = writer->stream.next +
		      min_u64(TIME_PERIOD, writer->lap_end - writer_position(writer));
	make_room(writer);
}

static void publish_cut(struct writer *writer, uint64_t block)
{
	stream_end_piece(&writer->stream);
	publish(writer, block);
	__atomic_store_n(&writer->shared->cut, writer_position(writer), __ATOMIC_RELEASE);
}

void writer_mark_and_commit(struct writer *writer, uint64_t block, uint64_t now)
{
	if (take_sync_turn(writer)) {
		publish_cut(writer, block);
		stream_sync(&writer->stream, take_time(writer, now), block_start(block));
	} else {
		writer_stamp(writer, now);
	}
	start_period(writer, block);
}

void writer_resume(struct writer *writer, uint64_t block, uint64_t now)
{
	stream_resume(&writer->stream, take_time(writer, now), block_start(block),
		      take_sync_turn(writer));
	start_period(writer, block);
}

void writer_pause(struct writer *writer)
{
	publish_cut(writer, BLOCK_CHANGING);
	writer_show_progress(writer, NO_OUTCOMES, BLOCK_NONE);
}
