#include "util/perfdata/note.h"

#include <linux/perf_event.h>

#include "util/base/cursor.h"

#define NOTE_VERSION 1
#define NOTE_ALIGNMENT 8
/* The size that the record type had when perf wrote it. Newer versions warn of a shorter one. */
#define LEAST_NOTE_SIZE 80

/* These keep a note within the 64 KiB of a record. */
#define MAX_STRING_SIZE (8 * KIB)
#define MAX_CODE_PIECE (48 * KIB)

#define MAX_NUMBERS 9
#define MAX_STRINGS 2

/* Where the items of a kind lie in struct note, in stored order. A zero ends each list. */
struct note_layout {
	uint8_t numbers[MAX_NUMBERS + 1];
	uint8_t strings[MAX_STRINGS + 1];
	/* Each is a pointer with its size behind it. They are stored as further strings. */
	uint8_t byte_strings[MAX_STRINGS + 1];
};

#define AT(member) offsetof(struct note, member)

static const struct note_layout layouts[] = {
	[NOTE_RECORDING] = { { AT(recording.unit), AT(recording.mode), AT(recording.snapshot_size),
			       AT(recording.period_ns), AT(recording.marks_turns),
			       AT(recording.starts_midway) },
			     { AT(recording.version), AT(recording.command) },
			     { 0 } },
	[NOTE_SNAPSHOT] = { { AT(snapshot.number), AT(snapshot.time), AT(snapshot.cause),
			      AT(snapshot.tid), AT(snapshot.call_duration_ns),
			      AT(snapshot.call_end) },
			    { AT(snapshot.reason), AT(snapshot.function) },
			    { 0 } },
	[NOTE_COUNTER] = { { AT(counter.time), AT(counter.snapshot), AT(counter.cpu),
			     AT(counter.value), AT(counter.counted), AT(counter.enabled_ns),
			     AT(counter.running_ns) },
			   { AT(counter.event) },
			   { 0 } },
	[NOTE_CODE] = { { AT(code.pid), AT(code.time), AT(code.address), AT(code.total_size),
			  AT(code.offset) },
			{ AT(code.name) },
			{ AT(code.bytes) } },
	[NOTE_LOSS] = { { AT(loss.time), AT(loss.cpu), AT(loss.tid), AT(loss.bytes) },
			{ AT(loss.reason) },
			{ 0 } },
	[NOTE_END] = { { AT(end.time), AT(end.signal), AT(end.fate), AT(end.exit_code) },
		       { 0 },
		       { 0 } },
	[NOTE_FILE] = { { AT(file.pid), AT(file.address), AT(file.hash), AT(file.changed) },
			{ AT(file.path) },
			{ 0 } },
	[NOTE_PROBE] = { { AT(probe.offset) }, { AT(probe.path) }, { 0 } },
	[NOTE_CHECKSUM] = { { AT(checksum.records_crc), AT(checksum.trace_size),
			      AT(checksum.block_size) },
			    { 0 },
			    { AT(checksum.crcs) } },
	[NOTE_STATE] = { { AT(state.snapshot), AT(state.time), AT(state.pid), AT(state.tid),
			   AT(state.system_call), AT(state.signal), AT(state.signal_code),
			   AT(state.fault_address), AT(state.is_whole_stack) },
			 { 0 },
			 { AT(state.registers), AT(state.frames) } },
	[NOTE_RESUME] = { { AT(resume.time) }, { 0 }, { 0 } },
};

static size_t count_items(const uint8_t *offsets)
{
	return strlen((const char *)offsets);
}

static void append_number(struct buffer *records, uint64_t value, size_t size)
{
	value = htole64(value);
	buffer_append(records, &value, size);
}

static void append_string(struct buffer *records, const void *bytes, size_t size)
{
	append_number(records, size, sizeof(uint32_t));
	buffer_append(records, bytes, size);
	append_number(records, 0, 1);
}

static void append_items(struct buffer *records, const struct note *note)
{
	const struct note_layout *layout = &layouts[note->kind];

	append_number(records, count_items(layout->numbers), sizeof(uint16_t));
	append_number(records, count_items(layout->strings) + count_items(layout->byte_strings),
		      sizeof(uint16_t));
	for (const uint8_t *at = layout->numbers; *at; at++)
		append_number(records, *(const uint64_t *)((const char *)note + *at),
			      sizeof(uint64_t));
	for (const uint8_t *at = layout->strings; *at; at++) {
		const char *string = *(const char *const *)((const char *)note + *at);

		append_string(records, string, string ? strnlen(string, MAX_STRING_SIZE) : 0);
	}
	for (const uint8_t *at = layout->byte_strings; *at; at++) {
		struct note_bytes string;

		memcpy(&string, (const char *)note + *at, sizeof(string));
		append_string(records, string.bytes, string.size);
	}
}

static void append_record(struct buffer *records, const struct note *note)
{
	struct perf_event_header header = { .type = NOTE_RECORD_TYPE };
	size_t start = records->size;

	buffer_extend(records, sizeof(header));
	buffer_append(records, NOTE_MAGIC, NOTE_MAGIC_SIZE);
	append_number(records, NOTE_VERSION, sizeof(uint16_t));
	append_number(records, note->kind, sizeof(uint16_t));
	append_items(records, note);
	while (records->size - start < LEAST_NOTE_SIZE || (records->size - start) % NOTE_ALIGNMENT)
		append_number(records, 0, 1);
	header.size = records->size - start;
	memcpy(records->bytes + start, &header, sizeof(header));
}

static void append_code(struct buffer *records, const struct note *whole)
{
	struct note piece = *whole;

	piece.code.total_size = whole->code.size;
	for (size_t offset = 0; offset < whole->code.size; offset += MAX_CODE_PIECE) {
		piece.code.offset = offset;
		piece.code.bytes = whole->code.bytes + offset;
		piece.code.size = min_u64(whole->code.size - offset, MAX_CODE_PIECE);
		append_record(records, &piece);
	}
}

const char *note_unit_name(uint64_t unit)
{
	static const char *const names[] = { "hardware", "qemu", "native" };

	return unit < ARRAY_SIZE(names) ? names[unit] : NULL;
}

void note_build(struct buffer *records, const struct note *note)
{
	if (note->kind == NOTE_CODE)
		append_code(records, note);
	else
		append_record(records, note);
}

/* The next of the *@left strings; "" when they have run out. */
static const char *take_string(struct cursor *cursor, unsigned int *left, size_t *size)
{
	*size = 0;
	if (!*left)
		return "";
	(*left)--;
	*size = cursor_u32(cursor);

	const char *string = cursor_bytes(cursor, *size + UINT64_C(1));

	if (string && !string[*size])
		return string;
	cursor->overrun = true;
	return "";
}

static void parse_items(struct cursor *cursor, struct note *note)
{
	const struct note_layout *layout = &layouts[note->kind];
	unsigned int number_count = cursor_u16(cursor);
	unsigned int strings_left = cursor_u16(cursor);
	struct cursor numbers = cursor_take(cursor, number_count * sizeof(uint64_t));
	size_t size;

	for (const uint8_t *at = layout->numbers; *at; at++)
		*(uint64_t *)((char *)note + *at) = cursor_u64(&numbers);
	for (const uint8_t *at = layout->strings; *at; at++)
		*(const char **)((char *)note + *at) = take_string(cursor, &strings_left, &size);
	for (const uint8_t *at = layout->byte_strings; *at; at++) {
		struct note_bytes string;

		string.bytes = (const uint8_t *)take_string(cursor, &strings_left, &string.size);
		memcpy((char *)note + *at, &string, sizeof(string));
	}
}

static bool piece_fits(const struct note_code *code)
{
	return code->offset <= code->total_size && code->size <= code->total_size - code->offset &&
	       code->total_size <= UINT64_MAX - code->address;
}

bool note_parse(const void *body, size_t size, struct note *note)
{
	struct cursor cursor = cursor_over(body, size);
	const void *magic = cursor_bytes(&cursor, NOTE_MAGIC_SIZE);

	*note = (struct note){ .kind = NOTE_UNKNOWN };
	if (!magic || memcmp(magic, NOTE_MAGIC, NOTE_MAGIC_SIZE) != 0)
		return true;

	unsigned int version = cursor_u16(&cursor);
	unsigned int kind = cursor_u16(&cursor);

	if (version == NOTE_VERSION && kind != NOTE_UNKNOWN && kind < ARRAY_SIZE(layouts)) {
		note->kind = kind;
		parse_items(&cursor, note);
	}
	return !cursor.overrun && (note->kind != NOTE_CODE || piece_fits(&note->code));
}
