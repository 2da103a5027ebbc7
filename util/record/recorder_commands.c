#include <sys/epoll.h>

#include "util/record/recorder_state.h"

/* How long a command that was told to stop is still recorded, so that its way out is seen. */
#define GRACE_NS NS_PER_SECOND

static bool takes_snapshots(const struct recorder *recorder)
{
	return record_plan_snapshot_size(recorder->plan);
}

static void obey_user_signal(struct recorder *recorder)
{
	recorder->switch_wanted |= recorder->settings->switch_on_signal;
	if (takes_snapshots(recorder)) {
		schedule_request(&recorder->schedule, NOTE_CAUSE_SIGNAL, 0, "SIGUSR2");
	} else if (!recorder->settings->switch_on_signal && !recorder->ignored_a_signal &&
		   !sigismember(&recorder->signals.forwarded, SIGUSR2)) {
		notify(recorder->plan->notifier,
		       "SIGUSR2 does nothing without -S or --switch-output");
		recorder->ignored_a_signal = true;
	}
}

static void obey_stop_signal(struct recorder *recorder, struct received_signals received)
{
	const struct workload *workload = recorder->plan->workload;

	if (workload)
		workload_pass_on(workload, received.stop, received.from_terminal);
	recorder->stop_at = workload && recorder->stop_at == NEVER ? monotonic_ns() + GRACE_NS : 0;
	recorder->stop_signal = received.stop;
}

void recorder_obey_signals(struct recorder *recorder)
{
	struct received_signals received =
		signals_read(&recorder->signals, recorder->plan->workload);

	if (received.user)
		obey_user_signal(recorder);
	if (received.stop)
		obey_stop_signal(recorder, received);
}

/* A trace does not show that it was paused: it may go on in the very system call it ended in. */
static void recorder_note_pause(struct recorder *recorder, bool is_paused)
{
	struct ring_consumer *consumer = &recorder->output.consumer;

	if (recorder->is_paused && !is_paused)
		consumer->note(consumer,
			       &(struct note){ NOTE_RESUME,
					       .resume = { event_source_now(recorder->source) } });
	recorder->is_paused = is_paused;
}

struct error *recorder_enable(struct recorder *recorder, bool enable,
			      const struct record_event *event)
{
	const struct event_source_ops *ops = recorder->source->ops;

	if (!event || event->role == EVENT_TRACE)
		recorder_note_pause(recorder, !enable);
	TRY((enable ? ops->enable : ops->disable)(recorder->source, event));
	notify(recorder->settings->progress, "%s %s", event ? event->name : "events",
	       enable ? "enabled" : "disabled");
	if (!event)
		recorder->enable_at = NEVER;
	return NULL;
}

static struct error *enable_by_name(struct recorder *recorder, bool enable, const char *name)
{
	if (!*name)
		return recorder_enable(recorder, enable, NULL);
	array_for_each(event, &recorder->plan->events) {
		if ((*event)->role != EVENT_SIDE_BAND && !strcmp((*event)->name, name))
			return recorder_enable(recorder, enable, *event);
	}
	notify(recorder->plan->notifier, "--control: no event is named '%s'; evlist lists them",
	       name);
	return NULL;
}

static void list_events(const struct record_plan *plan)
{
	array_for_each(event, &plan->events)
		notify(plan->notifier, "%s", (*event)->name);
}

static void request_snapshot(struct recorder *recorder)
{
	if (takes_snapshots(recorder))
		schedule_request(&recorder->schedule, NOTE_CAUSE_CONTROL, 0, "control");
	else
		notify(recorder->plan->notifier, "--control: 'snapshot' does nothing without -S");
}

struct error *recorder_obey_control(struct recorder *recorder)
{
	struct control *control = &recorder->control;

	if (recorder->owes_acknowledgement)
		return NULL;

	struct control_command command = control_read(control);

	if (control->ended)
		epoll_ctl(recorder->wake_fd, EPOLL_CTL_DEL, control->fd, NULL);
	switch (command.verb) {
	case CONTROL_NONE:
		return NULL;
	case CONTROL_UNKNOWN:
		notify(recorder->plan->notifier, "--control: '%s' is not a command",
		       command.argument);
		return NULL;
	case CONTROL_ENABLE:
	case CONTROL_DISABLE:
		TRY(enable_by_name(recorder, command.verb == CONTROL_ENABLE, command.argument));
		break;
	case CONTROL_SNAPSHOT:
		request_snapshot(recorder);
		break;
	case CONTROL_EVLIST:
		list_events(recorder->plan);
		break;
	case CONTROL_STOP:
		recorder->stop_at = 0;
		break;
	case CONTROL_PING:
		break;
	}
	recorder->owes_acknowledgement = true;
	return NULL;
}
