#include "util/record/recorder.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include "util/base/file.h"
#include "util/record/recorder_state.h"

/*
 * A ring wakes the recorder only at its watermark, and a mapped file is best opened while its
 * process lives. So the rings are read at least this often.
 */
#define LONGEST_ROUND_NS (50 * NS_PER_MS)
/* The length of a round while a snapshot request waits for the first trace. */
#define RETRY_NS (10 * NS_PER_MS)
/* How long to wait for processes that end just after the command, as its pipeline does. */
#define STRAGGLER_NS (60 * NS_PER_MS)

static struct recorder *recorder_of(struct source_sink *sink)
{
	return container_of(sink, struct recorder, sink);
}

static void sink_record(struct source_sink *sink, const struct perf_event_header *record)
{
	struct ring_consumer *consumer = &recorder_of(sink)->output.consumer;

	consumer->record(consumer, record);
}

static void sink_note(struct source_sink *sink, struct note note)
{
	struct ring_consumer *consumer = &recorder_of(sink)->output.consumer;

	consumer->note(consumer, &note);
}

static void sink_code(struct source_sink *sink, const struct note_code *code)
{
	sink_note(sink, (struct note){ NOTE_CODE, .code = *code });
}

static void sink_loss(struct source_sink *sink, const struct note_loss *loss)
{
	sink_note(sink, (struct note){ NOTE_LOSS, .loss = *loss });
}

static void sink_state(struct source_sink *sink, const struct note_state *state)
{
	sink_note(sink, (struct note){ NOTE_STATE, .state = *state });
}

static void sink_trigger(struct source_sink *sink, const struct trigger_hit *hit)
{
	recorder_take_hit(recorder_of(sink), hit);
}

static struct error *open_wake_fd(struct recorder *recorder)
{
	struct epoll_event readable = { .events = EPOLLIN };

	recorder->wake_fd = epoll_create1(EPOLL_CLOEXEC);
	if (recorder->wake_fd < 0 ||
	    epoll_ctl(recorder->wake_fd, EPOLL_CTL_ADD, recorder->signals.fd, &readable))
		return error_errno(errno, "cannot wait for signals");
	/* This fails for a regular file, whose commands are then read one in each round. */
	epoll_ctl(recorder->wake_fd, EPOLL_CTL_ADD, recorder->control.fd, &readable);
	return NULL;
}

/* A descriptor that the user names is taken before the recorder has any of its own. */
static struct error *open_channels(struct recorder *recorder)
{
	TRY(control_init(&recorder->control, recorder->settings->control));
	TRY(signals_init(&recorder->signals, &recorder->settings->forwarded_signals));
	TRY(record_output_open(&recorder->output, recorder->signals.stop_fd));
	return open_wake_fd(recorder);
}

struct error *recorder_create(struct record_plan *plan, const struct recorder_settings *settings,
			      struct recorder **recorder)
{
	struct recorder *created = xmalloc(sizeof(*created));

	*created = (struct recorder){
		.plan = plan,
		.settings = settings,
		.sink = { sink_record, sink_code, sink_loss, sink_state, sink_trigger },
		.signals = { .fd = -1, .stop_fd = -1 },
		.wake_fd = -1,
		.enable_at = NEVER,
		.switch_at = NEVER,
		.stop_at = NEVER,
	};
	record_output_init(&created->output, plan, settings);

	struct error *error = open_channels(created);

	if (error)
		recorder_destroy(created);
	*recorder = error ? NULL : created;
	return error;
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	file_close(&recorder->wake_fd);
	control_deinit(&recorder->control);
	signals_deinit(&recorder->signals);
	schedule_deinit(&recorder->schedule);
	counter_log_deinit(&recorder->counters);
	record_output_deinit(&recorder->output);
	ring_reader_deinit(&recorder->reader);
	free(recorder);
}

static struct error *settle_plan(struct record_plan *plan, struct itrace_record *format)
{
	if (plan->options.snapshot && format && format->parse_snapshot_options)
		TRY(format->parse_snapshot_options(format, plan, plan->options.snapshot));
	if (format && format->recording_options)
		TRY(format->recording_options(format, plan));
	return NULL;
}

static struct error *open_source(struct recorder *recorder)
{
	struct event_source *source = recorder->source;
	struct workload *workload = recorder->plan->workload;

	if (source->ops->prepare)
		TRY(source->ops->prepare(source));
	if (workload)
		TRY(workload_fork(workload));
	TRY(source->ops->open(source));
	return source->ops->map(source);
}

struct error *recorder_prepare(struct recorder *recorder, struct event_source *source,
			       struct itrace_record *format)
{
	recorder->source = source;
	recorder->reader = (struct ring_reader){ .source = source,
						 .format = format,
						 .consumer = &recorder->output.consumer };
	source->sink = &recorder->sink;
	TRY(settle_plan(recorder->plan, format));
	source->next_snapshot = recorder->plan->mode == RECORD_SNAPSHOT;
	TRY(open_source(recorder));
	TRY(counter_log_open(&recorder->counters, recorder->plan));
	return record_output_begin(&recorder->output, source, format);
}

/* @delay after @now; a delay of 0 is no timer. */
static uint64_t deadline_after(uint64_t now, uint64_t delay)
{
	return delay ? now + min_u64(delay, NEVER - now) : NEVER;
}

static void start_timers(struct recorder *recorder)
{
	const struct recorder_settings *settings = recorder->settings;
	uint64_t period = record_plan_snapshot_period(recorder->plan);
	uint64_t now = monotonic_ns();

	recorder->started_at = now;
	recorder->enable_at = deadline_after(now, settings->delay_ns);
	recorder->switch_at = deadline_after(now, settings->switch_ns);
	recorder->schedule.max_snapshots = settings->max_snapshots;
	recorder->schedule.trigger_interval_ns = settings->trigger_interval_ns;
	recorder->schedule.period_ns = period;
	recorder->schedule.next_tick = deadline_after(now, period);
}

static void announce(const struct recorder *recorder)
{
	const struct record_plan *plan = recorder->plan;
	const struct notifier *progress = recorder->settings->progress;

	if (plan->mode == RECORD_SNAPSHOT)
		notify(progress, "keeping the last %s of trace; 'kill -USR2 %d' saves it",
		       format_size(record_plan_snapshot_size(plan)).text, getpid());
	if (plan->mode == RECORD_PERIODIC)
		notify(progress,
		       "%s has no AUX sampling: taking periodic snapshots, of %s every %s",
		       record_plan_uses_software_unit(plan) ? "a software unit" : "this trace unit",
		       format_size(record_plan_snapshot_size(plan)).text,
		       format_duration(record_plan_snapshot_period(plan)).text);
	if (plan->options.start_disabled)
		notify(progress, "events disabled");
}

static struct error *start(struct recorder *recorder)
{
	struct event_source *source = recorder->source;
	struct record_plan *plan = recorder->plan;

	if (source->ops->start)
		TRY(source->ops->start(source));
	if (plan->workload)
		TRY(workload_release(plan->workload));
	TRY(output_file_publish(&recorder->output.file));
	start_timers(recorder);
	announce(recorder);
	return NULL;
}

static struct error *wait_for_work(struct recorder *recorder)
{
	struct event_source *source = recorder->source;
	uint64_t now = monotonic_ns();
	uint64_t until = now + (recorder->schedule.request.reason ? RETRY_NS : LONGEST_ROUND_NS);

	until = min_u64(until, min_u64(recorder->enable_at, recorder->switch_at));
	until = min_u64(until, min_u64(recorder->stop_at, schedule_deadline(&recorder->schedule)));

	int timeout_ms = until > now ? (until - now + NS_PER_MS - 1) / NS_PER_MS : 0;

	if (!source->ended)
		return source->ops->wait(source, recorder->wake_fd, timeout_ms);
	poll(&(struct pollfd){ .fd = recorder->wake_fd, .events = POLLIN }, 1, timeout_ms);
	return NULL;
}

static struct error *obey_timers(struct recorder *recorder)
{
	uint64_t now = monotonic_ns();

	schedule_tick(&recorder->schedule, now);
	if (now >= recorder->switch_at) {
		recorder->switch_at = deadline_after(now, recorder->settings->switch_ns);
		recorder->switch_wanted = true;
	}
	return now >= recorder->enable_at ? recorder_enable(recorder, true, NULL) : NULL;
}

static struct error *read_rings(struct recorder *recorder)
{
	if (recorder->plan->mode == RECORD_FULL)
		return ring_reader_read_all(&recorder->reader);
	return ring_reader_read_side_band(&recorder->reader);
}

static struct error *log_counters(struct recorder *recorder)
{
	return counter_log_write(&recorder->counters, event_source_now(recorder->source), 0,
				 &recorder->output.consumer);
}

/* A request for a snapshot that has found no trace yet. */
static bool is_waiting(const struct recorder *recorder, enum note_cause cause)
{
	return recorder->schedule.request.reason && recorder->schedule.request.cause == cause;
}

static struct error *switch_file_if_due(struct recorder *recorder)
{
	const struct recorder_settings *settings = recorder->settings;
	struct record_output *output = &recorder->output;

	if (settings->switch_size && record_output_file_growth(output) >= settings->switch_size)
		recorder->switch_wanted = true;
	/* A snapshot that still waits belongs in this file. */
	if (!recorder->switch_wanted || is_waiting(recorder, NOTE_CAUSE_SIGNAL))
		return NULL;
	recorder->switch_wanted = false;
	TRY(log_counters(recorder));
	TRY(record_output_switch(output, recorder->file_has_snapshot ||
						 recorder->plan->mode != RECORD_SNAPSHOT));
	recorder->file_has_snapshot = false;
	ring_reader_end_overlap(&recorder->reader);
	notify(settings->progress, "wrote %s", record_output_finished_name(output));
	return NULL;
}

static void check_size(struct recorder *recorder)
{
	uint64_t limit = recorder->settings->max_size;

	if (!limit || record_output_total_size(&recorder->output) < limit)
		return;
	notify(recorder->plan->notifier, "stopping: the recording has reached --max-size (%s)",
	       format_size(limit).text);
	recorder->stop_at = 0;
}

static void acknowledge(struct recorder *recorder)
{
	if (recorder->owes_acknowledgement)
		control_acknowledge(&recorder->control);
	recorder->owes_acknowledgement = false;
}

static bool is_over(struct recorder *recorder)
{
	struct workload *workload = recorder->plan->workload;

	return (workload ? workload_poll(workload) : recorder->source->ended) ||
	       monotonic_ns() >= recorder->stop_at;
}

static struct error *run_round(struct recorder *recorder)
{
	bool saved;

	TRY(wait_for_work(recorder));
	recorder_obey_signals(recorder);
	TRY(recorder_obey_control(recorder));
	TRY(obey_timers(recorder));
	TRY(read_rings(recorder));
	TRY(recorder_end_round(recorder, &saved));
	recorder->file_has_snapshot |= saved;
	check_size(recorder);
	if (is_over(recorder))
		return NULL;
	TRY(switch_file_if_due(recorder));
	if (!is_waiting(recorder, NOTE_CAUSE_CONTROL))
		acknowledge(recorder);
	return NULL;
}

static struct error *run_rounds(struct recorder *recorder)
{
	while (!is_over(recorder))
		TRY(run_round(recorder));

	uint64_t until = min_u64(recorder->stop_at, monotonic_ns() + STRAGGLER_NS);

	while (descendants_poll(&recorder->output.descendants) && monotonic_ns() < until &&
	       recorder->plan->mode == RECORD_FULL)
		TRY(run_round(recorder));
	return NULL;
}

static struct error *run_last_round(struct recorder *recorder, bool *saved)
{
	recorder_obey_signals(recorder);
	recorder->stop_at = 0;
	TRY(read_rings(recorder));
	recorder_request_last_snapshot(recorder);
	TRY(recorder_end_round(recorder, saved));
	return log_counters(recorder);
}

static void report_shortfalls(const struct recorder *recorder)
{
	record_output_report(&recorder->output);
	if (recorder->counters.multiplexed)
		notify(recorder->plan->notifier,
		       "counters shared the PMU, so %s and its like are scaled estimates",
		       recorder->counters.multiplexed);
}

static struct error *finish(struct recorder *recorder, struct error *error,
			    struct recorder_result *result)
{
	struct event_source *source = recorder->source;
	struct record_output *output = &recorder->output;
	bool saved = false;

	if (source->ops->stop)
		error = error_first(error, source->ops->stop(source));
	if (!error)
		error = run_last_round(recorder, &saved);
	if (!error && recorder->plan->workload && recorder->plan->workload->exited)
		record_output_name_survivors(output);
	error = error_first(error, record_output_finish(output));
	report_shortfalls(recorder);
	acknowledge(recorder);
	*result = (struct recorder_result){
		.name = record_output_finished_name(output),
		.is_stream = output->file.destination.is_stream,
		.size = record_output_file_size(output),
		.trace_size = output->trace_size,
		.samples = output->samples,
		.snapshots = recorder->schedule.taken,
		.caught_crash = recorder->caught_crash,
		.holds_the_end = saved || recorder->plan->mode == RECORD_FULL,
	};
	return error;
}

struct error *recorder_run(struct recorder *recorder, struct recorder_result *result)
{
	TRY(start(recorder));

	struct error *error = run_rounds(recorder);

	if (error && !error->hint && recorder->plan->workload)
		error = error_hint(error, "what was written is kept; the command goes on untraced");
	recorder->was_stopped = recorder->stop_at != NEVER;
	return finish(recorder, error, result);
}

int recorder_wait_for_workload(struct recorder *recorder)
{
	struct workload *workload = recorder->plan->workload;
	struct pollfd signals = { .fd = recorder->signals.fd, .events = POLLIN };
	bool was_told = recorder->was_stopped;

	if (!workload || !workload->released)
		return 0;
	if (recorder->was_stopped && recorder->stop_signal != SIGTERM)
		workload_pass_on(workload, SIGTERM, false);
	while (!workload_poll(workload)) {
		poll(&signals, 1, -1);

		struct received_signals received = signals_read(&recorder->signals, workload);

		if (!received.stop)
			continue;
		workload_pass_on(workload, received.stop, received.from_terminal);
		if (was_told)
			return received.stop;
		was_told = true;
	}
	return 0;
}
