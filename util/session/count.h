/* Counting a session's trace, on several threads. The result does not depend on how many. */
#pragma once

#include "util/flow/revisit.h"
#include "util/session/session.h"

struct count_options {
	unsigned int threads;
	uint64_t unit_size; /* cut queues into units of about this many bytes; 0 cuts on demand */
	/* Only the @shard-th, from 0, of this many equal parts of the trace; 0 for all. */
	uint32_t shard_count, shard;
	/* Called now and then, on the calling thread. May be NULL. */
	void (*progress)(void *context, uint64_t done, uint64_t total);
	void *context;
};

struct count_result {
	struct counts counts;
	/* What reaches into other shards, ordered by queue and position. */
	ARRAY(struct unit_boundary) boundaries;
};

void count_result_init(struct count_result *result);
void count_result_deinit(struct count_result *result);
/* Adds @other, and leaves it empty. Both index the same image set. */
void count_result_merge(struct count_result *result, struct count_result *other);
/* No other shard will be added: the revisit times in the counts become final. */
void count_result_close(struct count_result *result);

/* Loads @session and counts it into the empty @result. */
MUST_CHECK struct error *session_count(struct session *session, const struct count_options *options,
				       struct count_result *result);
