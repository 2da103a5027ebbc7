/*
 * Writes perf.data, in the file form or the pipe form, as perf 6.1 reads it.
 *
 * All that has been flushed can be read even if the writer never finishes: a file's header and
 * events come first, and build ids travel among the records as well as in their feature.
 *
 * Adding a record never fails. The first failure is kept, nothing is written after it, and the
 * next flush reports it.
 */
#pragma once

#include <sys/uio.h>

#include "util/perfdata/note.h"
#include "util/perfdata/writer_features.h"

struct perfdata_destination {
	int fd; /* stays the caller's */
	const char *name;
	bool is_stream; /* takes the pipe form */
	/* Once this is readable, a stream whose reader has stalled is given up. It may be -1. */
	int cancel_fd;
};

struct perfdata_writer;

/* Writes the header, the events and ID_INDEX. @description need not outlive the call. */
struct perfdata_writer *perfdata_writer_create(const struct perfdata_destination *destination,
					       const struct perfdata_description *description);
void perfdata_writer_destroy(struct perfdata_writer *writer);

/* A record without a payload. */
void perfdata_write_record(struct perfdata_writer *writer, const struct perf_event_header *record);
/* A record that is only a header. */
void perfdata_write_marker(struct perfdata_writer *writer, enum perfdata_record_type type);
/* Returns its position. */
uint64_t perfdata_write_note(struct perfdata_writer *writer, const struct note *note);
/* Replaces the note at @position, in a file, by one that differs only in its numbers. */
void perfdata_rewrite_note(struct perfdata_writer *writer, uint64_t position,
			   const struct note *note);
/* An AUXTRACE record for the trace in two @pieces. The header and the size are filled in here. */
void perfdata_write_trace(struct perfdata_writer *writer, struct perfdata_auxtrace_record record,
			  const struct iovec pieces[2]);
/* AUXTRACE_INFO. A second one of the same size replaces the first, where the form allows. */
void perfdata_write_trace_info(struct perfdata_writer *writer, uint32_t type, const uint64_t *words,
			       size_t size);
void perfdata_write_build_id(struct perfdata_writer *writer, const char *path, bool in_kernel,
			     const uint8_t *id, size_t id_size);

/* Ends the round, if it has any record, and hands everything to the operating system. */
MUST_CHECK struct error *perfdata_writer_flush(struct perfdata_writer *writer);
/* Flushes, and waits until the disk has it. */
MUST_CHECK struct error *perfdata_writer_sync(struct perfdata_writer *writer);
/* Flushes, and completes a file with its features. */
MUST_CHECK struct error *perfdata_writer_finish(struct perfdata_writer *writer);

bool perfdata_writer_is_stream(const struct perfdata_writer *writer);
/* Bytes written so far. */
uint64_t perfdata_writer_size(const struct perfdata_writer *writer);
