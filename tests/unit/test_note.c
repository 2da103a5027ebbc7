#include "tests/unit/unit.h"
#include "util/perfdata/format.h"
#include "util/perfdata/note.h"

#define HEADER_SIZE sizeof(struct perf_event_header)
#define BODY(text) text, sizeof(text) - 1
#define MAGIC "itrace\0\xff"
#define U64(byte) byte "\0\0\0\0\0\0\0"

/* Parses the record at *@at, and moves past it. */
static struct note next_note(const struct buffer *records, size_t *at)
{
	const struct perf_event_header *header = (const void *)(records->bytes + *at);
	struct note note;

	assert_int_equal(header->type, NOTE_RECORD_TYPE);
	assert_int_equal(header->size % PERFDATA_ALIGNMENT, 0);
	assert_true(note_parse(header + 1, header->size - HEADER_SIZE, &note));
	*at += header->size;
	return note;
}

TEST(the_stored_layout_is_fixed)
{
	static const char body[] = MAGIC "\1\0\2\0\6\0\2\0" U64("\3") U64("\11") U64("\5") U64("\7")
		U64("\2") U64("\10") "\5\0\0\0f>1ns\0"
				     "\1\0\0\0f\0";
	CLEANUP(buffer_deinit) struct buffer records = { 0 };

	note_build(&records,
		   &(struct note){ NOTE_SNAPSHOT, .snapshot = { 3, 9, NOTE_CAUSE_TRIGGER, 7,
								"f>1ns", 2, 8, "f" } });
	assert_int_equal(records.size, HEADER_SIZE + sizeof(body) - 1);
	assert_memory_equal(records.bytes + HEADER_SIZE, body, sizeof(body) - 1);
}

TEST(notes_come_back_as_they_were_built)
{
	CLEANUP(buffer_deinit) struct buffer records = { 0 };
	size_t at = 0;

	note_build(&records, &(struct note){ NOTE_COUNTER,
					     .counter = { 1, 2, -1, UINT64_MAX, 5, 6, 7, "cs" } });
	note_build(&records, &(struct note){ NOTE_RECORDING, .recording = { .command = "gzip" } });

	struct note_counter counter = next_note(&records, &at).counter;
	struct note_recording recording = next_note(&records, &at).recording;

	assert_true(counter.cpu == -1 && counter.value == UINT64_MAX && counter.running_ns == 7);
	assert_string_equal(counter.event, "cs");
	assert_string_equal(recording.version, "");
	assert_string_equal(recording.command, "gzip");
	assert_int_equal(at, records.size);
}

TEST(long_code_spans_records)
{
	CLEANUP(buffer_deinit) struct buffer records = { 0 };
	CLEANUP(buffer_deinit) struct buffer code = { 0 };
	uint64_t seed = 1, covered = 0;

	while (code.size < 200 * KIB)
		buffer_append_u64(&code, random_next(&seed));
	note_build(&records, &(struct note){ NOTE_CODE, .code = { .address = 0x1000,
								  .bytes = code.bytes,
								  .size = code.size } });
	for (size_t at = 0; at < records.size;) {
		struct note_code piece = next_note(&records, &at).code;

		assert_true(piece.address == 0x1000 && piece.total_size == code.size);
		assert_int_equal(piece.offset, covered);
		assert_memory_equal(piece.bytes, code.bytes + covered, piece.size);
		covered += piece.size;
	}
	assert_int_equal(covered, code.size);
}

TEST(other_releases_may_have_more_or_fewer_items)
{
	struct note note;

	assert_true(note_parse(BODY(MAGIC "\1\0\2\0\5\0\2\0" U64("\1") U64("\2") U64("\3") U64("\4")
					    U64("\5") "\1\0\0\0x\0\1\0\0\0y\0"),
			       &note));
	assert_int_equal(note.snapshot.tid, 4);
	assert_string_equal(note.snapshot.reason, "x");
	assert_true(note_parse(BODY(MAGIC "\1\0\2\0\1\0\0\0" U64("\1")), &note));
	assert_true(note.snapshot.number == 1 && note.snapshot.time == 0);
	assert_string_equal(note.snapshot.reason, "");
}

TEST(what_is_not_known_is_not_damage)
{
	struct note note;

	assert_true(note_parse(BODY(U64("\1") "cycles\0\0"), &note) && note.kind == NOTE_UNKNOWN);
	assert_true(note_parse(BODY(MAGIC "\2\0\2\0"), &note) && note.kind == NOTE_UNKNOWN);
	assert_true(note_parse(BODY(MAGIC "\1\0\77\0"), &note) && note.kind == NOTE_UNKNOWN);
}

TEST(damage_is_found)
{
	struct note note;

	assert_false(note_parse(BODY(MAGIC "\1"), &note));
	assert_false(note_parse(BODY(MAGIC "\1\0\2\0\2\0\0\0" U64("\1")), &note));
	assert_false(note_parse(BODY(MAGIC "\1\0\2\0\0\0\1\0\377\377\377\377x\0"), &note));
	assert_false(note_parse(BODY(MAGIC "\1\0\2\0\0\0\1\0\1\0\0\0xy"), &note));
	/* One byte of code, of a whole that has none. */
	assert_false(note_parse(BODY(MAGIC "\1\0\4\0\0\0\2\0\0\0\0\0\0\1\0\0\0x\0"), &note));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_stored_layout_is_fixed),
		cmocka_unit_test(notes_come_back_as_they_were_built),
		cmocka_unit_test(long_code_spans_records),
		cmocka_unit_test(other_releases_may_have_more_or_fewer_items),
		cmocka_unit_test(what_is_not_known_is_not_damage),
		cmocka_unit_test(damage_is_found),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
