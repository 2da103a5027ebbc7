/*
 * A queue is one stream of trace for one decoder: a thread's, a CPU's or a trace id's. It is a
 * list of pieces that say where the bytes are. They are read only when they are decoded.
 */
#pragma once

#include "util/base/array.h"
#include "util/flow/decoder.h"
#include "util/perfdata/record.h"

/* How a piece follows the one before it. */
enum piece_link {
	PIECE_CONTINUES,
	PIECE_RESTARTS,	  /* a new snapshot or run: no state carries over */
	PIECE_AFTER_LOSS, /* as PIECE_RESTARTS, and a lost gap; the piece may be empty */
};

struct trace_piece {
	/* In a descriptor, or in memory; either lasts as long as the session. */
	struct perfdata_payload data;
	/* If not NULL, ->data.size bytes come out of what lies there only by this call. */
	struct error *(*unpack)(const struct trace_piece *piece, uint64_t offset, void *bytes,
				size_t size);
	uint64_t packing; /* for ->unpack */
	enum piece_link link;
	uint32_t snapshot;  /* from 1; 0 in a full trace */
	int32_t tid;	    /* whose it is if nothing better is known, or FLOW_NO_TID */
	uint64_t time;	    /* about when it was recorded, for trace without time; or 0 */
	uint64_t reference; /* see struct decoder */
	uint64_t padding;   /* of the payloads before it, which is not in the stream */
	uint64_t position;  /* of its first byte in the stream; trace_queue_append() sets it */
};

struct trace_queue {
	uint32_t index;
	int32_t cpu;	      /* or -1 */
	bool threads_migrate; /* so a thread's trace may go on in another queue */
	const struct decoder_config *config;
	ARRAY(struct trace_piece) pieces;
	uint64_t size;
};

void trace_queue_append(struct trace_queue *queue, struct trace_piece piece);
/* The index of the first piece that ends after @position. */
size_t trace_queue_find(const struct trace_queue *queue, uint64_t position);

/* These copy @size bytes from @offset on. */
MUST_CHECK struct error *trace_piece_read(const struct trace_piece *piece, uint64_t offset,
					  void *bytes, size_t size);
MUST_CHECK struct error *payload_read(const struct perfdata_payload *data, uint64_t offset,
				      void *bytes, size_t size);
/* The @size bytes from @offset in @data. */
struct perfdata_payload payload_slice(const struct perfdata_payload *data, uint64_t offset,
				      uint64_t size);
