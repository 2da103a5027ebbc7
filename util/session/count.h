/* Counting a session's trace, on several threads. The result does not depend on how many. */
#pragma once

#include "util/flow/counts.h"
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

/* Loads @session and counts it into the empty @counts. */
MUST_CHECK struct error *session_count(struct session *session, const struct count_options *options,
				       struct counts *counts);
