/*
 * The one reader of rings, for every source and format. itrace_record.h gives its contract.
 *
 * A head that makes no sense, or a record that is none, is a loss and not an error: the reader
 * reports it and goes on from the head.
 */
#pragma once

#include <sys/uio.h>

#include "util/perfdata/format.h"
#include "util/record/itrace_record.h"
#include "util/record/source.h"

/* Takes what is read, in the order that it belongs in a file. */
struct ring_consumer {
	void (*record)(struct ring_consumer *consumer, const struct perf_event_header *record);
	void (*note)(struct ring_consumer *consumer, const struct note *note);
	/* @place has the offset, reference, index, tid and cpu. @pieces lie in the ring. */
	void (*trace)(struct ring_consumer *consumer, const struct perfdata_auxtrace_record *place,
		      const struct iovec pieces[2]);
	/* Set by the reader for the record that is coming. */
	int cpu;	 /* of its ring */
	bool is_refusal; /* it is an AUX record that says that the driver refused to start */
};

struct aux_span {
	uint64_t start;
	uint64_t head;
};

/* Set the first three members, and zero the rest. */
struct ring_reader {
	struct event_source *source;
	struct itrace_record *format; /* NULL if there is no trace */
	struct ring_consumer *consumer;

	bool overwrites;       /* the AUX areas are not drained, so no producer runs out of room */
	struct buffer records; /* a data area's content, in one piece */
	ARRAY(struct aux_span) spans; /* what is to be copied, for each ring */
};

void ring_reader_deinit(struct ring_reader *reader);

/* Empties every data area. */
void ring_reader_read_records(struct ring_reader *reader);
/* In the other modes: empties every data area, and restarts the producers that have stopped. */
MUST_CHECK struct error *ring_reader_read_side_band(struct ring_reader *reader);
/* Full mode: empties every data area, and then every AUX area. */
MUST_CHECK struct error *ring_reader_read_all(struct ring_reader *reader);

struct snapshot_order {
	struct note note;   /* goes before the trace */
	uint64_t ring_size; /* the most bytes from one ring */
	bool skip_if_empty; /* then the note is left out too */
};

/* Sets *@bytes to the size of the trace that was saved. */
MUST_CHECK struct error *ring_reader_snapshot(struct ring_reader *reader,
					      const struct snapshot_order *order, uint64_t *bytes);
/* No later snapshot repeats what has been saved so far. */
void ring_reader_end_overlap(struct ring_reader *reader);
