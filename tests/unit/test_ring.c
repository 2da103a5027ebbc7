/* The ring reader, against a producer, a format and a consumer that are all made here. */
#include "tests/unit/unit.h"
#include "util/record/ring_reader.h"

#define AREA_SIZE 256
#define RING_COUNT 2

struct fake_ring {
	struct ring ring;
	struct perf_event_mmap_page control;
	uint8_t data[AREA_SIZE];
	uint8_t aux[AREA_SIZE];
};

struct bench {
	struct fake_ring rings[RING_COUNT];
	struct event_source source;
	struct itrace_record format;
	struct ring_consumer consumer;
	struct ring_reader reader;
	struct buffer log;   /* each call of a hook or of the consumer */
	const char *failing; /* the hook that fails */
};

/* What the producer writes at a position. Its period is not the ring's size. */
static uint8_t byte_at(uint64_t position)
{
	return position % 251;
}

static void produce_trace(struct fake_ring *fake, uint64_t size)
{
	for (uint64_t end = fake->control.aux_head + size; fake->control.aux_head < end;) {
		uint64_t position = fake->control.aux_head++;

		fake->aux[position % AREA_SIZE] = byte_at(position);
	}
}

/* A record whose last word, if it has a body, is @last_word. */
static void produce_record(struct fake_ring *fake, uint32_t type, uint16_t size, uint64_t last_word)
{
	struct perf_event_header header = { .type = type, .size = size };
	uint8_t bytes[AREA_SIZE] = { 0 };

	memcpy(bytes + size - sizeof(last_word), &last_word, sizeof(last_word));
	memcpy(bytes, &header, sizeof(header));
	for (size_t i = 0; i < size; i++)
		fake->data[fake->control.data_head++ % AREA_SIZE] = bytes[i];
}

static struct error *hook(struct itrace_record *format, const char *name)
{
	struct bench *bench = container_of(format, struct bench, format);

	buffer_printf(&bench->log, "%s ", name);
	return bench->failing && !strcmp(bench->failing, name) ? error_create("%s fails", name) :
								 NULL;
}

static struct error *on_start(struct itrace_record *format)
{
	return hook(format, "start");
}

static struct error *on_finish(struct itrace_record *format)
{
	return hook(format, "finish");
}

static struct error *on_read(struct itrace_record *format, struct ring *ring)
{
	assert_int_equal(ring->control->aux_tail, ring->control->aux_head);
	return hook(format, ring->truncated ? "revive" : "read");
}

/* As Intel PT's: all that the ring holds, whatever was saved before. */
static struct error *find_whole_ring(struct itrace_record *format, UNUSED struct ring *ring,
				     UNUSED uint64_t *head, uint64_t *old)
{
	*old = 0;
	return hook(format, "find");
}

static struct buffer *log_of(struct ring_consumer *consumer)
{
	return &container_of(consumer, struct bench, consumer)->log;
}

static void take_record(struct ring_consumer *consumer, const struct perf_event_header *record)
{
	const uint64_t *end = (const void *)((const char *)record + record->size);

	buffer_printf(log_of(consumer), "record(%u,%u) ", record->type, (unsigned int)end[-1]);
}

static void take_note(struct ring_consumer *consumer, const struct note *note)
{
	buffer_printf(log_of(consumer), note->kind == NOTE_LOSS ? "loss " : "note ");
}

static void take_trace(struct ring_consumer *consumer, const struct perfdata_auxtrace_record *place,
		       const struct iovec pieces[2])
{
	uint64_t position = place->offset;

	for (int piece = 0; piece < 2; piece++) {
		for (size_t i = 0; i < pieces[piece].iov_len; i++)
			assert_int_equal(((uint8_t *)pieces[piece].iov_base)[i],
					 byte_at(position++));
	}
	assert_int_equal(place->tid, 100 + place->index);
	buffer_printf(log_of(consumer), "ring%u[%u,%u) ", place->index, (unsigned int)place->offset,
		      (unsigned int)position);
}

static bool drop_comm(UNUSED struct event_source *source, UNUSED struct ring *ring,
		      const struct perf_event_header *record)
{
	return record->type != PERF_RECORD_COMM;
}

static int set_up(void **state)
{
	static const struct event_source_ops ops = { .inspect = drop_comm };
	struct bench *bench = *state = xcalloc(1, sizeof(*bench));

	for (int i = 0; i < RING_COUNT; i++) {
		struct fake_ring *fake = &bench->rings[i];

		fake->ring = (struct ring){ &fake->control, fake->data, AREA_SIZE, fake->aux,
					    AREA_SIZE,	    .index = i, .cpu = -1, .tid = 100 + i };
		array_push(&bench->source.rings, &fake->ring);
	}
	bench->source.ops = &ops;
	bench->format = (struct itrace_record){ .snapshot_start = on_start,
						.snapshot_finish = on_finish,
						.read_finish = on_read };
	bench->consumer = (struct ring_consumer){ .record = take_record,
						  .note = take_note,
						  .trace = take_trace };
	bench->reader = (struct ring_reader){ .source = &bench->source,
					      .format = &bench->format,
					      .consumer = &bench->consumer };
	return 0;
}

static int tear_down(void **state)
{
	struct bench *bench = *state;

	ring_reader_deinit(&bench->reader);
	array_deinit(&bench->source.rings);
	buffer_deinit(&bench->log);
	free(bench);
	return 0;
}

static void expect_log(struct bench *bench, const char *log)
{
	assert_string_equal(buffer_string(&bench->log), log);
	bench->log.size = 0;
}

static void expect_read(struct bench *bench, const char *log)
{
	assert_success(ring_reader_read_all(&bench->reader));
	expect_log(bench, log);
}

static struct error *snapshot(struct bench *bench, uint64_t size, bool skip_if_empty)
{
	struct snapshot_order order = { { .kind = NOTE_SNAPSHOT }, size, skip_if_empty };
	uint64_t bytes;
	struct error *error = ring_reader_snapshot(&bench->reader, &order, &bytes);

	for (int i = 0; i < RING_COUNT; i++)
		assert_int_equal(bench->rings[i].control.aux_tail, 0);
	return error;
}

static void expect_snapshot(struct bench *bench, uint64_t size, const char *log)
{
	assert_success(snapshot(bench, size, false));
	expect_log(bench, log);
}

TEST(a_read_that_wraps_is_one_chunk)
{
	struct bench *bench = *state;

	produce_trace(&bench->rings[0], 200);
	expect_read(bench, "ring0[0,200) read ");
	produce_trace(&bench->rings[0], 101);
	expect_read(bench, "ring0[200,301) read ");
}

TEST(an_exactly_full_ring_is_read_whole)
{
	struct bench *bench = *state;

	produce_trace(&bench->rings[1], AREA_SIZE);
	expect_read(bench, "ring1[0,256) read ");
	produce_trace(&bench->rings[1], 3);
	expect_read(bench, "ring1[256,259) read ");
	produce_trace(&bench->rings[1], AREA_SIZE);
	expect_read(bench, "ring1[259,515) read ");
}

TEST(a_read_without_new_data_does_nothing)
{
	struct bench *bench = *state;

	expect_read(bench, "");
	produce_trace(&bench->rings[0], 8);
	expect_read(bench, "ring0[0,8) read ");
	expect_read(bench, "");
}

TEST(records_of_all_rings_come_before_any_trace)
{
	struct bench *bench = *state;

	produce_trace(&bench->rings[0], 8);
	produce_record(&bench->rings[1], PERF_RECORD_MMAP2, 16, 7);
	expect_read(bench, "record(10,7) ring0[0,8) read ");
}

TEST(a_record_that_wraps_is_joined)
{
	struct bench *bench = *state;
	struct fake_ring *fake = &bench->rings[0];

	produce_record(fake, PERF_RECORD_SAMPLE, 240, 1);
	expect_read(bench, "record(9,1) ");
	produce_record(fake, PERF_RECORD_SAMPLE, 128, 2);
	produce_record(fake, PERF_RECORD_SAMPLE, 128, 3);
	expect_read(bench, "record(9,2) record(9,3) ");
	assert_int_equal(fake->control.data_tail, 496);
}

TEST(the_source_can_keep_a_record_to_itself)
{
	struct bench *bench = *state;

	produce_record(&bench->rings[0], PERF_RECORD_COMM, 16, 1);
	produce_record(&bench->rings[0], PERF_RECORD_EXIT, 16, 2);
	expect_read(bench, "record(4,2) ");
}

TEST(truncation_reaches_the_format_even_without_trace)
{
	struct bench *bench = *state;

	produce_record(&bench->rings[0], PERF_RECORD_AUX, 32, PERF_AUX_FLAG_TRUNCATED);
	/* The run's offset says that the ring was full. */
	bench->rings[0].data[sizeof(struct perf_event_header)] = AREA_SIZE - 1;
	expect_read(bench, "record(11,1) revive ");
	expect_read(bench, "");
}

static bool produce_meanwhile(UNUSED struct event_source *source, struct ring *ring,
			      UNUSED const struct perf_event_header *record)
{
	produce_trace(container_of(ring, struct fake_ring, ring), 24);
	return true;
}

/* An AUX record for the 16 bytes from 8, as the first record of a ring. */
static void produce_run(struct fake_ring *fake, uint64_t flags)
{
	static const uint64_t offset_and_size[] = { 8, 16 };

	produce_record(fake, PERF_RECORD_AUX, 32, flags);
	memcpy(fake->data + sizeof(struct perf_event_header), offset_and_size,
	       sizeof(offset_and_size));
}

TEST(a_run_is_read_in_the_same_round_as_its_record)
{
	static const struct event_source_ops ops = { .inspect = produce_meanwhile };
	struct bench *bench = *state;
	struct fake_ring *fake = &bench->rings[0];

	bench->source.ops = &ops;
	bench->format.read_finish = NULL;
	produce_trace(fake, 8);
	produce_run(fake, 0);
	expect_read(bench, "record(11,0) ring0[0,24) ");
	assert_int_equal(fake->control.aux_tail, 24);
	expect_read(bench, "ring0[24,32) ");
}

TEST(a_ring_that_was_refused_is_revived_in_every_round)
{
	struct bench *bench = *state;

	produce_record(&bench->rings[0], PERF_RECORD_AUX, 32, PERF_AUX_FLAG_TRUNCATED);
	expect_read(bench, "record(11,1) revive ");
	expect_read(bench, "read ");
	expect_read(bench, "read ");
}

/* A thread maps code on the CPU whose ring has just been read, and runs it on this one. */
static bool map_and_migrate(struct event_source *source, struct ring *ring,
			    const struct perf_event_header *record)
{
	struct bench *bench = container_of(source, struct bench, source);

	if (record->type == PERF_RECORD_AUX) {
		produce_record(&bench->rings[0], PERF_RECORD_MMAP2, 16, 7);
		produce_trace(container_of(ring, struct fake_ring, ring), 24);
	}
	return true;
}

TEST(a_run_that_ends_meanwhile_comes_after_its_mappings)
{
	static const struct event_source_ops ops = { .inspect = map_and_migrate };
	struct bench *bench = *state;

	bench->source.ops = &ops;
	produce_run(&bench->rings[1], 0);
	expect_read(bench, "record(11,0) record(10,7) ring1[0,24) read ");
	bench->rings[1].control.data_head = bench->rings[1].ring.data_tail = 0;
	produce_run(&bench->rings[1], PERF_AUX_FLAG_TRUNCATED);
	expect_read(bench, "record(11,1) record(10,7) ring1[24,48) revive ");
}

TEST(heads_that_make_no_sense_are_losses)
{
	struct bench *bench = *state;
	struct fake_ring *fake = &bench->rings[0];

	fake->control.aux_head = AREA_SIZE + 1;
	fake->control.data_head = UINT64_MAX - 7;
	expect_read(bench, "loss loss read ");
	fake->control.aux_head = 16;
	expect_read(bench, "loss read ");
	produce_trace(fake, 8);
	produce_record(fake, PERF_RECORD_SAMPLE, 16, 5);
	expect_read(bench, "record(9,5) ring0[16,24) read ");
}

TEST(records_that_make_no_sense_are_losses)
{
	static const struct perf_event_header headers[] = {
		{ PERF_RECORD_SAMPLE, 0, 0 },
		{ PERF_RECORD_SAMPLE, 0, 12 },
		{ PERF_RECORD_SAMPLE, 0, 24 },
		{ PERFDATA_RECORD_AUXTRACE, 0, 16 },
		{ 0, 0, 16 },
	};
	struct bench *bench = *state;
	struct fake_ring *fake = &bench->rings[0];

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		produce_record(fake, PERF_RECORD_SAMPLE, 16, 1);
		produce_record(fake, PERF_RECORD_SAMPLE, 16, 2);
		memcpy(fake->data + fake->control.data_head - 16, &headers[i], sizeof(*headers));
		expect_read(bench, "record(9,1) loss ");
	}
}

TEST(a_failing_read_finish_ends_the_read)
{
	struct bench *bench = *state;

	produce_trace(&bench->rings[0], 8);
	produce_trace(&bench->rings[1], 8);
	bench->failing = "read";
	assert_failure(ring_reader_read_all(&bench->reader), "read fails");
	expect_log(bench, "ring0[0,8) read ");
}

TEST(a_snapshot_takes_the_newest_bytes_of_each_ring)
{
	struct bench *bench = *state;

	produce_trace(&bench->rings[0], 1000);
	produce_trace(&bench->rings[1], 40);
	produce_record(&bench->rings[1], PERF_RECORD_MMAP2, 16, 7);
	expect_snapshot(bench, AREA_SIZE,
			"start record(10,7) note ring0[744,1000) ring1[0,40) finish ");
}

TEST(a_snapshot_of_an_exactly_full_ring_is_whole)
{
	struct bench *bench = *state;

	produce_trace(&bench->rings[0], AREA_SIZE);
	expect_snapshot(bench, AREA_SIZE, "start note ring0[0,256) finish ");
	produce_trace(&bench->rings[0], AREA_SIZE);
	expect_snapshot(bench, 2 * AREA_SIZE, "start note ring0[256,512) finish ");
}

TEST(a_snapshot_can_be_smaller_than_the_ring)
{
	struct bench *bench = *state;

	produce_trace(&bench->rings[0], 520);
	expect_snapshot(bench, 32, "start note ring0[488,520) finish ");
}

TEST(a_second_snapshot_takes_only_what_is_new)
{
	struct bench *bench = *state;

	produce_trace(&bench->rings[0], 300);
	expect_snapshot(bench, AREA_SIZE, "start note ring0[44,300) finish ");
	produce_trace(&bench->rings[0], 5);
	expect_snapshot(bench, AREA_SIZE, "start note ring0[300,305) finish ");
}

TEST(the_format_can_make_snapshots_overlap)
{
	struct bench *bench = *state;

	bench->format.find_snapshot = find_whole_ring;
	produce_trace(&bench->rings[0], 300);
	expect_snapshot(bench, AREA_SIZE, "start find find note ring0[44,300) finish ");
	produce_trace(&bench->rings[0], 5);
	expect_snapshot(bench, AREA_SIZE, "start find find note ring0[49,305) finish ");
	ring_reader_end_overlap(&bench->reader);
	produce_trace(&bench->rings[0], 5);
	expect_snapshot(bench, AREA_SIZE, "start find find note ring0[305,310) finish ");
}

TEST(a_snapshot_without_new_data_is_only_a_note)
{
	struct bench *bench = *state;

	produce_trace(&bench->rings[0], 8);
	expect_snapshot(bench, AREA_SIZE, "start note ring0[0,8) finish ");
	expect_snapshot(bench, AREA_SIZE, "start note finish ");
	assert_success(snapshot(bench, AREA_SIZE, true));
	expect_log(bench, "start finish ");
}

TEST(snapshot_finish_runs_whichever_hook_fails)
{
	static const char *const cases[][2] = {
		{ "start", "start finish " },
		{ "find", "start find finish " },
		{ "finish", "start find find note ring0[0,8) finish " },
	};
	struct bench *bench = *state;

	bench->format.find_snapshot = find_whole_ring;
	produce_trace(&bench->rings[0], 8);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		bench->failing = cases[i][0];
		assert_failure(snapshot(bench, AREA_SIZE, false), cases[i][0]);
		expect_log(bench, cases[i][1]);
	}
}

TEST(a_format_needs_no_hooks)
{
	struct bench *bench = *state;

	bench->format = (struct itrace_record){ 0 };
	produce_trace(&bench->rings[0], 8);
	expect_snapshot(bench, AREA_SIZE, "note ring0[0,8) ");
	produce_trace(&bench->rings[0], 8);
	expect_read(bench, "ring0[8,16) ");
}

#define RING_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		RING_TEST(a_read_that_wraps_is_one_chunk),
		RING_TEST(an_exactly_full_ring_is_read_whole),
		RING_TEST(a_read_without_new_data_does_nothing),
		RING_TEST(records_of_all_rings_come_before_any_trace),
		RING_TEST(a_record_that_wraps_is_joined),
		RING_TEST(the_source_can_keep_a_record_to_itself),
		RING_TEST(truncation_reaches_the_format_even_without_trace),
		RING_TEST(a_run_is_read_in_the_same_round_as_its_record),
		RING_TEST(a_ring_that_was_refused_is_revived_in_every_round),
		RING_TEST(a_run_that_ends_meanwhile_comes_after_its_mappings),
		RING_TEST(heads_that_make_no_sense_are_losses),
		RING_TEST(records_that_make_no_sense_are_losses),
		RING_TEST(a_failing_read_finish_ends_the_read),
		RING_TEST(a_snapshot_takes_the_newest_bytes_of_each_ring),
		RING_TEST(a_snapshot_of_an_exactly_full_ring_is_whole),
		RING_TEST(a_snapshot_can_be_smaller_than_the_ring),
		RING_TEST(a_second_snapshot_takes_only_what_is_new),
		RING_TEST(the_format_can_make_snapshots_overlap),
		RING_TEST(a_snapshot_without_new_data_is_only_a_note),
		RING_TEST(snapshot_finish_runs_whichever_hook_fails),
		RING_TEST(a_format_needs_no_hooks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
