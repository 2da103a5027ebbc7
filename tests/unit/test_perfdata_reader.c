#include <sys/mman.h>

#include "tests/unit/unit.h"
#include "util/base/file.h"
#include "util/perfdata/reader.h"

#define PAYLOAD_SIZE 24

/* A recording of one event whose samples hold nothing but a time. */
struct built {
	struct buffer bytes;
	ARRAY(size_t) whole_at; /* the size from which each record, without its payload, is whole */
	int fd;
	char *path;
};

static const struct perf_event_attr attr = { .size = sizeof(attr),
					     .sample_type = PERF_SAMPLE_TIME };

static void built_deinit(struct built *built)
{
	buffer_deinit(&built->bytes);
	array_deinit(&built->whole_at);
	file_close(&built->fd);
	free(built->path);
}

static void add(struct built *built, uint32_t type, const void *body, size_t size)
{
	struct perf_event_header header = { .type = type, .size = sizeof(header) + size };

	buffer_append(&built->bytes, &header, sizeof(header));
	buffer_append(&built->bytes, body, size);
	array_push(&built->whole_at, built->bytes.size);
}

static void add_sample(struct built *built, uint64_t time)
{
	add(built, PERF_RECORD_SAMPLE, &time, sizeof(time));
}

static void add_round(struct built *built)
{
	add(built, PERFDATA_RECORD_FINISHED_ROUND, NULL, 0);
}

static void add_trace(struct built *built)
{
	uint64_t body[5] = { PAYLOAD_SIZE };

	add(built, PERFDATA_RECORD_AUXTRACE, body, sizeof(body));
	memset(buffer_extend(&built->bytes, PAYLOAD_SIZE), 't', PAYLOAD_SIZE);
}

static void start_pipe(struct built *built)
{
	*built = (struct built){ .fd = -1 };
	buffer_append_u64(&built->bytes, PERFDATA_MAGIC);
	buffer_append_u64(&built->bytes, sizeof(struct perfdata_pipe_header));
	add(built, PERFDATA_RECORD_ATTR, &attr, sizeof(attr));
}

static void start_file(struct built *built)
{
	size_t entry_size = sizeof(attr) + sizeof(struct perfdata_section);
	struct perfdata_file_header header = { .magic = PERFDATA_MAGIC,
					       .size = sizeof(header),
					       .attr_size = entry_size,
					       .attrs = { sizeof(header), entry_size },
					       .data.offset = sizeof(header) + entry_size };

	*built = (struct built){ .fd = -1 };
	buffer_append(&built->bytes, &header, sizeof(header));
	buffer_append(&built->bytes, &attr, sizeof(attr));
	buffer_append(&built->bytes, &(struct perfdata_section){ 0 },
		      sizeof(struct perfdata_section));
}

/* Gives it the size of its data, and one feature. */
static void finish_file(struct built *built)
{
	struct perfdata_file_header *header = (void *)built->bytes.bytes;

	header->data.size = built->bytes.size - header->data.offset;
	header->features[0] = 1 << PERFDATA_FEATURE_NRCPUS;
	buffer_append_u64(&built->bytes, built->bytes.size + sizeof(struct perfdata_section));
	buffer_append_u64(&built->bytes, sizeof(uint64_t));
	buffer_append_u64(&built->bytes, 0);
}

/* Puts the first @size bytes into a file or a pipe, and returns its path. */
static const char *store(struct built *built, size_t size, bool in_pipe)
{
	int fds[2];

	file_close(&built->fd);
	if (in_pipe)
		assert_int_equal(pipe(fds), 0);
	else
		fds[0] = fds[1] = memfd_create("recording", 0);
	assert_success(file_write_all(fds[1], "the recording", built->bytes.bytes, size));
	if (in_pipe)
		close(fds[1]);
	built->fd = fds[0];
	free(built->path);
	built->path = xasprintf("/proc/self/fd/%d", built->fd);
	return built->path;
}

/* Samples as their times, rounds as | and trace as T. */
static void assert_order(struct perfdata_reader *reader, const char *expected)
{
	CLEANUP(buffer_deinit) struct buffer text = { 0 };

	for (const struct perfdata_record *record;;) {
		assert_success(perfdata_next(reader, &record));
		if (!record)
			break;
		if (record->type == PERF_RECORD_SAMPLE)
			buffer_printf(&text, "%d", (int)record->time);
		else if (record->type != PERFDATA_RECORD_ATTR)
			buffer_printf(&text, record->type == PERFDATA_RECORD_AUXTRACE ? "T" : "|");
	}
	assert_string_equal(buffer_string(&text), expected);
}

static void add_three_rounds(struct built *built)
{
	add_sample(built, 4);
	add_sample(built, 1);
	add_round(built);
	add_sample(built, 7);
	add_sample(built, 2);
	add_trace(built);
	add_round(built);
	add_sample(built, 8);
	add_sample(built, 5);
	add_round(built);
}

TEST(a_round_releases_what_the_round_before_has_passed)
{
	CLEANUP(built_deinit) struct built built;
	struct perfdata_reader *reader;

	start_pipe(&built);
	add_three_rounds(&built);
	assert_success(perfdata_open(store(&built, built.bytes.size, false), PERFDATA_TIME_ORDER,
				     NULL, &reader));
	assert_order(reader, "|T124|57|8");
	assert_success(perfdata_rewind(reader, PERFDATA_FILE_ORDER));
	assert_order(reader, "41|72T|85|");
	assert_int_equal(perfdata_metadata(reader)->events.count, 1);
	perfdata_close(reader);
}

TEST(records_before_a_fault_are_delivered_first)
{
	CLEANUP(built_deinit) struct built built;
	const struct perfdata_record *record;
	struct perfdata_reader *reader;

	start_file(&built);
	add_sample(&built, 3);
	add(&built, PERF_RECORD_COMM, NULL, 0);
	finish_file(&built);
	assert_success(perfdata_open(store(&built, built.bytes.size, false), PERFDATA_TIME_ORDER,
				     NULL, &reader));
	assert_success(perfdata_next(reader, &record));
	assert_int_equal(record->time, 3);
	assert_failure(perfdata_next(reader, &record), "COMM record of 8 bytes is too short");
	perfdata_close(reader);
}

static void assert_payload(const struct perfdata_auxtrace *trace, size_t available, bool seekable)
{
	uint8_t bytes[PAYLOAD_SIZE];
	size_t size = min_u64(available, PAYLOAD_SIZE);

	assert_int_equal(trace->payload.size, size);
	assert_int_equal(trace->missing, PAYLOAD_SIZE - size);
	assert_int_equal(trace->payload.fd >= 0, seekable);
	if (seekable)
		assert_success(
			file_read_at(trace->payload.fd, "", bytes, size, trace->payload.offset));
	for (size_t i = 0; i < size; i++)
		assert_int_equal(seekable ? bytes[i] : trace->payload.bytes[i], 't');
}

static void assert_recovers(struct built *built, size_t size, bool in_pipe, bool is_file_form)
{
	const struct perfdata_record *record;
	struct perfdata_reader *reader;

	assert_success(
		perfdata_open(store(built, size, in_pipe), PERFDATA_FILE_ORDER, NULL, &reader));
	array_for_each(end, &built->whole_at) {
		if (*end > size)
			break;
		assert_success(perfdata_next(reader, &record));
		assert_non_null(record);
		assert_int_equal(record->position + record->size, *end);
		if (record->type == PERFDATA_RECORD_AUXTRACE)
			assert_payload(&record->auxtrace, size - *end, is_file_form || !in_pipe);
	}
	assert_success(perfdata_next(reader, &record));
	assert_null(record);

	const struct perfdata_progress *progress = perfdata_progress(reader);

	if (is_file_form)
		assert_int_equal(progress->incomplete, size < built->bytes.size);
	else
		assert_int_equal(progress->kept_bytes + progress->dropped_bytes,
				 size - sizeof(struct perfdata_pipe_header));
	perfdata_close(reader);
}

static void cut_at_every_byte(struct built *built, size_t header_size, bool is_file_form)
{
	struct perfdata_reader *reader;

	for (size_t size = 0; size < header_size; size++)
		assert_failure(perfdata_open(store(built, size, false), PERFDATA_FILE_ORDER, NULL,
					     &reader),
			       "/proc/self/fd/");
	for (size_t size = header_size; size <= built->bytes.size; size++) {
		assert_recovers(built, size, false, is_file_form);
		assert_recovers(built, size, true, is_file_form);
	}
}

TEST(a_file_cut_anywhere_gives_all_that_is_whole)
{
	CLEANUP(built_deinit) struct built built;

	start_file(&built);

	size_t header_size = built.bytes.size;

	add_three_rounds(&built);
	finish_file(&built);
	cut_at_every_byte(&built, header_size, true);
}

TEST(a_pipe_cut_anywhere_gives_all_that_is_whole)
{
	CLEANUP(built_deinit) struct built built;

	start_pipe(&built);
	add_three_rounds(&built);
	cut_at_every_byte(&built, sizeof(struct perfdata_pipe_header), false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_round_releases_what_the_round_before_has_passed),
		cmocka_unit_test(records_before_a_fault_are_delivered_first),
		cmocka_unit_test(a_file_cut_anywhere_gives_all_that_is_whole),
		cmocka_unit_test(a_pipe_cut_anywhere_gives_all_that_is_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
