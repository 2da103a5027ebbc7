#include "util/record/schedule.h"

#include "util/base/units.h"

static const int weights[] = {
	[NOTE_CAUSE_TIMER] = 0,	  [NOTE_CAUSE_EXIT] = 1,    [NOTE_CAUSE_SIGNAL] = 2,
	[NOTE_CAUSE_CONTROL] = 3, [NOTE_CAUSE_TRIGGER] = 4, [NOTE_CAUSE_CRASH] = 5,
};

void schedule_deinit(struct schedule *schedule)
{
	free(schedule->request.reason);
}

static bool is_at_limit(const struct schedule *schedule)
{
	return schedule->max_snapshots && schedule->taken >= schedule->max_snapshots;
}

void schedule_request(struct schedule *schedule, enum note_cause cause, pid_t tid,
		      const char *reason)
{
	struct snapshot_request *request = &schedule->request;

	if (is_at_limit(schedule) && cause != NOTE_CAUSE_CRASH && cause != NOTE_CAUSE_EXIT)
		return;
	if (request->reason && weights[request->cause] >= weights[cause])
		return;
	free(request->reason);
	*request =
		(struct snapshot_request){ .cause = cause, .tid = tid, .reason = xstrdup(reason) };
}

static char *describe_hit(const struct trigger_hit *hit)
{
	if (hit->trigger->kind != TRIGGER_DURATION)
		return xstrdup(hit->trigger->text);
	return xasprintf("%s (took %s)", hit->trigger->text,
			 format_duration(hit->duration_ns).text);
}

void schedule_trigger(struct schedule *schedule, const struct trigger_hit *hit, uint64_t now)
{
	bool is_crash = hit->trigger->kind == TRIGGER_CRASH;

	/* Other processes than the command can crash over and over, so the limit holds for them. */
	if (is_crash ? is_at_limit(schedule) : now < schedule_muted_until(schedule))
		return;

	struct snapshot_request *request = &schedule->request;
	AUTO_FREE char *reason = describe_hit(hit);

	/* Of the slow calls that share a snapshot, it names the slowest. */
	if (request->reason && request->cause == NOTE_CAUSE_TRIGGER &&
	    hit->duration_ns > request->slow_call.duration_ns) {
		free(request->reason);
		request->reason = NULL;
	}

	bool is_first = !request->reason || weights[request->cause] < weights[NOTE_CAUSE_TRIGGER];

	schedule_request(schedule, is_crash ? NOTE_CAUSE_CRASH : NOTE_CAUSE_TRIGGER, hit->tid,
			 reason);
	if (is_first && hit->trigger->kind == TRIGGER_DURATION)
		request->slow_call = *hit;
}

uint64_t schedule_deadline(const struct schedule *schedule)
{
	return schedule->period_ns && !is_at_limit(schedule) ? schedule->next_tick : NEVER;
}

uint64_t schedule_muted_until(const struct schedule *schedule)
{
	return is_at_limit(schedule) ? NEVER : schedule->quiet_until;
}

void schedule_tick(struct schedule *schedule, uint64_t now)
{
	if (now < schedule_deadline(schedule))
		return;
	schedule->next_tick =
		now + schedule->period_ns - (now - schedule->next_tick) % schedule->period_ns;
	schedule_request(schedule, NOTE_CAUSE_TIMER, 0, "timer");
}

bool schedule_take(struct schedule *schedule, struct snapshot_request *request)
{
	*request = schedule->request;
	schedule->request.reason = NULL;
	return request->reason;
}

void schedule_count(struct schedule *schedule, uint64_t now)
{
	schedule->taken++;
	schedule->quiet_until = now + min_u64(schedule->trigger_interval_ns, NEVER - now);
}
