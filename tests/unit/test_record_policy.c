/* The recorder's decisions that need no source: triggers, the schedule, counters and losses. */
#include "tests/unit/unit.h"
#include "util/record/counters.h"
#include "util/record/losses.h"
#include "util/record/schedule.h"

static void expect_trigger(const char *text, enum trigger_kind kind, const char *name,
			   const char *file, uint64_t duration_ns)
{
	CLEANUP(trigger_deinit) struct trigger trigger;

	assert_success(trigger_parse(&trigger, text));
	assert_int_equal(trigger.kind, kind);
	assert_string_equal(trigger.name ?: "", name);
	assert_string_equal(trigger.file ?: "", file);
	assert_int_equal(trigger.duration_ns, duration_ns);
}

TEST(triggers_are_told_apart)
{
	expect_trigger("crash", TRIGGER_CRASH, "", "", 0);
	expect_trigger("crash@./a", TRIGGER_FUNCTION, "crash", "./a", 0);
	expect_trigger("sched:sched_switch", TRIGGER_TRACEPOINT, "sched:sched_switch", "", 0);
	expect_trigger("f@/a:b", TRIGGER_FUNCTION, "f", "/a:b", 0);
	expect_trigger("serve>1.5ms", TRIGGER_DURATION, "serve", "", 1500000);
	expect_trigger("serve@lib.so>2us", TRIGGER_DURATION, "serve", "lib.so", 2000);
	expect_trigger("main > 5ms", TRIGGER_DURATION, "main", "", 5000000);
	expect_trigger(" serve @ lib.so > 2 us ", TRIGGER_DURATION, "serve", "lib.so", 2000);
	expect_trigger("max<int> > 1s", TRIGGER_DURATION, "max<int>", "", NS_PER_SECOND);
	expect_trigger("crash\r", TRIGGER_CRASH, "", "", 0);
	expect_trigger(" sched:sched_switch ", TRIGGER_TRACEPOINT, "sched:sched_switch", "", 0);
	expect_trigger("net::send", TRIGGER_FUNCTION, "net::send", "", 0);
	expect_trigger("box<int>::get", TRIGGER_FUNCTION, "box<int>::get", "", 0);
	expect_trigger("max<int>>1s", TRIGGER_DURATION, "max<int>", "", NS_PER_SECOND);
	expect_trigger("a::operator>", TRIGGER_FUNCTION, "a::operator>", "", 0);
}

TEST(bad_triggers_are_refused)
{
	static const char *const texts[] = { "", "@file", "f@", ">1ms", "f>", "f>soon", "f>5" };
	struct trigger trigger;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_failure(trigger_parse(&trigger, texts[i]), "--snapshot-on");
}

/* Takes the snapshot that is due, which has @reason; "" is none. */
static void expect_due(struct schedule *schedule, uint64_t now, const char *reason)
{
	struct snapshot_request request;

	if (schedule_take(schedule, &request))
		schedule_count(schedule, now);
	assert_string_equal(request.reason ?: "", reason);
	free(request.reason);
}

TEST(a_shared_snapshot_names_the_slowest_call)
{
	CLEANUP(schedule_deinit) struct schedule schedule = { 0 };
	const struct trigger trigger = { .kind = TRIGGER_DURATION, .text = "f>1ns" };
	static const uint64_t durations[] = { 200, 300, 100 };

	for (size_t i = 0; i < ARRAY_SIZE(durations); i++)
		schedule_trigger(&schedule,
				 &(struct trigger_hit){ .trigger = &trigger,
							.tid = i + 1,
							.duration_ns = durations[i] },
				 0);
	assert_int_equal(schedule.request.tid, 2);
	assert_int_equal(schedule.request.slow_call.duration_ns, 300);
	expect_due(&schedule, 0, "f>1ns (took 300 ns)");
}

TEST(requests_of_one_round_share_a_snapshot)
{
	struct schedule schedule = { 0 };

	schedule_request(&schedule, NOTE_CAUSE_SIGNAL, 0, "signal");
	schedule_request(&schedule, NOTE_CAUSE_CRASH, 0, "crash");
	schedule_request(&schedule, NOTE_CAUSE_EXIT, 0, "exit");
	expect_due(&schedule, 0, "crash");
	expect_due(&schedule, 0, "");
}

TEST(triggers_keep_their_distance)
{
	struct trigger slow = { .kind = TRIGGER_DURATION, .text = "f>1us" };
	struct trigger_hit hit = { .trigger = &slow, .duration_ns = 2500 };
	struct schedule schedule = { .trigger_interval_ns = 100 };
	AUTO_FREE char *reason = xasprintf("f>1us (took %s)", format_duration(2500).text);

	schedule_trigger(&schedule, &hit, 1000);
	expect_due(&schedule, 1000, reason);
	schedule_trigger(&schedule, &hit, 1099);
	expect_due(&schedule, 1099, "");
	schedule_trigger(&schedule, &hit, 1100);
	expect_due(&schedule, 1100, reason);
	schedule_request(&schedule, NOTE_CAUSE_SIGNAL, 0, "signal");
	expect_due(&schedule, 1101, "signal");
	assert_int_equal(schedule_muted_until(&schedule), 1201);
}

TEST(the_limit_spares_the_last_snapshot)
{
	struct schedule schedule = { .max_snapshots = 1 };

	schedule_request(&schedule, NOTE_CAUSE_SIGNAL, 0, "first");
	expect_due(&schedule, 0, "first");
	schedule_request(&schedule, NOTE_CAUSE_CONTROL, 0, "second");
	expect_due(&schedule, 0, "");
	schedule_request(&schedule, NOTE_CAUSE_CRASH, 0, "crash");
	expect_due(&schedule, 0, "crash");
	assert_int_equal(schedule_muted_until(&schedule), NEVER);
}

TEST(the_timer_keeps_its_phase_and_skips_missed_ticks)
{
	struct schedule schedule = { .period_ns = 10, .next_tick = 10 };

	schedule_tick(&schedule, 9);
	expect_due(&schedule, 9, "");
	schedule_tick(&schedule, 43);
	expect_due(&schedule, 43, "timer");
	assert_int_equal(schedule_deadline(&schedule), 50);
}

TEST(a_counter_is_scaled_only_if_it_was_multiplexed)
{
	struct counter_reading zero = { .event = "cycles" };
	struct counter_reading first = { "cycles", 1, 100, 1000, 1000, true };
	struct counter_reading second = { "cycles", 1, 150, 2000, 1250, true };

	assert_int_equal(counter_gain(&zero, &first).value, 100);
	assert_int_equal(counter_gain(&first, &second).value, 200);
	assert_int_equal(counter_gain(&first, &second).counted, 50);
	assert_int_equal(counter_gain(&second, &second).value, 0);
	second.multiplexed = false;
	assert_int_equal(counter_gain(&first, &second).value, 50);
}

static void collect(void *context, const char *message)
{
	buffer_printf(context, "%.*s; ", (int)strcspn(message, ":\n"), message);
}

TEST(every_kind_of_loss_is_told)
{
	static const struct {
		struct perf_event_header header;
		uint64_t words[3];
	} records[] = {
		{ { PERF_RECORD_LOST, 0, 32 }, { 99, 5 } },
		{ { PERF_RECORD_LOST, 0, 32 }, { 99, 2 } },
		{ { PERF_RECORD_LOST_SAMPLES, 0, 32 }, { 3 } },
		{ { PERF_RECORD_AUX, 0, 32 }, { 1, 1, PERF_AUX_FLAG_OVERWRITE } },
		{ { PERF_RECORD_AUX, 0, 32 }, { 0, 0, PERF_AUX_FLAG_TRUNCATED } },
	};
	CLEANUP(buffer_deinit) struct buffer told = { 0 };
	CLEANUP(losses_deinit) struct losses losses = { 0 };
	struct notifier notifier = { collect, &told };

	losses_report(&losses, false, &notifier);
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		losses_count_record(&losses, &records[i].header, false);
	losses_count_note(&losses, &(struct note_loss){ .reason = "why" });
	losses_report(&losses, false, &notifier);
	assert_string_equal(buffer_string(&told),
			    "lost trace 1 time; lost 7 records; "
			    "lost 3 samples in the kernel; lost data 1 time; ");
}

static void keep(void *context, const char *message)
{
	buffer_printf(context, "%s", message);
}

static void expect_cure(uint64_t size, uint64_t flags, bool is_refusal, const char *cure)
{
	struct {
		struct perf_event_header header;
		uint64_t offset, size, flags;
	} aux = { { PERF_RECORD_AUX, 0, sizeof(aux) }, 0, size, flags | PERF_AUX_FLAG_TRUNCATED };
	CLEANUP(buffer_deinit) struct buffer told = { 0 };
	struct losses losses = { 0 };

	losses_count_record(&losses, &aux.header, is_refusal);
	losses_report(&losses, true, &(struct notifier){ keep, &told });
	assert_non_null(strstr(buffer_string(&told), cure));
}

TEST(the_cure_for_lost_coresight_trace_depends_on_the_sink)
{
	expect_cure(4096, PERF_AUX_FLAG_COLLISION, false, "paused 1 time to wrap");
	expect_cure(0, 0, true, "name another sink");
	expect_cure(4096, 0, false, "snapshots with -S");
	expect_cure(0, PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW, false, "the trace buffer was full");
	expect_cure(0, PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW, true, "refused to start");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(triggers_are_told_apart),
		cmocka_unit_test(bad_triggers_are_refused),
		cmocka_unit_test(a_shared_snapshot_names_the_slowest_call),
		cmocka_unit_test(requests_of_one_round_share_a_snapshot),
		cmocka_unit_test(triggers_keep_their_distance),
		cmocka_unit_test(the_limit_spares_the_last_snapshot),
		cmocka_unit_test(the_timer_keeps_its_phase_and_skips_missed_ticks),
		cmocka_unit_test(a_counter_is_scaled_only_if_it_was_multiplexed),
		cmocka_unit_test(every_kind_of_loss_is_told),
		cmocka_unit_test(the_cure_for_lost_coresight_trace_depends_on_the_sink),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
