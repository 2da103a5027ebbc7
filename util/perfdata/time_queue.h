/*
 * Puts records in time order.
 *
 * A recorder reads one ring after the other, so the records in a file are out of order. It ends
 * each pass over its rings with FINISHED_ROUND. After a round, nothing can come that is older
 * than the newest record of the round before, so everything up to that time is released.
 */
#pragma once

#include "util/perfdata/frame.h"

struct queued_frame {
	struct record_frame frame;
	uint8_t body[];
};

struct time_queue_entry {
	uint64_t time;
	uint64_t sequence; /* keeps records of the same time in their order */
	struct queued_frame *queued;
};

/* A zeroed one is empty. */
struct time_queue {
	ARRAY(struct time_queue_entry) heap;
	uint64_t size; /* in bytes */
	uint64_t sequence;
	uint64_t newest;
	uint64_t newest_of_last_round;
	uint64_t released; /* the time up to which records may go */
	uint64_t forced;   /* the time of the last record that went only to make room */
	bool disordered;   /* an older one came after that */
	struct queued_frame *taken;
};

void time_queue_deinit(struct time_queue *queue);

/* Keeps a copy of @frame, which has no payload. */
void time_queue_add(struct time_queue *queue, uint64_t time, const struct record_frame *frame);
void time_queue_finish_round(struct time_queue *queue);
void time_queue_release_all(struct time_queue *queue);
/* The oldest frame, or NULL. */
const struct record_frame *time_queue_peek(const struct time_queue *queue);
/*
 * The oldest frame, if it may go, or NULL. It lasts until the next call. With @hold, it goes only
 * to make room.
 */
const struct record_frame *time_queue_take(struct time_queue *queue, bool hold);
