/*
 * The seam between a trace format and all that lies above it, which knows a format only by its
 * struct trace_format.
 *
 * To decode, a format creates a trace source, which turns its records into queues, each with a
 * decoder (util/flow/decoder.h). For dump, it creates a packet lister.
 */
#pragma once

#include "util/base/output.h"
#include "util/perfdata/reader.h"
#include "util/perfdata/source.h"
#include "util/trace/queue.h"
#include "util/trace/recording.h"
#include "util/trace/switch_history.h"

struct trace_source;

/* What a session lends to its trace source. */
struct trace_host {
	const struct notifier *notifier;
	struct perfdata_reader *reader; /* NULL for bare trace */
	struct machine *machine;
	struct recording *recording;
	const struct switch_history *switches;
	struct chunk_store *chunks;
	ARRAY(struct trace_queue *) queues;
};

/* @config must outlive the queue. */
struct trace_queue *trace_host_add_queue(struct trace_host *host, int32_t cpu,
					 const struct decoder_config *config);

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
	/*
	 * The time that perf gives a return to user space in a CPU's queue, @instructions after the
	 * timestamp @ticks, at the core-to-bus @ratio or 0. NULL if perf leaves that time alone.
	 */
	uint64_t (*adjust_time)(const struct trace_source *source, uint64_t ticks,
				uint64_t instructions, unsigned int ratio);
	void (*destroy)(struct trace_source *source);
};

/* What script needs to know of a trace to print it as perf does. */
struct trace_facts {
	bool has_time, has_cpu;
	double ns_per_tick;	    /* or 0 */
	unsigned int nominal_ratio; /* the core-to-bus ratio at which the TSC runs, or 0 */
};

struct trace_source {
	const struct trace_format *format;
	const struct trace_source_ops *ops;
	const struct perfdata_event *event; /* the one that traced, or NULL */
	bool snapshot_mode;
	bool without_flow; /* the trace was set up so that it does not tell what ran */
	struct trace_facts facts;
};

#define PACKET_NO_TRACE_ID (-1)
/* A lister reads trace in pieces of this size. */
#define LISTER_PIECE_SIZE (64 * KIB)

struct listed_packet {
	const char *name; /* lasts as long as the sink */
	const char *text;
	uint64_t offset;
	const uint8_t *bytes;
	size_t size;
	int trace_id; /* where units share a buffer; else PACKET_NO_TRACE_ID */
};

/* Where a lister sends what it finds. */
struct packet_sink {
	void (*packet)(struct packet_sink *sink, const struct listed_packet *packet);
	/* The packets that follow are from this file of bare trace. */
	void (*file)(struct packet_sink *sink, const char *path);
	/* Set if packets are only counted. A lister may then call this in place of ->packet. */
	void (*count)(struct packet_sink *sink, const char *name, uint64_t count);
	const struct output *output; /* listing ends early once this has failed */

	/* Listers add to these. */
	bool is_damaged;
	uint64_t trace_bytes;
	uint64_t skipped_bytes; /* that no sync point leads to, or that are of an unknown unit */
};

/* Lists the packets of the trace in a recording's records. A format embeds it in its own state. */
struct packet_lister {
	/* Sees the records without trace, in file order. May be NULL. */
	void (*take_record)(struct packet_lister *lister, const struct perfdata_record *record);
	/* @trace is that of @record, an AUXTRACE record or a sample. */
	struct error *(*list)(struct packet_lister *lister, const struct perfdata_record *record,
			      const struct perfdata_payload *trace);
	void (*destroy)(struct packet_lister *lister);
	bool needs_aux_record; /* it should see one before any trace, so the caller looks ahead */
};

struct trace_format {
	const char *name;
	uint32_t auxtrace_type;

	/* @info is the recording's AUXTRACE_INFO record. */
	struct error *(*create_source)(struct trace_host *host, const struct perfdata_record *info,
				       struct trace_source **source);
	/* The caller destroys *@lister even after a failure. */
	struct error *(*create_lister)(struct packet_sink *sink,
				       const struct perfdata_reader *reader,
				       const struct perfdata_record *info,
				       struct packet_lister **lister);

	/* Bare trace is in no perf.data file. A format that has none leaves these NULL. */
	bool (*is_bare_trace)(const char *path); /* NULL also if only an option can tell */
	/* Fills all queues. The caller destroys *@source even after a failure. */
	struct error *(*load_bare_trace)(struct trace_host *host, const char *path,
					 struct trace_source **source);
	struct error *(*list_bare_trace)(struct packet_sink *sink, const char *path);

	/* For a user whose trace lacks timestamps, or cycle counts. */
	const char *time_hint, *cycles_hint;

	/* How perf script shows it. */
	bool prints_notices; /* sync points, power events, ptwrite and transactions have lines */
	bool has_arm_interrupts; /* control leaves from the last instruction that ran, not the next
				  */
};

/* Reads on in a file of bare trace. @piece is empty at its end, and once the output has failed. */
MUST_CHECK struct error *packet_sink_read(struct packet_sink *sink, struct source *file,
					  size_t size, struct cursor *piece);
