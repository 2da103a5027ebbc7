/*
 * Hands out parts of queues to the threads that count them.
 *
 * Each unit costs a settling of the cache, so there are as few as can be: a unit starts as a whole
 * queue, and a thread that has nothing to do takes the second half of what another has left.
 */
#pragma once

#include <pthread.h>

#include "util/session/count.h"

struct unit {
	const struct trace_queue *queue;
	uint64_t begin;
	uint64_t end;	  /* as for a cursor; it may come nearer while the unit is counted */
	uint64_t reached; /* how far its thread has read */
	bool is_indivisible;
};

struct unit_pool {
	pthread_mutex_t lock;
	ARRAY(struct unit) units;
	size_t next; /* those before it are taken */
	uint64_t unit_size;
	uint64_t total_bytes, done_bytes;
};

MUST_CHECK struct error *unit_pool_init(struct unit_pool *pool, const struct session *session,
					const struct count_options *options);
void unit_pool_deinit(struct unit_pool *pool);

/* Sets *@index to a unit for the caller to count and copies it, or sets ->queue to NULL. */
MUST_CHECK struct error *unit_pool_take(struct unit_pool *pool, size_t *index, struct unit *unit);
/* Says how far a unit has been read. Returns its end, and the pool's progress in *@done_bytes. */
uint64_t unit_pool_report(struct unit_pool *pool, size_t index, uint64_t reached,
			  uint64_t *done_bytes);
