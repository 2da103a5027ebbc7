#include "util/record/plan.h"

#define DEFAULT_PERIODIC_SIZE (16 * KIB)
#define DEFAULT_PERIODIC_FREQUENCY 100
/* CoreSight trace can only be decoded from the start of a frame. */
#define SNAPSHOT_ALIGNMENT 16

static void record_event_destroy(struct record_event *event)
{
	free(event->name);
	free(event->pmu);
	free(event->filter);
	array_deinit(&event->ids);
	free(event);
}

static void record_options_deinit(struct record_options *options)
{
	array_deinit(&options->events);
	id_list_deinit(&options->target.pids);
	id_list_deinit(&options->target.tids);
	id_list_deinit(&options->target.cpus);
	array_for_each(trigger, &options->triggers)
		trigger_deinit(trigger);
	array_deinit(&options->triggers);
}

bool record_plan_saves_stacks(const struct record_plan *plan)
{
	array_for_each(event, &plan->events) {
		if ((*event)->attr.sample_stack_user)
			return true;
	}
	return false;
}

void record_plan_deinit(struct record_plan *plan)
{
	record_options_deinit(&plan->options);
	array_for_each(event, &plan->events)
		record_event_destroy(*event);
	array_deinit(&plan->events);
	buffer_deinit(&plan->tracing_data);
}

struct record_event *record_plan_add_event(struct record_plan *plan, enum event_role role,
					   const char *name)
{
	struct record_event *event = xcalloc(1, sizeof(*event));

	event->attr.size = sizeof(event->attr);
	event->role = role;
	event->name = xstrdup(name);
	array_push(&plan->events, event);
	return event;
}

static size_t index_of(const struct record_plan *plan, const struct record_event *event)
{
	size_t index = 0;

	while (plan->events.items[index] != event)
		index++;
	return index;
}

void record_plan_join_group(struct record_plan *plan, struct record_event *event,
			    struct record_event *leader)
{
	struct record_event **events = plan->events.items;
	size_t last = plan->events.count - 1;

	for (size_t i = index_of(plan, event); i < last; i++)
		events[i] = events[i + 1];

	size_t place = index_of(plan, leader) + 1;

	while (place < last && events[place]->leader == leader)
		place++;
	for (size_t i = last; i > place; i--)
		events[i] = events[i - 1];
	events[place] = event;
	event->leader = leader;
}

struct record_event *record_plan_find_event(const struct record_plan *plan, enum event_role role)
{
	for (size_t i = 0; i < plan->events.count; i++) {
		if (plan->events.items[i]->role == role)
			return plan->events.items[i];
	}
	return NULL;
}

struct error *record_plan_parse_snapshot(struct record_plan *plan, const char *text)
{
	plan->snapshot_at_exit = *text == 'e';
	text += plan->snapshot_at_exit;
	if (!*text)
		return NULL;
	TRY(parse_size("-S", text, &plan->snapshot_size));
	return plan->snapshot_size ? NULL : error_usage("-S: a snapshot cannot be of 0 bytes");
}

uint64_t record_plan_snapshot_size(const struct record_plan *plan)
{
	uint64_t size = plan->snapshot_size;

	if (plan->mode != RECORD_SNAPSHOT && plan->mode != RECORD_PERIODIC)
		return 0;
	if (!size && plan->mode == RECORD_PERIODIC)
		size = plan->options.aux_sample_size ?: DEFAULT_PERIODIC_SIZE;
	if (!size || size > plan->aux_size)
		size = plan->aux_size;
	return max_u64(size - size % SNAPSHOT_ALIGNMENT, SNAPSHOT_ALIGNMENT);
}

uint64_t record_plan_snapshot_period(const struct record_plan *plan)
{
	if (plan->mode != RECORD_PERIODIC)
		return 0;
	return max_u64(NS_PER_SECOND / (plan->options.frequency ?: DEFAULT_PERIODIC_FREQUENCY),
		       NS_PER_MS);
}
