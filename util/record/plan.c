#include "util/record/plan.h"

#include "util/base/units.h"

#define DEFAULT_STACK_SIZE 8192
/* A record's size has 16 bits. */
#define LARGEST_STACK_SIZE 65528

/* The registers that perf samples too: all general ones, but for x86's data segments. */
#if defined(__x86_64__)
#define SAMPLED_REGISTERS UINT64_C(0xff0fff)
#elif defined(__aarch64__)
#define SAMPLED_REGISTERS UINT64_C(0x1ffffffff)
#else
#define SAMPLED_REGISTERS UINT64_C(0)
#endif

static struct error *choose_dwarf(const char *what, uint64_t size, struct chain_mode *mode)
{
	if (!SAMPLED_REGISTERS)
		return error_usage("%s: stacks are unwound on x86-64 and AArch64 only", what);
	*mode = (struct chain_mode){ true, size };
	return NULL;
}

struct error *chain_mode_parse_size(const char *what, const char *text, struct chain_mode *mode)
{
	uint64_t size;

	TRY(parse_size(what, text, &size));
	if (!size || size > 64 * KIB)
		return error_usage("%s: a stack size of '%s' is not from 1 to 64K", what, text);
	return choose_dwarf(what, min_u64(align_up(size, sizeof(uint64_t)), LARGEST_STACK_SIZE),
			    mode);
}

struct error *chain_mode_parse(const char *what, const char *text, struct chain_mode *mode)
{
	const char *name = text + strspn(text, " ");
	size_t length = strcspn(name, ", ");
	const char *rest = name + length + strspn(name + length, " ");

	if (length == strlen("fp") && !strncasecmp(name, "fp", length) && !*rest) {
		*mode = (struct chain_mode){ .has_chains = true };
		return NULL;
	}
	if (length != strlen("dwarf") || strncasecmp(name, "dwarf", length) != 0 ||
	    (*rest && *rest != ','))
		return error_usage("%s: '%s' is not one of fp, dwarf and dwarf,SIZE", what, text);
	if (*rest)
		return chain_mode_parse_size(what, rest + 1 + strspn(rest + 1, " "), mode);
	return choose_dwarf(what, DEFAULT_STACK_SIZE, mode);
}

void chain_mode_apply(struct chain_mode mode, struct perf_event_attr *attr)
{
	if (mode.has_chains)
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (!mode.stack_size)
		return;
	attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user = SAMPLED_REGISTERS;
	attr->sample_stack_user = mode.stack_size;
	attr->exclude_callchain_user = true;
}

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
