/*
 * A trace source is what a session needs from a trace format: it turns that format's records in a
 * recording into queues of pieces.
 */
#pragma once

#include "util/flow/context.h"
#include "util/perfdata/record.h"

struct session;
struct trace_source;

/* An AUXTRACE record's trace or an AUX sample, with what the session has worked out about it. */
struct trace_chunk {
	struct perfdata_payload data; /* it lasts as long as the session */
	uint64_t offset;	      /* in its ring; 0 for a sample */
	uint64_t reference;
	uint64_t time;	   /* of the sample or the snapshot, or 0 */
	uint32_t snapshot; /* from 1; 0 in a full trace */
	int32_t cpu, tid;  /* of the ring or the sample, or -1 */
	bool is_sample;
	bool is_cut; /* the recording ends in the middle of it */
};

struct trace_source_ops {
	/* Sees every record, in time order. */
	struct error *(*take_record)(struct trace_source *source,
				     const struct perfdata_record *record);
	/*
	 * Puts a chunk into queues. Chunks come in file order, and late enough that the records
	 * that go with them have been seen: in a file, after all records.
	 */
	struct error *(*take_chunk)(struct trace_source *source, const struct trace_chunk *chunk);
	/* No more chunks will come. */
	struct error *(*finish)(struct trace_source *source);
	/* As in struct flow_scope. May be NULL. */
	bool (*is_filtered)(const struct trace_source *source, const struct region *region,
			    uint64_t address);
	void (*destroy)(struct trace_source *source);
};

struct trace_source {
	const struct trace_source_ops *ops;
	const char *name;		    /* "intel_pt" or "cs_etm" */
	const struct perfdata_event *event; /* the one that traced, or NULL */
	bool snapshot_mode;
	bool without_flow; /* the trace was set up so that it does not tell what ran */
};
