#include <inttypes.h>

#include "util/record/recorder_state.h"

/* For this long, a request that finds no trace at all waits for the command to get going. */
#define START_UP_NS (5 * NS_PER_SECOND)

void recorder_take_hit(struct recorder *recorder, const struct trigger_hit *hit)
{
	const struct workload *workload = recorder->plan->workload;

	/* The command's own death has its snapshot at the end, when the signal is known. */
	if (hit->trigger->kind == TRIGGER_CRASH && workload && hit->pid == workload->pid)
		recorder->crashed_tid = hit->tid;
	else
		schedule_trigger(&recorder->schedule, hit, monotonic_ns());
}

static bool wants_crashes(const struct record_plan *plan)
{
	array_for_each(trigger, &plan->options.triggers) {
		if (trigger->kind == TRIGGER_CRASH)
			return true;
	}
	return false;
}

void recorder_request_last_snapshot(struct recorder *recorder)
{
	const struct record_plan *plan = recorder->plan;
	const struct workload *workload = record_plan_traced_workload(plan);
	int signal = workload ? workload_fatal_signal(workload) : 0;

	if (signal && signal != recorder->stop_signal &&
	    !sigismember(&recorder->signals.passed_on, signal) && wants_crashes(plan)) {
		AUTO_FREE char *reason = xasprintf("crash (%s)", signal_name(signal).text);

		schedule_request(&recorder->schedule, NOTE_CAUSE_CRASH, recorder->crashed_tid,
				 reason);
	}
	if (plan->snapshot_at_exit || (plan->mode == RECORD_PERIODIC && !recorder->schedule.taken))
		schedule_request(&recorder->schedule, NOTE_CAUSE_EXIT, 0, "exit");
}

static bool is_starting_up(const struct recorder *recorder)
{
	const struct record_options *options = &recorder->plan->options;

	return record_target_is_workload(&options->target) && !options->start_disabled &&
	       !recorder->output.trace_size && recorder->stop_at == NEVER &&
	       monotonic_ns() - recorder->started_at < START_UP_NS;
}

static struct error *take_snapshot(struct recorder *recorder,
				   const struct snapshot_request *request, uint64_t *bytes,
				   bool *saved)
{
	bool is_early =
		(request->cause == NOTE_CAUSE_SIGNAL || request->cause == NOTE_CAUSE_CONTROL) &&
		is_starting_up(recorder);
	const struct trigger_hit *slow_call = &request->slow_call;
	struct snapshot_order order = {
		.note = { .kind = NOTE_SNAPSHOT,
			  .snapshot = { .number = recorder->schedule.taken + 1,
					.time = event_source_now(recorder->source),
					.cause = request->cause,
					.tid = request->tid,
					.reason = request->reason,
					.call_duration_ns = slow_call->duration_ns,
					.call_end = slow_call->time,
					.function = slow_call->trigger ? slow_call->trigger->name :
									 NULL } },
		.ring_size = record_plan_snapshot_size(recorder->plan),
		.skip_if_empty = is_early || request->cause == NOTE_CAUSE_TIMER,
	};

	TRY(ring_reader_snapshot(&recorder->reader, &order, bytes));
	*saved = *bytes || !order.skip_if_empty;
	if (!*saved) {
		if (is_early)
			schedule_request(&recorder->schedule, request->cause, 0, request->reason);
		return NULL;
	}
	recorder->caught_crash |= request->cause == NOTE_CAUSE_CRASH;
	schedule_count(&recorder->schedule, monotonic_ns());
	if (recorder->plan->mode == RECORD_SNAPSHOT)
		recorder->source->next_snapshot = recorder->schedule.taken + 1;
	return counter_log_write(&recorder->counters, order.note.snapshot.time,
				 order.note.snapshot.number, &recorder->output.consumer);
}

static void confirm(const struct recorder *recorder, const char *reason, uint64_t bytes)
{
	const struct notifier *progress = recorder->settings->progress;
	uint64_t number = recorder->schedule.taken;

	if (bytes)
		notify(progress, "snapshot %" PRIu64 ": %s: saved %s of trace", number, reason,
		       format_size(bytes).text);
	else
		notify(progress, "snapshot %" PRIu64 ": %s: no new trace", number, reason);
}

struct error *recorder_end_round(struct recorder *recorder, bool *saved)
{
	struct event_source *source = recorder->source;
	struct snapshot_request request;
	struct error *error = NULL;
	uint64_t bytes = 0;

	*saved = false;
	if (schedule_take(&recorder->schedule, &request))
		error = take_snapshot(recorder, &request, &bytes, saved);
	source->triggers_muted_until = schedule_muted_until(&recorder->schedule);
	if (source->ops->consumed)
		source->ops->consumed(source);

	bool is_confirmed = *saved && request.cause != NOTE_CAUSE_TIMER;

	if (!error)
		error = record_output_flush(&recorder->output, is_confirmed);
	if (!error && is_confirmed)
		confirm(recorder, request.reason, bytes);
	if (!error && *saved && recorder->schedule.taken == recorder->schedule.max_snapshots)
		notify(recorder->plan->notifier,
		       "reached --max-snapshots; later requests are ignored");
	free(request.reason);
	return error;
}
