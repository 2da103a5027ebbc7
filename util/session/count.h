/* Counting a session's trace, on several threads. The result does not depend on how many. */
#pragma once

#include "util/flow/counts.h"
#include "util/session/session.h"

/* Takes the events of FLOW_CALL_SERIES that one worker finds, on that worker's thread. */
struct call_sink {
	void (*begin_unit)(struct call_sink *sink, const struct trace_queue *queue, uint64_t begin);
	void (*take)(struct call_sink *sink, const struct flow_event *events, size_t count,
		     struct event_shares shares);
	void (*end_unit)(struct call_sink *sink);
};

/* Gives each worker a sink, on the calling thread. The sinks are the listener's to free. */
struct call_listener {
	struct call_sink *(*create_sink)(struct call_listener *listener,
					 const struct session *session);
};

struct count_options {
	struct call_listener *calls; /* or NULL */
	bool is_timed;		     /* time and cycles are counted too */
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
