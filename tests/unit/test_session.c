#include "tests/unit/unit.h"
#include "util/pt/filter.h"
#include "util/session/selection.h"
#include "util/trace/switch_history.h"

static void switch_thread(struct switch_history *switches, int32_t cpu, int32_t tid, uint64_t time,
			  bool out)
{
	switch_history_take(switches, &(struct perfdata_record){
					      .type = PERF_RECORD_SWITCH,
					      .cpu = cpu,
					      .tid = tid,
					      .time = time,
					      .context_switch = { .out = out, .other_tid = -1 },
				      });
}

static struct cpu_occupant entry_at(const struct switch_history *switches, int32_t cpu,
				    uint64_t time)
{
	struct cpu_occupant entry;

	assert_true(switch_history_find(switches, cpu, time, &entry));
	return entry;
}

TEST(a_residency_lasts_until_the_thread_has_run_elsewhere)
{
	static const struct {
		int32_t cpu, tid;
		uint64_t in, out;
	} turns[] = { { 0, 7, 10, 20 },
		      { 0, 8, 25, 30 },
		      { 0, 7, 35, 40 },
		      { 1, 7, 45, 50 },
		      { 0, 7, 55, 60 } };
	CLEANUP(switch_history_deinit) struct switch_history switches;

	switch_history_init(&switches);
	for (size_t i = 0; i < ARRAY_SIZE(turns); i++) {
		switch_thread(&switches, turns[i].cpu, turns[i].tid, turns[i].in, false);
		switch_thread(&switches, turns[i].cpu, turns[i].tid, turns[i].out, true);
	}
	assert_int_equal(entry_at(&switches, 0, 5).tid, 7);
	assert_int_equal(entry_at(&switches, 0, 19).until, 20);
	assert_int_equal(entry_at(&switches, 0, 22).tid, 8);
	assert_int_equal(entry_at(&switches, 0, 36).residency.from,
			 entry_at(&switches, 0, 15).residency.from);
	assert_int_not_equal(entry_at(&switches, 0, 56).residency.from,
			     entry_at(&switches, 0, 36).residency.from);
	assert_true(switch_history_is_shared(&switches, 0));
	assert_false(switch_history_is_shared(&switches, 1));
}

static bool has_time(const char *text, uint64_t time, uint64_t *until)
{
	CLEANUP(selection_deinit) struct selection selection = { 0 };

	assert_success(selection_parse_times(&selection, text));
	return selection_has_time(&selection, (struct time_span){ 1000, 2000 }, time, until);
}

TEST(times_are_selected_in_perfs_spellings)
{
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	uint64_t until;

	assert_true(has_time("1.5,2.000000001 7,", 2000000001, &until));
	assert_int_equal(until, 2000000002);
	assert_false(has_time("1.5,2.000000001 7,", 2000000002, &until));
	assert_int_equal(until, 7 * NS_PER_SECOND);
	assert_true(has_time(",0.000001", 1000, &until));
	assert_false(has_time("10%/2", 1100, &until));
	assert_true(has_time("10%/2", 1101, &until));
	assert_int_equal(until, 1201);
	assert_true(has_time("0%-10%,90%-100%", 5000, &until));
	assert_failure(selection_parse_times(&selection, "2,1"), "not a range");
	assert_failure(selection_parse_times(&selection, "60%/2"), "not a range");
	assert_failure(selection_parse_times(&selection, ","), "not a range");
}

TEST(filters_exclude_what_is_outside_their_ranges)
{
	CLEANUP(pt_filters_deinit) struct pt_filters filters = { 0 };
	struct image image = { .path = "/bin/ls" };
	const struct region region = {
		.image = &image, .start = 0x5000, .end = 0x6000, .offset = 0x1000
	};

	assert_false(pt_filters_exclude(&filters, &region, 0x5000));
	pt_filters_parse(&filters,
			 "filter 0x1100/0x40@/bin/ls,filter 0xffff0000/0x10 stop 0xffff0008/0x1");
	assert_false(pt_filters_exclude(&filters, &region, 0x513f));
	assert_true(pt_filters_exclude(&filters, &region, 0x5140));
	assert_false(pt_filters_exclude(&filters, NULL, 0xffff0000));
	assert_true(pt_filters_exclude(&filters, NULL, 0xffff0008));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_residency_lasts_until_the_thread_has_run_elsewhere),
		cmocka_unit_test(times_are_selected_in_perfs_spellings),
		cmocka_unit_test(filters_exclude_what_is_outside_their_ranges),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
