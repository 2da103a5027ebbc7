/*
 * A capture takes CoreSight trace, from perf.data or from a snapshot directory, apart into streams:
 * the bytes that one unit wrote into one ring or buffer. It hands them on in fragments.
 *
 * Trace ids are unique only among the units of one sink. Trace whose id no unit has is reported.
 */
#pragma once

#include "util/etm/runs.h"
#include "util/etm/snapshot.h"
#include "util/trace/queue.h"

/* The most bytes of frames that one fragment comes from. */
#define ETM_BLOCK_SIZE (64 * KIB)

struct etm_fragment {
	size_t stream; /* dense, from 0 */
	size_t unit;   /* an index into the capture's units */
	const struct etm_interval *interval;
	enum piece_link link;
	/* For frames, in memory that lasts only for the call; else a part of the interval. */
	struct perfdata_payload data;
	/* The whole frames that the bytes came from, if they can be had from those alone. */
	struct perfdata_payload frames;
	uint8_t first_id; /* the id in force before those frames */
	uint8_t id;
};

/* Which unit a trace id means. */
struct etm_route {
	uint32_t sink;
	uint8_t id;
	bool is_allocated; /* by a HW_ID record or a snapshot directory, so ->sink is known */
};

struct etm_capture {
	struct error *(*take)(struct etm_capture *capture, const struct etm_fragment *fragment);
	const struct notifier *notifier;
	struct etm_info info;
	uint64_t damaged;   /* blocks of frames that failed their checksum, each a loss */
	uint64_t lost_gaps; /* those that no fragment tells of */

	/* The rest is the capture's own. */
	ARRAY(struct etm_route) routes; /* one for each unit */
	bool has_allocated_ids;
	struct etm_runs runs;
	struct hashmap rings, streams;
	struct etm_deformatter deformatter;
	uint64_t unknown_bytes[ETM_TRACE_ID_COUNT];
	bool other_ids[ETM_TRACE_ID_COUNT];
};

/* The owner embeds it, and then sets ->take and ->notifier. */
void etm_capture_init(struct etm_capture *capture);
void etm_capture_deinit(struct etm_capture *capture);

/* For perf.data: first the AUXTRACE_INFO record, then any, and each chunk after its records. */
MUST_CHECK struct error *etm_capture_take_info(struct etm_capture *capture,
					       const struct perfdata_record *info);
MUST_CHECK struct error *etm_capture_take_record(struct etm_capture *capture,
						 const struct perfdata_record *record);
MUST_CHECK struct error *etm_capture_take_chunk(struct etm_capture *capture,
						const struct trace_chunk *chunk);

/* For a snapshot directory: one of its buffers, whose file is @data. */
MUST_CHECK struct error *etm_capture_take_buffer(struct etm_capture *capture,
						 const struct etm_trace_buffer *buffer,
						 const struct perfdata_payload *data);

/* Settles ->lost_gaps, and reports unknown ids. */
void etm_capture_finish(struct etm_capture *capture);
