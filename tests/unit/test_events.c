/* Event strings, against a made-up sysfs. */
#include <linux/hw_breakpoint.h>

#include "tests/unit/fake_root.h"
#include "tests/unit/unit.h"
#include "util/record/kernel/event.h"

#define CPU_PMU "sys/bus/event_source/devices/cpu/"

static struct record_event **parse(void **state, const char *text, size_t count)
{
	struct record_plan *plan = fake_root_new_plan(*state);

	assert_success(events_parse(plan, text));
	assert_int_equal(plan->events.count, count);
	return plan->events.items;
}

static const struct perf_event_attr *parse_one(void **state, const char *text)
{
	return &parse(state, text, 1)[0]->attr;
}

#define assert_refused(text, words) \
	assert_failure(events_parse(fake_root_new_plan(*state), text), words)

TEST(terms_go_where_the_format_says)
{
	const struct record_event *event = parse(state, "intel_pt/cyc,psb_period=5,tsc=0/u", 1)[0];

	assert_string_equal(event->pmu, "intel_pt");
	assert_int_equal(event->attr.type, FAKE_PT_TYPE);
	assert_int_equal(event->attr.config, 0x5000002);
	assert_int_equal(event->user_config, 0xf000402);
	assert_int_equal(parse(state, "intel_pt/config=0x400/", 1)[0]->user_config, UINT64_MAX);

	event = parse(state, "cs_etm/@tmc_etr0,cc_threshold=0x100/", 1)[0];
	assert_int_equal(event->attr.config2, 0xa7a3b2c4);
	assert_int_equal(event->config3, 0x100);
}

TEST(a_pmu_defines_events_over_split_fields)
{
	fake_root_write(*state, CPU_PMU "type", "4");
	fake_root_write(*state, CPU_PMU "format/event", "config:0-7,32-35");
	fake_root_write(*state, CPU_PMU "format/umask", "config:8-15");
	fake_root_write(*state, CPU_PMU "events/mem-loads", "event=0x1cd,umask=0x2");
	assert_int_equal(parse_one(state, "cpu/mem-loads/")->config, 0x1000002cd);
	assert_int_equal(parse_one(state, "cpu/mem-loads,umask=4/")->config, 0x1000004cd);
	assert_int_equal(parse_one(state, "mem-loads:u")->config, 0x1000002cd);
	assert_refused("cpu/event=0x1000/", "not between 0 and 4095");
}

TEST(generic_events)
{
	assert_int_equal(parse_one(state, "branch-misses")->config, PERF_COUNT_HW_BRANCH_MISSES);
	assert_int_equal(parse_one(state, "cs")->type, PERF_TYPE_SOFTWARE);
	assert_int_equal(parse_one(state, "LLC-store-misses")->config, 0x10102);
	assert_int_equal(parse_one(state, "branch-loads")->type, PERF_TYPE_HW_CACHE);
	assert_int_equal(parse_one(state, "r01c4")->config, 0x1c4);
	assert_true(parse_one(state, "cpu-clock/freq=99/u")->freq);
	assert_int_equal(parse_one(state, "faults/period=7/")->sample_period, 7);
	assert_string_equal(parse(state, "cycles/name=work/", 1)[0]->name, "work");
}

TEST(modifiers)
{
	const struct perf_event_attr *attr = parse_one(state, "cycles:upp");

	assert_true(attr->exclude_kernel && attr->exclude_hv && !attr->exclude_user);
	assert_int_equal(attr->precise_ip, 2);
	attr = parse_one(state, "intel_pt//uk");
	assert_true(!attr->exclude_kernel && attr->exclude_hv && !attr->exclude_user);
	attr = parse_one(state, "cycles:H");
	assert_true(attr->exclude_guest && !attr->exclude_host && !attr->exclude_kernel);
}

TEST(groups_and_lists)
{
	struct record_event **events = parse(state, "cs,{intel_pt/cyc,mtc/,cycles:k}:u,faults", 4);

	assert_string_equal(events[1]->name, "intel_pt/cyc,mtc/");
	assert_null(events[1]->leader);
	assert_ptr_equal(events[2]->leader, events[1]);
	assert_null(events[3]->leader);
	assert_true(events[1]->attr.exclude_kernel);
	assert_true(!events[2]->attr.exclude_kernel && !events[2]->attr.exclude_user);
	assert_false(events[3]->attr.exclude_kernel);
}

TEST(breakpoints)
{
	struct record_event **events = parse(state, "mem:0x1000/8:w:u,mem:0x2000:x,mem:4096:u", 3);

	assert_int_equal(events[0]->attr.bp_addr, 0x1000);
	assert_int_equal(events[0]->attr.bp_len, 8);
	assert_int_equal(events[0]->attr.bp_type, HW_BREAKPOINT_W);
	assert_true(events[0]->attr.exclude_kernel);
	assert_int_equal(events[1]->attr.bp_type, HW_BREAKPOINT_X);
	assert_int_equal(events[2]->attr.bp_type, HW_BREAKPOINT_RW);
}

TEST(tracepoints)
{
	assert_refused("sched:sched_switch", "mount -t tracefs");
	fake_root_write(*state, "sys/kernel/tracing/events/sched/sched_switch/id", "316");
	fake_root_write(*state, "sys/kernel/tracing/events/sched/sched_waking/id", "320");
	fake_root_write(*state, "sys/kernel/tracing/events/sched/enable", "0");
	assert_int_equal(parse_one(state, "sched:sched_switch:k")->config, 316);
	assert_string_equal(parse(state, "sched:*", 2)[1]->name, "sched:sched_waking");
	assert_refused("sched:nothing", "available_events");
}

TEST(mistakes_are_named)
{
	assert_refused("intel_pt/speed=1/", "the terms are: branch, cyc, cyc_thresh,");
	assert_refused("intel_pt/psb_period=16/", "not between 0 and 15");
	assert_refused("intel_pt/psb_period=/", "not a whole number");
	assert_refused("intel_pt/@tmc_etr0/", "no sinks");
	assert_refused("cs_etm/@etr/", "the sinks are: tmc_etf0, tmc_etr0");
	assert_refused("intel_pt/cyc", "both slashes");
	assert_refused("cycles:z", "modifiers");
	assert_refused("arm_spe//", "it has: cs_etm, intel_pt");
	assert_refused("cycels", "there is no event 'cycels'");
	assert_refused("cycles,", "missing");
	assert_refused("", "missing");
	assert_refused("{cycles,{cs}}", "missing");
	assert_refused("{cycles", "must end with");
	assert_refused("cycles}", "unexpected '}'");
	assert_refused("mem:main", "not a whole number");
}

TEST(a_missing_trace_unit_is_explained)
{
	static const char *const cases[][3] = {
		{ "vendor_id\t: AuthenticAMD\nflags\t: hypervisor", "intel_pt//", "AMD" },
		{ "vendor_id\t: GenuineIntel\nflags\t: sse hypervisor", "intel_pt//",
		  "virtual machine" },
		{ "vendor_id\t: GenuineIntel\nflags\t: intel_pt sse", "intel_pt//", "no driver" },
		{ "vendor_id\t: GenuineIntel\nflags\t: sse", "intel_pt", "Broadwell" },
		{ "vendor_id\t: GenuineIntel", "cs_etm//", "not an Arm" },
		{ "CPU implementer\t: 0x41", "cs_etm//", "modprobe" },
	};

	fake_root_remove(*state, FAKE_PT);
	fake_root_remove(*state, FAKE_ETM);
	assert_refused("intel_pt//", "CONFIG_PERF_EVENTS");
	fake_root_write(*state, CPU_PMU "type", "4");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		fake_root_write(*state, "proc/cpuinfo", cases[i][0]);
		assert_refused(cases[i][1], cases[i][2]);
	}
}

/* Whatever the text, there is a result or an error, and the sanitizers see no fault. */
TEST(random_text)
{
	static const char *const pieces[] = { "intel_pt", "cs_etm", "mem", "cycles", "cyc", "/",
					      ":",	  ",",	    "{",   "}",	     "=",   "@",
					      "u",	  "1",	    " ",   "name" };
	uint64_t seed = 1;
	size_t accepted = 0;

	for (int round = 0; round < 3000; round++) {
		CLEANUP(buffer_deinit) struct buffer text = { 0 };

		for (uint64_t length = random_next(&seed) % 8; length; length--)
			buffer_printf(&text, "%s", pieces[random_next(&seed) % ARRAY_SIZE(pieces)]);

		struct record_plan *plan = fake_root_new_plan(*state);
		struct error *error = events_parse(plan, buffer_string(&text));

		assert_true(error || plan->events.count);
		accepted += !error;
		error_destroy(error);
	}
	assert_true(accepted);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_ROOT_TEST(terms_go_where_the_format_says),
		FAKE_ROOT_TEST(a_pmu_defines_events_over_split_fields),
		FAKE_ROOT_TEST(generic_events),
		FAKE_ROOT_TEST(modifiers),
		FAKE_ROOT_TEST(groups_and_lists),
		FAKE_ROOT_TEST(breakpoints),
		FAKE_ROOT_TEST(tracepoints),
		FAKE_ROOT_TEST(mistakes_are_named),
		FAKE_ROOT_TEST(a_missing_trace_unit_is_explained),
		FAKE_ROOT_TEST(random_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
