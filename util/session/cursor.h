/* A cursor decodes one queue, a little at a time. */
#pragma once

#include "util/flow/cache.h"
#include "util/flow/timer.h"
#include "util/session/session.h"

struct trace_cursor {
	struct flow_scope scope;
	struct session *session;
	const struct trace_queue *queue;
	struct walker walker; /* its ->events are for the owner to take */
	struct decoder *decoder;

	uint64_t position; /* of the next byte to read */
	uint64_t end;	   /* a sync point at which another cursor takes over, or UINT64_MAX */
	size_t next_piece; /* the one before it is being read */
	struct buffer window;
	size_t window_used;
	bool may_decode;	/* the window has bytes that the decoder has not seen */
	uint64_t skipped_bytes; /* before the first sync point of each run of pieces */
	uint64_t damaged;	/* blocks that failed their checksum, each a lost gap */
	bool finished;
};

/*
 * Decodes from @begin to @end, each 0, a sync point or, for @end, UINT64_MAX. Cursors on one thread
 * may share @cache, which must have the rules of the queue's decoder. A cursor does not move.
 */
void trace_cursor_init(struct trace_cursor *cursor, struct session *session,
		       const struct trace_queue *queue, struct flow_cache *cache, uint64_t begin,
		       uint64_t end);
/* Makes a new cursor share out time and cycles, of which its queue must have stamps. */
void trace_cursor_start_timer(struct trace_cursor *cursor);
void trace_cursor_deinit(struct trace_cursor *cursor);

/* Whether advancing can do something: it is not finished, and not waiting for a pipe. */
bool trace_cursor_is_ready(const struct trace_cursor *cursor);
/* Decodes about @size bytes, which need not yield an event. */
MUST_CHECK struct error *trace_cursor_advance(struct trace_cursor *cursor, size_t size);
