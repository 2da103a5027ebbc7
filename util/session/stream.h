/*
 * The ordered stream: the flow events of all queues, and if wanted the records, merged by time.
 *
 * The events of one queue always keep their order. Trace without time comes after the records, one
 * queue after the other. A pipe is decoded as it arrives, so there the queues are merged only
 * within what has arrived.
 */
#pragma once

#include "util/session/session.h"

enum stream_times {
	TIMES_MEASURED,
	TIMES_OF_PERF, /* see struct perf_timer */
	TIMES_OF_PERF_BY_INSTRUCTION,
};

struct stream_options {
	enum flow_detail detail; /* FLOW_CALLS or FLOW_BRANCHES */
	bool records;	    /* all but AUXTRACE, selected or not; a pipe must not be loaded yet */
	bool without_trace; /* nothing is decoded */
	bool timeless;	    /* as if the trace had no time */
	enum stream_times times;
	bool is_timed; /* runs have shares; it takes FLOW_BRANCHES and TIMES_MEASURED */
};

/* A record, or else some events of one queue. It lasts until the next item. */
struct stream_item {
	const struct perfdata_record *record;
	const struct flow_event *events;
	const struct share *shares; /* of the events, or NULL */
	size_t count;
	const struct trace_queue *queue;
};

struct flow_stream;

/* Loads @session, unless it reads a pipe. A loaded session may have one stream after another. */
MUST_CHECK struct error *stream_open(struct session *session, const struct stream_options *options,
				     struct flow_stream **stream);
void stream_close(struct flow_stream *stream);

/* Sets *@item to the next one, or to NULL at the end. */
MUST_CHECK struct error *stream_next(struct flow_stream *stream, const struct stream_item **item);
