/* The Intel PT and CoreSight formats, up to where the kernel would be asked. */
#include <sys/mman.h>

#include "arch/arm64/cs_etm.h"
#include "arch/arm64/etm_units.h"
#include "arch/x86/intel_pt.h"
#include "tests/unit/fake_root.h"
#include "tests/unit/unit.h"
#include "util/base/hashmap.h"
#include "util/pt/info.h"
#include "util/record/kernel/source.h"

#define MAX_INFO_WORDS 64

struct outcome {
	const struct record_event *trace;
	uint64_t words[MAX_INFO_WORDS];
	size_t word_count;
};

static struct error *describe(struct record_plan *plan, struct event_source *source,
			      struct itrace_record *format, struct outcome *outcome)
{
	struct perf_event_mmap_page control = {
		.cap_user_time_zero = 1, .time_shift = 31, .time_mult = 900, .time_zero = 77
	};
	struct ring ring = { .control = &control };

	TRY(format->recording_options(format, plan));
	TRY(source->ops->prepare(source));
	array_push(&source->rings, &ring);
	*outcome = (struct outcome){ .trace = record_plan_find_event(plan, EVENT_TRACE),
				     .word_count = format->info_priv_size(format) / 8 };
	assert_in_range(outcome->word_count, 1, MAX_INFO_WORDS);
	return format->info_fill(format, outcome->words);
}

/* Takes @plan, whose first event is the trace, through the steps before the opening. */
static struct error *settle(struct record_plan *plan, const char *text, const char *filter,
			    struct outcome *outcome)
{
	struct event_source *source;
	struct itrace_record *format = NULL;
	struct limits limits;

	limits_read(&limits);
	if (limits.refusal[REACH_OWN_CODE]) {
		print_message("this kernel refuses perf_event_open()\n");
		skip();
	}
	plan->mode = plan->mode ? plan->mode : RECORD_FULL;
	array_push(&plan->options.events, (struct event_request){ text, filter });
	TRY(kernel_source_create(plan, &source));
	plan->events.items[0]->role = EVENT_TRACE;

	struct error *error =
		(strstr(text, "cs_etm") ? cs_etm_record_create :
					  intel_pt_record_create)(plan, source, &format);

	if (!error) {
		error = describe(plan, source, format, outcome);
		format->free(format);
	}
	source->ops->destroy(source);
	return error;
}

static struct outcome settled(struct record_plan *plan, const char *text, const char *filter)
{
	struct outcome outcome = { 0 };

	assert_success(settle(plan, text, filter, &outcome));
	/* The analyzer does not know that a failed assertion ends the test. */
	if (!outcome.trace)
		abort();
	return outcome;
}

static struct record_plan *plan_in_mode(void **state, enum record_mode mode)
{
	struct record_plan *plan = fake_root_new_plan(*state);

	plan->mode = mode;
	return plan;
}

#define config_of(text) settled(fake_root_new_plan(*state), text, NULL).trace->attr.config
#define assert_refused(plan, text, filter, words) \
	assert_failure(settle(plan, text, filter, &(struct outcome){ 0 }), words)

TEST(pt_defaults_are_perfs)
{
	assert_int_equal(config_of("intel_pt//u"), 0x300e601);
	assert_int_equal(config_of("intel_pt/mtc=0,cyc,psb_period=0/u"), 0xe403);
	assert_int_equal(config_of("intel_pt/branch=0/u"), 0x300c601);
	assert_int_equal(config_of("intel_pt/pt=0/u"), 0x300e601);
	fake_root_write(*state, FAKE_PT "caps/mtc_periods", "240");
	assert_int_equal(config_of("intel_pt//u"), 0x301a601);
	fake_root_remove(*state, FAKE_PT "caps");
	assert_int_equal(config_of("intel_pt//u"), 0x2401);
}

TEST(pt_terms_are_checked_against_the_cpu)
{
	static const char *const cases[][2] = {
		{ "intel_pt/mtc_period=4/u", "the allowed values are: 0, 3, 6, 9" },
		{ "intel_pt/psb_period=6/u", "the allowed values are: 0, 1, 2, 3, 4, 5" },
		{ "intel_pt/cyc,cyc_thresh=14/u", "does not support cyc_thresh=14" },
		{ "intel_pt/ptw/u", "does not support ptw=1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(fake_root_new_plan(*state), cases[i][0], NULL, cases[i][1]);
}

TEST(pt_info)
{
	struct record_plan *plan = plan_in_mode(state, RECORD_SNAPSHOT);
	const uint64_t expected[] = { FAKE_PT_TYPE, 31,	     900, 77, 1,   0x400, 0x800, 0, 1, 0,
				      0x200,	    0x3c000, 200, 2,  0x2, 24,	  0,	 0 };

	plan->options.target.per_thread = true;

	struct outcome outcome = settled(plan, "intel_pt//u", NULL);

	assert_int_equal(outcome.word_count, ARRAY_SIZE(expected));
	assert_memory_equal(outcome.words, expected, sizeof(expected));

	outcome = settled(fake_root_new_plan(*state), "intel_pt//u", "filter 0x10/0x20 @ /bin/sh");
	assert_in_range(outcome.words[PT_INFO_HAVE_SCHED_SWITCH], 2, 3);
	assert_true(outcome.words[PT_INFO_PER_CPU_MMAPS]);
	assert_string_equal((char *)&outcome.words[PT_INFO_FIXED_WORDS], outcome.trace->filter);
	assert_int_equal(outcome.words[PT_INFO_FILTER_LENGTH], strlen(outcome.trace->filter));
	assert_int_equal(outcome.word_count, 17 + strlen(outcome.trace->filter) / 8 + 1 + 1);
}

TEST(pt_sampling_gets_a_sibling)
{
	struct record_plan *plan = plan_in_mode(state, RECORD_AUX_SAMPLES);
	struct outcome outcome = settled(plan, "intel_pt//u,faults:u", NULL);
	const struct record_event *sibling = plan->events.items[1];

	assert_int_equal(outcome.trace->attr.config, 0xe601);
	assert_false(outcome.words[PT_INFO_SNAPSHOT_MODE]);
	assert_ptr_equal(sibling->leader, outcome.trace);
	assert_int_equal(sibling->attr.aux_sample_size, 4096);
	assert_true(sibling->attr.sample_type & PERF_SAMPLE_AUX && sibling->attr.exclude_kernel);
	assert_int_equal(plan->events.items[2]->attr.aux_sample_size, 0);

	plan = fake_root_new_plan(*state);
	settled(plan, "{intel_pt//u,cs:u,faults/aux-sample-size=8192/u}", NULL);
	assert_int_equal(plan->mode, RECORD_AUX_SAMPLES);
	assert_int_equal(plan->events.items[1]->attr.aux_sample_size, 0);
	assert_int_equal(plan->events.items[2]->attr.aux_sample_size, 8192);

	plan = plan_in_mode(state, RECORD_AUX_SAMPLES);
	plan->options.aux_sample_size = 64 * KIB;
	assert_refused(plan, "intel_pt//u", NULL, "at most 60 KiB");
}

TEST(a_snapshot_fits_its_ring)
{
	struct record_plan *plan = plan_in_mode(state, RECORD_SNAPSHOT);

	plan->snapshot_size = 3 * MIB;
	settled(plan, "intel_pt//u", NULL);
	assert_int_equal(plan->aux_size, 4 * MIB);

	plan = plan_in_mode(state, RECORD_SNAPSHOT);
	plan->snapshot_size = 3 * MIB;
	plan->aux_size = MIB;
	assert_refused(plan, "intel_pt//u", NULL, "cannot hold a snapshot of 3 MiB");
}

TEST(filters_that_the_hardware_lacks)
{
	static const char *const cases[][3] = {
		{ "intel_pt//u", "start 0x10 @/bin/sh", "ranges only" },
		{ "intel_pt//u", "filter 1/1@/bin/sh filter 2/1@/bin/sh,filter 3/1@/bin/sh",
		  "has 2" },
		{ "intel_pt//u", "filter 0x10/4", "add @FILE" },
		{ "cs_etm//u", "filter 1/1@/bin/sh stop 2@/bin/sh", "cannot mix" },
		{ "cs_etm//u", "tracestop 1/1@/bin/sh", "not at ranges" },
		{ "cycles:u", "filter 1/1", "takes no filter" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(fake_root_new_plan(*state), cases[i][0], cases[i][1], cases[i][2]);
}

TEST(etm_metadata_follows_each_cpu)
{
	CLEANUP(etm_info_deinit) struct etm_info info = { 0 };
	struct record_plan *plan = plan_in_mode(state, RECORD_AUX_SAMPLES);

	fake_root_write(*state, FAKE_ETM "cpu1/mgmt/trcdevarch", "0x47705a13");
	fake_root_write(*state, FAKE_ETM "cpu1/ts_source", "1");

	struct outcome outcome = settled(plan, "cs_etm/retstack/u", NULL);

	assert_int_equal(plan->mode, RECORD_PERIODIC);
	assert_int_equal(outcome.trace->attr.config, 0x30004000);
	assert_success(etm_info_parse(&info, outcome.words, outcome.word_count));
	assert_true(info.snapshot && info.pmu_type == FAKE_ETM_TYPE && info.units.count == 2);
	assert_int_equal(info.units.items[0].protocol, ETM_PROTOCOL_ETMV4);
	assert_int_equal(info.units.items[0].trcconfigr & ~1u, 0x1840);
	assert_int_equal(info.units.items[0].trcidr1, 0x4100f403);
	assert_int_equal(info.units.items[0].timestamp_source, ETM_TIMESTAMP_UNKNOWN);
	assert_int_equal(info.units.items[1].protocol, ETM_PROTOCOL_ETE);
	assert_int_equal(info.units.items[1].trace_id, 0x12);
	assert_int_equal(info.units.items[1].timestamp_source, ETM_TIMESTAMP_VIRTUAL);
}

TEST(etm_terms_are_checked_against_every_unit)
{
	struct fake_root *root = *state;

	fake_root_write(root, FAKE_ETM "cpu1/trcidr/trcidr0", "0x20000ea1");
	assert_int_equal(config_of("cs_etm//u"), ETM_ATTR_CONTEXT_ID_EL1);
	assert_refused(fake_root_new_plan(root), "cs_etm/timestamp/u", NULL,
		       "CPU 1 does not support timestamp");
	assert_refused(fake_root_new_plan(root), "cs_etm/contextid2/u", NULL, "contextid2");

	fake_root_remove(root, FAKE_ETM "cpu1");
	fake_root_write(root, FAKE_ETM "format/timestamp", "config:4-7");
	assert_int_equal(config_of("cs_etm//u"), 0x10004010);
	assert_non_null(strstr(buffer_string(&root->notices), "no trace unit on 1 CPU"));

	fake_root_remove(root, FAKE_ETM "sinks");
	assert_refused(fake_root_new_plan(root), "cs_etm//u", NULL, "coresight-tmc");
}

TEST(coresight_is_present_only_with_a_unit_and_a_sink)
{
	const struct fake_root *root = *state;

	assert_true(cs_etm_is_present(root->path));
	fake_root_remove(root, FAKE_ETM "sinks");
	assert_false(cs_etm_is_present(root->path));
	fake_root_write(root, FAKE_ETM "sinks/trbe0", "0x1");
	fake_root_remove(root, FAKE_ETM "cpu0");
	fake_root_remove(root, FAKE_ETM "cpu1");
	assert_false(cs_etm_is_present(root->path));
}

TEST(etm_trace_ids_stay_distinct)
{
	CLEANUP(etm_info_deinit) struct etm_info info = { 0 };

	for (int cpu = 0; cpu < 3; cpu++)
		array_push(&info.units, (struct etm_unit){ .trace_id = etm_legacy_trace_id(cpu) });
	etm_units_adopt_ids(&info, (uint8_t[]){ 1, 1, 0 });
	assert_int_equal(info.units.items[1].trace_id, 0x12);
	etm_units_adopt_ids(&info, (uint8_t[]){ 0, 1, 2 });
	assert_int_equal(info.units.items[0].trace_id, 3);
	assert_int_equal(info.units.items[1].trace_id, 1);
	assert_int_equal(info.units.items[2].trace_id, 2);
}

#define RING_SIZE (4 * KIB)
#define SYNC_PERIOD 128

static uint8_t byte_at(uint64_t position)
{
	return hash_bytes(&position, sizeof(position)) | 1;
}

/* Each snapshot ends with the newest byte, has all that is new and still there, and little more. */
TEST(pt_snapshots_are_found_from_an_offset)
{
	static const uint64_t steps[] = {
		0, 1, 100, 1000, RING_SIZE - 1, RING_SIZE, 3 * RING_SIZE + 5
	};
	uint64_t seed = 1;

	for (int round = 0; round < 200; round++) {
		uint8_t area[RING_SIZE] = { 0 };
		struct ring ring = { .aux = area, .aux_size = RING_SIZE };
		uint64_t written = 0;

		for (int snapshot = 0; snapshot < 6; snapshot++) {
			uint64_t step = steps[random_next(&seed) % ARRAY_SIZE(steps)];
			uint64_t old = ring.aux_old;

			for (uint64_t end = written + step; written < end; written++)
				area[written % RING_SIZE] = byte_at(written);
			ring.aux_old = written % RING_SIZE;
			pt_find_snapshot(&ring, SYNC_PERIOD, &ring.aux_old, &old);

			uint64_t size = ring.aux_old - old;
			uint64_t wanted = step ? step + 2 * SYNC_PERIOD : 0;

			assert_int_equal(size, min_u64(min_u64(wanted, written), RING_SIZE));
			for (uint64_t i = 0; i < size; i++)
				assert_int_equal(area[(old + i) % RING_SIZE],
						 byte_at(written - size + i));
		}
	}
}

/* Tracing is off meanwhile, so the time must not grow with the ring. */
TEST(a_pt_snapshot_reads_only_the_ring_near_its_head)
{
	const uint64_t size = 64 * MIB, near = 256 * KIB;
	uint8_t *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ring ring = { .aux = area, .aux_size = size };
	uint64_t head = 100, old = 0;

	assert_false(mprotect(area, near, PROT_READ) ||
		     mprotect(area + size - near, near, PROT_READ));
	pt_find_snapshot(&ring, 16 * KIB, &head, &old);
	assert_true(head == 100 && old == 0);
	munmap(area, size);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_ROOT_TEST(pt_defaults_are_perfs),
		FAKE_ROOT_TEST(pt_terms_are_checked_against_the_cpu),
		FAKE_ROOT_TEST(pt_info),
		FAKE_ROOT_TEST(pt_sampling_gets_a_sibling),
		FAKE_ROOT_TEST(a_snapshot_fits_its_ring),
		FAKE_ROOT_TEST(filters_that_the_hardware_lacks),
		FAKE_ROOT_TEST(etm_metadata_follows_each_cpu),
		FAKE_ROOT_TEST(etm_terms_are_checked_against_every_unit),
		FAKE_ROOT_TEST(coresight_is_present_only_with_a_unit_and_a_sink),
		cmocka_unit_test(etm_trace_ids_stay_distinct),
		cmocka_unit_test(a_pt_snapshot_reads_only_the_ring_near_its_head),
		cmocka_unit_test(pt_snapshots_are_found_from_an_offset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
