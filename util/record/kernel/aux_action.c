#include "util/record/kernel/aux_action.h"

/* The headers of the build may have no name for the word that follows aux_sample_size. */
#define ACTION_OFFSET (offsetof(struct perf_event_attr, aux_sample_size) + sizeof(uint32_t))

enum action {
	ACTION_START_PAUSED = 1 << 0,
	ACTION_PAUSE = 1 << 1,
	ACTION_RESUME = 1 << 2,
};

static uint32_t action_of(const struct record_event *event)
{
	uint32_t action;

	memcpy(&action, (const char *)&event->attr + ACTION_OFFSET, sizeof(action));
	return action;
}

bool aux_action_is_set(const struct record_event *event)
{
	return action_of(event);
}

struct error *aux_action_parse(struct record_event *event, const char *name, const char *text)
{
	uint32_t action = !strcmp(text, "start-paused") ? ACTION_START_PAUSED :
			  !strcmp(text, "pause")	? ACTION_PAUSE :
			  !strcmp(text, "resume")	? ACTION_RESUME :
							  0;

	if (!action)
		return error_usage("%s is start-paused, pause or resume, not '%s'", name, text);
	memcpy((char *)&event->attr + ACTION_OFFSET, &action, sizeof(action));
	return NULL;
}

static bool is_in_other_group(const struct record_plan *plan, const struct record_event *event,
			      const struct record_event *trace)
{
	array_for_each(other, &plan->events) {
		if ((*other)->leader == event)
			return true;
	}
	return trace->leader || (event->leader && event->leader != trace);
}

static struct error *check_action(const struct record_plan *plan, const struct record_event *event,
				  const struct record_event *trace)
{
	bool starts_paused = action_of(event) == ACTION_START_PAUSED;

	if (!trace)
		return error_hint(
			error_usage("%s: there is no trace to pause or resume", event->name),
			"add intel_pt// or cs_etm// to the events");
	if (event == trace)
		return starts_paused ?
			       NULL :
			       error_usage("%s takes only aux-action=start-paused", event->name);
	if (starts_paused)
		return error_usage("%s: aux-action=start-paused is for the trace event",
				   event->name);
	if (is_in_other_group(plan, event, trace))
		return error_usage(
			"%s: with aux-action it can only be in a group that the trace event leads",
			event->name);
	return NULL;
}

struct error *aux_action_settle(struct record_plan *plan)
{
	struct record_event *trace = record_plan_find_event(plan, EVENT_TRACE);
	ARRAY(struct record_event *) joining = { 0 };

	array_for_each(event, &plan->events) {
		if (action_of(*event))
			TRY(check_action(plan, *event, trace));
	}
	array_for_each(event, &plan->events) {
		if (action_of(*event) && *event != trace && !(*event)->leader)
			array_push(&joining, *event);
	}
	array_for_each(event, &joining)
		record_plan_join_group(plan, *event, trace);
	array_deinit(&joining);
	return NULL;
}
