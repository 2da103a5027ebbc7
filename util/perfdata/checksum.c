#include "util/perfdata/checksum.h"

#include "util/base/crc32c.h"
#include "util/base/cursor.h"
#include "util/base/file.h"
#include "util/perfdata/format.h"

/* Damage costs the trace up to the next sync point anyway, and those are about this far apart. */
#define LEAST_BLOCK_SIZE (16 * KIB)
#define LARGEST_BLOCK_SIZE (16 * MIB)
/* As many as fit in a note. */
#define MAX_BLOCKS 8192
#define BLOCKS_PER_READ 8

static size_t count_blocks(uint64_t size, uint64_t block_size)
{
	return size / block_size + !!(size % block_size);
}

/* The piece starts @position bytes into the trace. */
static void sum_piece(const struct iovec *piece, uint64_t position, size_t block_size,
		      uint32_t *crcs)
{
	size_t head = min_u64(piece->iov_len, -position % block_size);
	uint32_t *crc = &crcs[position / block_size];

	if (head) {
		*crc = crc32c(*crc, piece->iov_base, head);
		crc++;
	}
	if (head < piece->iov_len)
		crc32c_blocks((const uint8_t *)piece->iov_base + head, piece->iov_len - head,
			      block_size, crc);
}

void checksum_build_note(struct buffer *records, struct record_checksum *sum,
			 const struct iovec *pieces, size_t count)
{
	struct note_checksum note = { .records_crc = sum->crc, .block_size = LEAST_BLOCK_SIZE };

	for (size_t i = 0; i < count; i++)
		note.trace_size += pieces[i].iov_len;
	while (note.trace_size > MAX_BLOCKS * note.block_size)
		note.block_size *= 2;

	size_t blocks = count_blocks(note.trace_size, note.block_size);
	AUTO_FREE uint32_t *crcs = xcalloc(blocks + 1, sizeof(*crcs));

	for (size_t i = 0, position = 0; i < count; position += pieces[i++].iov_len)
		sum_piece(&pieces[i], position, note.block_size, crcs);
	for (size_t i = 0; i < blocks; i++)
		crcs[i] = htole32(crcs[i]);
	note.crcs = (const uint8_t *)crcs;
	note.crcs_size = blocks * sizeof(*crcs);
	note_build(records, &(struct note){ NOTE_CHECKSUM, .checksum = note });
	*sum = (struct record_checksum){ 0 };
}

static struct perf_event_header header_of(const uint8_t *record)
{
	struct perf_event_header header;

	memcpy(&header, record, sizeof(header));
	return header;
}

/* Its kind is NOTE_UNKNOWN if the record is none. */
static struct note note_in(const uint8_t *record, size_t size)
{
	const size_t skipped = sizeof(struct perf_event_header);
	struct note note;

	if (header_of(record).type != NOTE_RECORD_TYPE ||
	    !note_parse(record + skipped, size - skipped, &note))
		note.kind = NOTE_UNKNOWN;
	return note;
}

/* The sum starts with the recording note, and leaves out what the writer completes later. */
static void add_record(struct record_checksum *sum, const uint8_t *record, size_t size,
		       enum note_kind kind)
{
	uint32_t type = header_of(record).type;

	if (kind == NOTE_CHECKSUM || kind == NOTE_FILE || type == PERFDATA_RECORD_AUXTRACE_INFO ||
	    type == PERFDATA_RECORD_FINISHED_ROUND)
		return;
	sum->crc = crc32c(kind == NOTE_RECORDING ? 0 : sum->crc, record, size);
	sum->has_records = true;
}

void checksum_add_records(struct record_checksum *sum, const uint8_t *records, size_t size)
{
	for (size_t at = 0, length; at < size; at += length) {
		length = header_of(records + at).size;
		add_record(sum, records + at, length, note_in(records + at, length).kind);
	}
}

void checksum_reader_deinit(struct checksum_reader *reader)
{
	arena_deinit(&reader->arena);
}

void checksum_reader_rewind(struct checksum_reader *reader)
{
	*reader = (struct checksum_reader){ .arena = reader->arena };
}

static bool describes_trace(const struct note_checksum *note)
{
	return note->trace_size && note->block_size >= LEAST_BLOCK_SIZE &&
	       note->block_size <= LARGEST_BLOCK_SIZE &&
	       note->crcs_size / sizeof(uint32_t) ==
		       count_blocks(note->trace_size, note->block_size);
}

static void take_note(struct checksum_reader *reader, const struct note_checksum *note)
{
	struct cursor crcs = cursor_over(note->crcs, note->crcs_size);

	reader->failures += reader->is_summing && reader->sum.crc != note->records_crc;
	reader->sum = (struct record_checksum){ 0 };
	reader->is_summing = reader->has_notes = true;
	if (!describes_trace(note))
		return;
	reader->next = arena_alloc(&reader->arena, sizeof(*reader->next) + note->crcs_size);
	reader->next->size = note->trace_size;
	reader->next->block_size = note->block_size;
	for (size_t i = 0; i < note->crcs_size / sizeof(uint32_t); i++)
		reader->next->crcs[i] = cursor_u32(&crcs);
}

/* Trace from a pipe is in memory now, and parts of it are thrown away as it is decoded. */
static void check_now(struct trace_checksums *checksums, const uint8_t *bytes)
{
	size_t blocks = count_blocks(checksums->size, checksums->block_size);
	AUTO_FREE uint32_t *found = xcalloc(blocks + 1, sizeof(*found));

	crc32c_blocks(bytes, checksums->size, checksums->block_size, found);
	for (size_t i = 0; i < blocks; i++)
		checksums->crcs[i] ^= found[i];
}

static void attach(struct trace_checksums *checksums, struct perfdata_payload *payload)
{
	checksums->start = payload->offset;
	if (payload->size < checksums->size)
		checksums->size = payload->size - payload->size % checksums->block_size;
	checksums->are_checked = payload->bytes;
	if (payload->bytes)
		check_now(checksums, payload->bytes);
	payload->checksums = checksums;
}

void checksum_reader_take(struct checksum_reader *reader, const uint8_t *record, size_t size,
			  struct perfdata_payload *payload, uint64_t missing)
{
	struct note note = note_in(record, size);

	if (reader->next && reader->next->size == payload->size + missing)
		attach(reader->next, payload);
	reader->next = NULL;
	reader->is_summing |= note.kind == NOTE_RECORDING;
	if (note.kind == NOTE_CHECKSUM)
		take_note(reader, &note.checksum);
	else if (reader->is_summing)
		add_record(&reader->sum, record, size, note.kind);
}

void checksum_reader_finish(struct checksum_reader *reader)
{
	reader->failures += reader->has_notes && reader->sum.has_records;
}

static struct error *read_plain(const struct perfdata_payload *data, uint64_t position, void *bytes,
				size_t size)
{
	if (!data->bytes)
		return file_read_at(data->fd, "the trace", bytes, size, position);
	memcpy(bytes, data->bytes + (position - data->offset), size);
	return NULL;
}

/* Reads whole blocks from the @first on. Sets *@sound to how many come before a damaged one. */
static struct error *read_blocks(const struct perfdata_payload *data, size_t first, void *bytes,
				 size_t size, size_t *sound)
{
	const struct trace_checksums *checksums = data->checksums;
	size_t count = count_blocks(size, checksums->block_size);
	uint32_t found[BLOCKS_PER_READ];

	TRY(read_plain(data, checksums->start + first * checksums->block_size, bytes, size));
	crc32c_blocks(bytes, size, checksums->block_size, found);
	for (*sound = 0; *sound < count && found[*sound] == checksums->crcs[first + *sound];)
		++*sound;
	return NULL;
}

/* @position is counted from the start of the checksums, and the bytes are within one block. */
static struct error *read_in_block(const struct perfdata_payload *data, uint64_t position,
				   void *bytes, size_t size, size_t *sound)
{
	const struct trace_checksums *checksums = data->checksums;
	size_t index = position / checksums->block_size, skipped = position % checksums->block_size;

	if (checksums->are_checked) {
		*sound = !checksums->crcs[index];
		return read_plain(data, checksums->start + position, bytes, size);
	}

	size_t block_size = min_u64(checksums->block_size, checksums->size - (position - skipped));
	AUTO_FREE uint8_t *block = xmalloc(block_size);

	TRY(read_blocks(data, index, block, block_size, sound));
	memcpy(bytes, block + skipped, size);
	return NULL;
}

struct error *checksum_read_trace(const struct perfdata_payload *data, uint64_t offset, void *bytes,
				  size_t *size, enum trace_damage *damage)
{
	const struct trace_checksums *checksums = data->checksums;
	uint64_t position = data->offset + offset - (checksums ? checksums->start : 0);

	*damage = TRACE_IS_SOUND;
	if (!checksums || position >= checksums->size)
		return read_plain(data, data->offset + offset, bytes, *size);

	size_t block_size = checksums->block_size, skipped = position % block_size, sound = 0;
	size_t wanted = min_u64(*size, checksums->size - position);
	size_t blocks = min_u64(wanted / block_size, BLOCKS_PER_READ);

	if (skipped || !blocks || checksums->are_checked) {
		*size = min_u64(wanted, block_size - skipped);
		TRY(read_in_block(data, position, bytes, *size, &sound));
	} else {
		TRY(read_blocks(data, position / block_size, bytes, blocks * block_size, &sound));
		*size = max_u64(sound, 1) * block_size;
	}
	if (!sound)
		*damage = skipped && offset ? TRACE_DAMAGE_GOES_ON : TRACE_DAMAGE_BEGINS;
	return NULL;
}

struct error *checksum_read_all(const struct perfdata_payload *data, void *bytes, bool *is_sound)
{
	*is_sound = true;
	for (size_t done = 0, size; done < data->size; done += size) {
		enum trace_damage damage;

		size = data->size - done;
		TRY(checksum_read_trace(data, done, (uint8_t *)bytes + done, &size, &damage));
		*is_sound &= damage == TRACE_IS_SOUND;
	}
	return NULL;
}
