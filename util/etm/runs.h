/*
 * Cuts the CoreSight trace of a perf.data file into runs.
 *
 * An AUXTRACE record is one read of a ring. Each time the hardware stopped, an AUX record told
 * which part of the ring it had written, and in what format; decoding starts afresh with each such
 * run. Offsets in a ring keep growing, so what two snapshots share, and what no chunk has, is
 * plain arithmetic. Trace that no AUX record tells of is decoded too.
 */
#pragma once

#include "util/base/hashmap.h"
#include "util/etm/frame.h"
#include "util/trace/format.h"

/* The part of one run that is in one chunk. */
struct etm_interval {
	struct perfdata_payload data;
	enum etm_framing framing;
	size_t ring; /* dense, from 0 */
	bool per_thread;
	int32_t cpu, tid; /* that ran when it ended, or -1 */
	uint64_t time;	  /* when it ended, or 0 */
	uint32_t snapshot;
	bool continues;	 /* the ring's last interval */
	uint64_t losses; /* since that one */
};

struct etm_intervals {
	ARRAY(struct etm_interval) list;
};

struct etm_run {
	uint64_t start, end;
	uint64_t flags;
	uint64_t time;
	int32_t cpu, tid;
};

struct etm_runs {
	bool overwrites; /* in snapshot mode it is no loss if a run is in no chunk */
	uint64_t duplicate_bytes;
	ARRAY(struct etm_run) unsorted; /* only a chunk tells whether rings are by CPU or thread */
	struct hashmap rings;
};

void etm_runs_init(struct etm_runs *runs, bool overwrites);
void etm_runs_deinit(struct etm_runs *runs);

void etm_runs_take_aux(struct etm_runs *runs, const struct perfdata_record *aux);
/* Whether the AUX records so far tell of the end of @chunk. */
bool etm_runs_cover(struct etm_runs *runs, const struct trace_chunk *chunk);
/* Appends the intervals of @chunk. */
MUST_CHECK struct error *etm_runs_cut(struct etm_runs *runs, const struct trace_chunk *chunk,
				      struct etm_intervals *intervals);
/* After the last chunk: the losses that no interval has told of. */
uint64_t etm_runs_last_losses(const struct etm_runs *runs);
