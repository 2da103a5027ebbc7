#include "util/perfdata/frame.h"

#include <inttypes.h>

#include "util/base/memory.h"
#include "util/base/units.h"
#include "util/perfdata/format.h"

#define STEP_SIZE (128 * KIB)

static void decompressor_advance(struct decompressor *decompressor, size_t size)
{
	decompressor->used += size;
}

/* How many inflated bytes have not been passed. */
static size_t decompressor_pending(const struct decompressor *decompressor)
{
	return decompressor->output.size - decompressor->used;
}

static void decompressor_deinit(struct decompressor *decompressor)
{
	ZSTD_freeDStream(decompressor->stream);
	buffer_deinit(&decompressor->output);
	*decompressor = (struct decompressor){ 0 };
}

/* Takes the next piece, which must last until a peek comes up short. */
static void decompressor_feed(struct decompressor *decompressor, struct cursor piece)
{
	if (!decompressor->stream)
		decompressor->stream = ZSTD_createDStream();
	if (!decompressor->stream)
		memory_exhausted();
	decompressor->input = (ZSTD_inBuffer){ .src = piece.next, .size = cursor_left(&piece) };
	decompressor->may_have_more = cursor_left(&piece);
}

static struct error *inflate_step(struct decompressor *decompressor)
{
	struct buffer *output = &decompressor->output;
	ZSTD_inBuffer *input = &decompressor->input;

	buffer_consume(output, decompressor->used);
	decompressor->used = 0;

	ZSTD_outBuffer space = { .dst = buffer_extend(output, STEP_SIZE), .size = STEP_SIZE };
	size_t result = ZSTD_decompressStream(decompressor->stream, &space, input);

	output->size -= space.size - space.pos;
	if (ZSTD_isError(result))
		return error_create("bad compressed record: %s", ZSTD_getErrorName(result));
	decompressor->may_have_more = input->pos < input->size || space.pos == space.size;
	return NULL;
}

/* The next @size bytes, or all that the pieces so far hold. They last until the next peek. */
static struct error *decompressor_peek(struct decompressor *decompressor, size_t size,
				       struct cursor *bytes)
{
	while (decompressor->may_have_more && decompressor_pending(decompressor) < size)
		TRY(inflate_step(decompressor));
	size = min_u64(size, decompressor_pending(decompressor));
	*bytes = cursor_over(size ? decompressor->output.bytes + decompressor->used : NULL, size);
	return NULL;
}

#define HEADER_SIZE sizeof(struct perf_event_header)

void framer_deinit(struct framer *framer)
{
	source_deinit(&framer->source);
	checksum_reader_deinit(&framer->checksums);
	decompressor_deinit(&framer->decompressor);
}

void framer_rewind(struct framer *framer)
{
	source_select(&framer->source, framer->data.offset, framer->data.size);
	decompressor_deinit(&framer->decompressor);
	checksum_reader_rewind(&framer->checksums);
	framer->ended = false;
	framer->dropped_bytes = 0;
}

static void read_header(struct cursor *bytes, struct perf_event_header *header)
{
	header->type = cursor_u32(bytes);
	header->misc = cursor_u16(bytes);
	header->size = cursor_u16(bytes);
}

/*
 * Splits @bytes, which start with a whole record, into its body and what there is of its
 * payload.
 */
static void split(struct record_frame *frame, struct cursor bytes)
{
	cursor_bytes(&bytes, HEADER_SIZE);
	frame->body = cursor_take(&bytes, frame->header.size - HEADER_SIZE);
	frame->payload = (struct perfdata_payload){ .size = cursor_left(&bytes),
						    .fd = -1,
						    .bytes = bytes.next };
}

static uint64_t announced_payload_size(const struct record_frame *frame)
{
	struct cursor body = frame->body;

	if (frame->header.type == PERFDATA_RECORD_AUXTRACE)
		return cursor_u64(&body);
	if (frame->header.type == PERFDATA_RECORD_TRACING_DATA)
		return cursor_u32(&body);
	return 0;
}

static bool is_compressed(const struct record_frame *frame)
{
	return frame->header.type == PERFDATA_RECORD_COMPRESSED ||
	       frame->header.type == PERFDATA_RECORD_COMPRESSED2;
}

static struct error *check_payload_size(const struct framer *framer,
					const struct record_frame *frame, uint64_t size,
					uint64_t limit)
{
	if (frame->header.type == PERFDATA_RECORD_TRACING_DATA)
		limit = min_u64(limit, PERFDATA_MAX_FEATURE_SIZE);
	if (size <= limit)
		return NULL;
	return error_at(framer->source.name, frame->position,
			"a payload of %" PRIu64 " bytes is over the limit of %s", size,
			format_size(limit).text);
}

static struct error *peek_inflated(struct framer *framer, size_t size, struct cursor *bytes)
{
	struct error *cause = decompressor_peek(&framer->decompressor, size, bytes);

	bytes->big_endian = framer->source.big_endian;
	if (!cause)
		return NULL;

	struct error *error =
		error_at(framer->source.name, framer->compressed_position, "%s", cause->message);

	error_destroy(cause);
	return error;
}

/* Takes a record out of the compressed ones so far, if they hold a whole one. */
static struct error *next_inflated(struct framer *framer, struct record_frame *frame, bool *found)
{
	struct cursor bytes = { 0 };

	*frame = (struct record_frame){ .position = framer->compressed_position, .fd = -1 };
	TRY(peek_inflated(framer, HEADER_SIZE, &bytes));
	read_header(&bytes, &frame->header);
	if (bytes.overrun)
		return NULL;
	if (frame->header.size < HEADER_SIZE || is_compressed(frame))
		return error_at(framer->source.name, frame->position,
				"a compressed record holds something that is not a record");

	TRY(peek_inflated(framer, frame->header.size, &bytes));
	if (cursor_left(&bytes) < frame->header.size)
		return NULL;
	split(frame, bytes);

	uint64_t payload_size = announced_payload_size(frame);

	TRY(check_payload_size(framer, frame, payload_size, PERFDATA_MAX_COMPRESSED_PAYLOAD));
	TRY(peek_inflated(framer, frame->header.size + payload_size, &bytes));
	split(frame, bytes);
	*found = frame->payload.size == payload_size;
	if (*found)
		decompressor_advance(&framer->decompressor, frame->header.size + payload_size);
	return NULL;
}

static struct error *start_inflating(struct framer *framer, const struct record_frame *frame)
{
	struct cursor piece = frame->body;

	if (frame->header.type == PERFDATA_RECORD_COMPRESSED2)
		piece = cursor_take(&piece, cursor_u64(&piece));
	if (piece.overrun)
		return error_at(framer->source.name, frame->position,
				"a COMPRESSED2 record is too short");
	decompressor_feed(&framer->decompressor, piece);
	framer->compressed_position = frame->position;
	return NULL;
}

/* A file whose header says where the records end, and which has them all, cannot have been cut. */
static struct error *note_cut(struct framer *framer)
{
	if (framer->data.size != UINT64_MAX && !framer->cut)
		return error_at(framer->source.name, framer->source.position,
				"a record runs past the end of the data");
	framer->cut = true;
	return NULL;
}

/* Ends the reading, with @left bytes that are no whole record. */
static struct error *stop(struct framer *framer, uint64_t left)
{
	framer->ended = true;
	if (left)
		TRY(note_cut(framer));
	framer->dropped_bytes = left + decompressor_pending(&framer->decompressor);
	return NULL;
}

static struct error *take_payload(struct framer *framer, struct record_frame *frame, uint64_t size)
{
	struct source *source = &framer->source;

	if (source->seekable && frame->header.type == PERFDATA_RECORD_AUXTRACE) {
		uint64_t offset = source->position + frame->header.size;

		frame->payload = (struct perfdata_payload){
			.size = min_u64(size, source->end - offset),
			.fd = source->fd,
			.offset = offset,
		};
	} else {
		struct cursor bytes;

		TRY(check_payload_size(framer, frame, size, PERFDATA_MAX_PIPED_PAYLOAD));
		TRY(source_peek(source, frame->header.size + size, &bytes));
		split(frame, bytes);
	}
	frame->missing = size - frame->payload.size;
	return frame->missing ? note_cut(framer) : NULL;
}

/* In a file with checksums a note comes before all trace, so that is where reading can go on. */
static struct error *skip_to_note(struct framer *framer)
{
	struct source *source = &framer->source;
	const size_t mark_size = HEADER_SIZE + NOTE_MAGIC_SIZE;

	framer->checksums.failures++;
	framer->checksums.is_summing = false;
	source_advance(source, HEADER_SIZE);
	for (;;) {
		struct cursor bytes;

		TRY(source_peek(source, STEP_SIZE, &bytes));

		size_t size = cursor_left(&bytes);

		if (size < mark_size) {
			source_advance(source, size);
			return NULL;
		}

		const uint8_t *magic = memmem(bytes.next + HEADER_SIZE, size - HEADER_SIZE,
					      NOTE_MAGIC, NOTE_MAGIC_SIZE);

		source_advance(source, magic ? (size_t)(magic - bytes.next) - HEADER_SIZE :
					       size - mark_size + 1);
		if (magic)
			return NULL;
	}
}

static struct error *skip_damage(struct framer *framer)
{
	while (framer->checksums.has_notes && !framer->unfinished) {
		struct perf_event_header header;
		struct cursor bytes;

		TRY(source_peek(&framer->source, HEADER_SIZE, &bytes));
		read_header(&bytes, &header);
		if (bytes.overrun || header.size >= HEADER_SIZE)
			break;
		TRY(skip_to_note(framer));
	}
	return NULL;
}

static struct error *next_plain(struct framer *framer, struct record_frame *frame)
{
	struct source *source = &framer->source;
	struct cursor bytes;

	TRY(skip_damage(framer));
	*frame = (struct record_frame){ .position = source->position,
					.fd = source->seekable ? source->fd : -1 };
	TRY(source_peek(source, HEADER_SIZE, &bytes));
	if (cursor_left(&bytes) < HEADER_SIZE)
		return stop(framer, cursor_left(&bytes));
	read_header(&bytes, &frame->header);

	/* A writer that died may have left zeros, or the start of its features. */
	if (frame->header.size < HEADER_SIZE && framer->unfinished)
		return stop(framer, source->end - source->position);
	if (frame->header.size < HEADER_SIZE)
		return error_at(source->name, frame->position,
				"a record has the impossible size %u", frame->header.size);

	TRY(source_peek(source, frame->header.size, &bytes));
	if (cursor_left(&bytes) < frame->header.size)
		return stop(framer, cursor_left(&bytes));
	split(frame, bytes);

	uint64_t payload_size = announced_payload_size(frame);

	if (payload_size)
		TRY(take_payload(framer, frame, payload_size));
	checksum_reader_take(&framer->checksums, frame->body.next - HEADER_SIZE, frame->header.size,
			     &frame->payload, frame->missing);
	source_advance(source, frame->header.size + frame->payload.size);
	return is_compressed(frame) ? start_inflating(framer, frame) : NULL;
}

struct error *framer_next(struct framer *framer, struct record_frame *frame)
{
	bool found = false;

	if (framer->decompressor.stream)
		TRY(next_inflated(framer, frame, &found));
	return found ? NULL : next_plain(framer, frame);
}
