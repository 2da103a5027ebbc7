#include "util/perfdata/writer.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <zstd.h>

#include "util/base/buffer.h"
#include "util/base/file.h"
#include "util/base/memory.h"
#include "util/perfdata/checksum.h"
#include "util/perfdata/format.h"

/*
 * Packs runs of records into COMPRESSED records.
 *
 * Each holds whole records in a zstd frame of its own, so a cut costs no more than one of them.
 */

/* A zeroed one, with level 0, takes no record. */
struct compressor {
	int level;
	ZSTD_CCtx *context;
	struct buffer batch;
};

#define SKIPPABLE_HEADER_SIZE 8

static void compressor_init(struct compressor *compressor, int level)
{
	*compressor = (struct compressor){ .level = level };
	if (!level)
		return;
	compressor->context = ZSTD_createCCtx();
	if (!compressor->context)
		memory_exhausted();
}

static void compressor_deinit(struct compressor *compressor)
{
	ZSTD_freeCCtx(compressor->context);
	buffer_deinit(&compressor->batch);
}

/* perf looks for the records about CoreSight trace in a pass that does not decompress. */
static bool may_compress(const struct perf_event_header *record)
{
	return record->type < PERFDATA_RECORD_FIRST_USER && record->type != PERF_RECORD_AUX &&
	       record->type != PERF_RECORD_AUX_OUTPUT_HW_ID &&
	       record->size <= COMPRESSOR_BATCH_SIZE;
}

/* The record has no room for padding, so a skippable frame keeps the file aligned. */
static void append_frame(struct buffer *records, const void *frame, size_t size)
{
	static const uint8_t zeros[PERFDATA_ALIGNMENT];
	size_t padding = align_up(size, PERFDATA_ALIGNMENT) - size;
	struct perf_event_header header = {
		.type = PERFDATA_RECORD_COMPRESSED,
		.size = sizeof(header) + SKIPPABLE_HEADER_SIZE + padding + size,
	};

	buffer_append(records, &header, sizeof(header));
	buffer_append_u32(records, htole32(ZSTD_MAGIC_SKIPPABLE_START));
	buffer_append_u32(records, htole32(padding));
	buffer_append(records, zeros, padding);
	buffer_append(records, frame, size);
}

/* Appends all that has been taken to @records. */
static void compressor_flush(struct compressor *compressor, struct buffer *records)
{
	struct buffer *batch = &compressor->batch;

	if (!batch->size)
		return;

	AUTO_FREE void *frame = xmalloc(batch->size);
	size_t size = ZSTD_compressCCtx(compressor->context, frame, batch->size, batch->bytes,
					batch->size, compressor->level);

	/* It fails if the frame would be longer than the records. */
	if (ZSTD_isError(size))
		buffer_append(records, batch->bytes, batch->size);
	else
		append_frame(records, frame, size);
	batch->size = 0;
}

/* Takes @record if it may be compressed. A batch that is full goes to @records. */
static bool compressor_take(struct compressor *compressor, const struct perf_event_header *record,
			    struct buffer *records)
{
	if (!compressor->level || !may_compress(record))
		return false;
	if (compressor->batch.size + record->size > COMPRESSOR_BATCH_SIZE)
		compressor_flush(compressor, records);
	buffer_append(&compressor->batch, record, record->size);
	return true;
}

#define MAX_PENDING_SIZE (256 * KIB)
#define STALL_MS 2000

struct perfdata_writer {
	struct perfdata_destination destination;
	struct perfdata_file_header header;
	struct perfdata_features features;
	struct compressor compressor;
	struct buffer pending; /* what comes after the ->written bytes */
	uint64_t written;
	struct record_checksum checksum;
	size_t summed; /* the part of ->pending that is in it, or that it leaves out */
	bool round_has_records;
	struct perfdata_section trace_info; /* where AUXTRACE_INFO is */
	bool failed;
	struct error *failure; /* until it is reported */
};

static void writer_fail(struct perfdata_writer *writer, struct error *error)
{
	writer->failed |= !!error;
	writer->failure = error_first(writer->failure, error);
}

static struct error *writer_report(struct perfdata_writer *writer)
{
	struct error *failure = writer->failure;

	writer->failure = NULL;
	if (writer->failed && !failure)
		return error_create("cannot write %s after a failure", writer->destination.name);
	return failure;
}

static struct error *wait_for_reader(const struct perfdata_destination *stream)
{
	struct pollfd room = { .fd = stream->fd, .events = POLLOUT };
	struct pollfd cancel = { .fd = stream->cancel_fd, .events = POLLIN };

	while (poll(&room, 1, STALL_MS) <= 0) {
		if (poll(&cancel, 1, 0) > 0)
			return error_create("cannot write %s: its reader has stalled",
					    stream->name);
	}
	return NULL;
}

/* A pipe that has room takes PIPE_BUF bytes without blocking. */
static struct error *write_stream(const struct perfdata_destination *stream, const uint8_t *bytes,
				  size_t size)
{
	for (size_t done = 0; done < size; done += PIPE_BUF) {
		TRY(wait_for_reader(stream));
		TRY(file_write_all(stream->fd, stream->name, bytes + done,
				   min_u64(size - done, PIPE_BUF)));
	}
	return NULL;
}

static void write_bytes(struct perfdata_writer *writer, const void *bytes, size_t size)
{
	const struct perfdata_destination *to = &writer->destination;

	if (writer->failed)
		return;
	writer_fail(writer, to->is_stream ? write_stream(to, bytes, size) :
					    file_write_all(to->fd, to->name, bytes, size));
	writer->written += size;
}

static void sum_pending(struct perfdata_writer *writer)
{
	if (writer->summed < writer->pending.size)
		checksum_add_records(&writer->checksum, writer->pending.bytes + writer->summed,
				     writer->pending.size - writer->summed);
	writer->summed = writer->pending.size;
}

static void write_pending(struct perfdata_writer *writer)
{
	sum_pending(writer);
	write_bytes(writer, writer->pending.bytes, writer->pending.size);
	writer->pending.size = writer->summed = 0;
}

static void rewrite(struct perfdata_writer *writer, uint64_t offset, const void *bytes, size_t size)
{
	const struct perfdata_destination *to = &writer->destination;

	write_pending(writer);
	if (!writer->failed && pwrite(to->fd, bytes, size, offset) != (ssize_t)size)
		writer_fail(writer, error_errno(errno, "cannot write %s", to->name));
}

/* Makes way for a record that is not compressed, and returns its place in the file. */
static uint64_t next_plain_record(struct perfdata_writer *writer)
{
	compressor_flush(&writer->compressor, &writer->pending);
	writer->round_has_records = true;
	return writer->written + writer->pending.size;
}

struct perfdata_writer *perfdata_writer_create(const struct perfdata_destination *destination,
					       const struct perfdata_description *description)
{
	struct perfdata_writer *writer = xcalloc(1, sizeof(*writer));

	writer->destination = *destination;
	writer->round_has_records = true;
	perfdata_features_init(&writer->features, description);
	compressor_init(&writer->compressor, description->compression_level);
	if (destination->is_stream)
		writer_fail(writer, perfdata_build_pipe_start(&writer->pending, description,
							      &writer->features));
	else
		perfdata_build_file_start(&writer->pending, description, &writer->header);
	perfdata_build_id_index(&writer->pending, description);
	writer->summed = writer->pending.size;
	return writer;
}

void perfdata_writer_destroy(struct perfdata_writer *writer)
{
	if (!writer)
		return;
	perfdata_features_deinit(&writer->features);
	compressor_deinit(&writer->compressor);
	buffer_deinit(&writer->pending);
	error_destroy(writer->failure);
	free(writer);
}

void perfdata_write_record(struct perfdata_writer *writer, const struct perf_event_header *record)
{
	if (!compressor_take(&writer->compressor, record, &writer->pending)) {
		next_plain_record(writer);
		buffer_append(&writer->pending, record, record->size);
	}
	writer->round_has_records = true;
	if (writer->pending.size >= MAX_PENDING_SIZE)
		write_pending(writer);
}

void perfdata_write_marker(struct perfdata_writer *writer, enum perfdata_record_type type)
{
	struct perf_event_header record = { .type = type, .size = sizeof(record) };

	perfdata_write_record(writer, &record);
}

uint64_t perfdata_write_note(struct perfdata_writer *writer, const struct note *note)
{
	uint64_t position = next_plain_record(writer);

	note_build(&writer->pending, note);
	return position;
}

void perfdata_rewrite_note(struct perfdata_writer *writer, uint64_t position,
			   const struct note *note)
{
	CLEANUP(buffer_deinit) struct buffer record = { 0 };

	note_build(&record, note);
	rewrite(writer, position, record.bytes, record.size);
}

static void write_checksums(struct perfdata_writer *writer, const struct iovec *trace, size_t count)
{
	next_plain_record(writer);
	sum_pending(writer);
	checksum_build_note(&writer->pending, &writer->checksum, trace, count);
}

/* The index is a count, and then each record's place. */
static void index_trace(struct perfdata_writer *writer, struct perfdata_section place)
{
	struct buffer *index = &writer->features.sections[PERFDATA_FEATURE_AUXTRACE];
	uint64_t count = index->size / sizeof(place) + 1;

	if (writer->destination.is_stream || !index->size)
		return;
	buffer_append(index, &place, sizeof(place));
	memcpy(index->bytes, &count, sizeof(count));
}

void perfdata_write_trace(struct perfdata_writer *writer, struct perfdata_auxtrace_record record,
			  const struct iovec pieces[2])
{
	static const uint8_t zeros[PERFDATA_ALIGNMENT];
	size_t size = pieces[0].iov_len + pieces[1].iov_len;

	record.header = (struct perf_event_header){ .type = PERFDATA_RECORD_AUXTRACE,
						    .size = sizeof(record) };
	record.size = align_up(size, PERFDATA_ALIGNMENT);

	const struct iovec padded[] = { pieces[0],
					pieces[1],
					{ (void *)zeros, record.size - size } };

	write_checksums(writer, padded, ARRAY_SIZE(padded));
	index_trace(writer, (struct perfdata_section){ next_plain_record(writer), sizeof(record) });
	buffer_append(&writer->pending, &record, sizeof(record));
	write_pending(writer);
	write_bytes(writer, pieces[0].iov_base, pieces[0].iov_len);
	write_bytes(writer, pieces[1].iov_base, pieces[1].iov_len);
	buffer_append(&writer->pending, zeros, record.size - size);
	writer->summed = writer->pending.size;
}

void perfdata_write_trace_info(struct perfdata_writer *writer, uint32_t type, const uint64_t *words,
			       size_t size)
{
	CLEANUP(buffer_deinit) struct buffer record = { 0 };
	struct perfdata_section *place = &writer->trace_info;

	perfdata_begin_record(&record, PERFDATA_RECORD_AUXTRACE_INFO, 0);
	buffer_append_u32(&record, type);
	buffer_append_u32(&record, 0);
	buffer_append(&record, words, size);
	if (record.size > PERFDATA_MAX_RECORD_SIZE - PERFDATA_ALIGNMENT) {
		writer_fail(writer, error_create("the trace's description outgrows a record"));
		return;
	}
	perfdata_end_record(&record, 0);
	if (!place->size) {
		*place = (struct perfdata_section){ next_plain_record(writer), record.size };
		buffer_append(&writer->pending, record.bytes, record.size);
		buffer_append_u64(&writer->features.sections[PERFDATA_FEATURE_AUXTRACE], 0);
	} else if (!writer->destination.is_stream && place->size == record.size) {
		rewrite(writer, place->offset, record.bytes, record.size);
	}
}

void perfdata_write_build_id(struct perfdata_writer *writer, const char *path, bool in_kernel,
			     const uint8_t *id, size_t id_size)
{
	struct buffer *section = &writer->features.sections[PERFDATA_FEATURE_BUILD_ID];
	size_t start = section->size;
	struct perfdata_build_id_record record = {
		.header.type = PERFDATA_RECORD_BUILD_ID,
		.header.misc = PERFDATA_MISC_BUILD_ID_SIZE |
			       (in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER),
		.pid = -1,
		.size = min_u64(id_size, PERFDATA_BUILD_ID_SIZE),
	};

	memcpy(record.id, id, record.size);
	buffer_append(section, &record, sizeof(record));
	buffer_printf(section, "%.*s%c", PATH_MAX - PERFDATA_STRING_ALIGNMENT, path, '\0');
	perfdata_end_record(section, start);
	perfdata_write_record(writer, (const void *)(section->bytes + start));
}

/* perf reads no further than the header says, so that is kept current. */
static void write_header(struct perfdata_writer *writer, bool finished)
{
	struct perfdata_file_header *header = &writer->header;

	if (writer->destination.is_stream)
		return;
	header->data.size = writer->written - header->data.offset;
	header->event_types.offset = finished ? 0 : PERFDATA_UNFINISHED;
	rewrite(writer, 0, header, sizeof(*header));
}

struct error *perfdata_writer_flush(struct perfdata_writer *writer)
{
	if (writer->round_has_records) {
		write_checksums(writer, NULL, 0);
		perfdata_write_marker(writer, PERFDATA_RECORD_FINISHED_ROUND);
		write_pending(writer);
		write_header(writer, false);
		writer->round_has_records = false;
	}
	return writer_report(writer);
}

struct error *perfdata_writer_sync(struct perfdata_writer *writer)
{
	const struct perfdata_destination *to = &writer->destination;

	TRY(perfdata_writer_flush(writer));
	if (!to->is_stream && fdatasync(to->fd) && errno != EINVAL)
		writer_fail(writer, error_errno(errno, "cannot write %s", to->name));
	return writer_report(writer);
}

struct error *perfdata_writer_finish(struct perfdata_writer *writer)
{
	struct perfdata_file_header *header = &writer->header;

	TRY(perfdata_writer_flush(writer));
	if (writer->destination.is_stream)
		return NULL;
	/* This goes first, so that features are never taken for records after a cut. */
	write_header(writer, true);
	perfdata_build_file_end(&writer->pending, &writer->features, header);
	writer->summed = writer->pending.size;
	rewrite(writer, 0, header, sizeof(*header));
	return writer_report(writer);
}

bool perfdata_writer_is_stream(const struct perfdata_writer *writer)
{
	return writer->destination.is_stream;
}

uint64_t perfdata_writer_size(const struct perfdata_writer *writer)
{
	return writer->written;
}
