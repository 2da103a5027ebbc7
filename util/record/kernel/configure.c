#include "util/record/kernel/configure.h"

#include <inttypes.h>

#include "util/perfdata/tracepoints.h"
#include "util/record/kernel/event_set.h"
#include "util/record/kernel/terms.h"
#include "util/record/kernel/tracefs.h"

#define DEFAULT_FREQUENCY 4000
#define SAMPLE_IDENTITY \
	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_IDENTIFIER)

struct record_event *configure_add_dummy(struct record_plan *plan)
{
	struct record_event *event = record_plan_add_event(plan, EVENT_SIDE_BAND, "dummy:u");

	event->attr.type = PERF_TYPE_SOFTWARE;
	event->attr.config = PERF_COUNT_SW_DUMMY;
	event->attr.sample_period = 1;
	event->attr.exclude_kernel = event->attr.exclude_hv = event->attr.exclude_guest = true;
	return event;
}

void configure_switches(struct record_plan *plan, const struct target *target,
			const struct limits *limits)
{
	if (target->system_wide || limits->refusal[REACH_CPUS]) {
		plan->options.switch_events = true;
		return;
	}

	struct record_event *event = configure_add_dummy(plan);

	event->system_wide = true;
	event->attr.context_switch = true;
	plan->options.switch_events = false;
}

bool plan_covers_kernel(const struct record_plan *plan)
{
	array_for_each(event, &plan->events) {
		if (!(*event)->attr.exclude_kernel)
			return true;
	}
	return false;
}

static void add_side_band(struct record_plan *plan, const struct target *target,
			  const struct limits *limits)
{
	const struct record_event *trace = record_plan_find_event(plan, EVENT_TRACE);
	/* Any task may patch the kernel's code. */
	bool watch_kernel = trace && !trace->attr.exclude_kernel && !target->per_thread &&
			    !limits->refusal[REACH_CPUS];

	if (watch_kernel) {
		struct record_event *patches = configure_add_dummy(plan);

		patches->system_wide = true;
		patches->attr.text_poke = patches->attr.ksymbol = true;
	}

	struct perf_event_attr *tracking = &configure_add_dummy(plan)->attr;

	tracking->mmap = tracking->mmap2 = true;
	tracking->mmap_data = record_plan_saves_stacks(plan);
	tracking->comm = tracking->comm_exec = tracking->task = true;
	tracking->context_switch = plan->options.switch_events;
	tracking->ksymbol = !watch_kernel;
	tracking->bpf_event = true;
}

static void choose_rate(struct perf_event_attr *attr, const struct record_options *options,
			const struct limits *limits)
{
	bool every_hit = attr->type == PERF_TYPE_TRACEPOINT || attr->type == PERF_TYPE_BREAKPOINT;

	if (options->period || every_hit) {
		attr->sample_period = options->period ? options->period : 1;
		return;
	}
	attr->freq = true;
	attr->sample_freq = options->frequency ? options->frequency :
						 min_u64(DEFAULT_FREQUENCY, limits->max_frequency);
}

static void configure_sampling(struct record_event *event, const struct record_plan *plan,
			       const struct limits *limits)
{
	struct perf_event_attr *attr = &event->attr;

	if (!attr->sample_period)
		choose_rate(attr, &plan->options, limits);
	if (attr->freq && attr->sample_freq > limits->max_frequency) {
		attr->sample_freq = limits->max_frequency;
		notify(plan->notifier,
		       "%s is sampled at %" PRIu64
		       " Hz, which is kernel.perf_event_max_sample_rate",
		       event->name, limits->max_frequency);
	}
	/* With PERIOD, the kernel samples every hit of a software event that has a fixed period. */
	if (attr->freq || attr->sample_period == 1)
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	if (attr->type == PERF_TYPE_TRACEPOINT)
		attr->sample_type |= PERF_SAMPLE_RAW | PERF_SAMPLE_CPU;
	/* A virtual machine's code is no user code of this one. Not every PMU knows the bit. */
	attr->exclude_guest |= attr->exclude_kernel && !attr->exclude_host && !event->pmu;
	if (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN))
		chain_mode_apply(plan->options.call_graph, attr);
	/* Some kernels want privileges for a chain's kernel part, even where there can be none. */
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		attr->exclude_callchain_kernel |= attr->exclude_kernel;
}

/* Gives all events one sample id, so that any record can be read without knowing its event. */
static void configure_identity(struct record_plan *plan, const struct target *target)
{
	uint64_t identity = SAMPLE_IDENTITY | (target->per_thread ? 0 : PERF_SAMPLE_CPU);

	array_for_each(event, &plan->events)
		identity |= (*event)->attr.sample_type & PERF_SAMPLE_CPU;
	array_for_each(event, &plan->events) {
		(*event)->attr.sample_type |= identity;
		(*event)->attr.sample_id_all = true;
		(*event)->attr.read_format = PERF_FORMAT_ID | PERF_FORMAT_LOST;
	}
}

static struct error *describe_tracepoints(struct record_plan *plan)
{
	CLEANUP(name_list_deinit) struct name_list tracepoints = { 0 };
	AUTO_FREE char *tracefs = NULL;

	array_for_each(event, &plan->events) {
		if ((*event)->attr.type == PERF_TYPE_TRACEPOINT)
			array_push(&tracepoints.names, xstrdup((*event)->name));
	}
	if (!tracepoints.names.count)
		return NULL;
	TRY(tracefs_find(plan->root, &tracefs));
	return tracing_data_build(tracefs, (const char *const *)tracepoints.names.items,
				  tracepoints.names.count, &plan->tracing_data);
}

struct error *configure_events(struct record_plan *plan, const struct target *target,
			       const struct limits *limits)
{
	TRY(aux_action_settle(plan));
	array_for_each(event, &plan->events) {
		if ((*event)->attr.aux_sample_size && plan->mode != RECORD_AUX_SAMPLES)
			return error_hint(
				error_usage("%s: there is no trace to sample", (*event)->name),
				"aux-sample-size needs a group that intel_pt leads");
		if ((*event)->role == EVENT_ORDINARY)
			configure_sampling(*event, plan, limits);
	}
	add_side_band(plan, target, limits);
	configure_identity(plan, target);
	array_for_each(event, &plan->events) {
		/* A switch that comes before the exec tells where the workload starts out. */
		bool at_once = (*event)->system_wide || (*event)->attr.context_switch;

		event_aim(*event, target, !plan->options.start_disabled && !at_once);
		(*event)->attr.disabled &= !at_once;
	}
	return describe_tracepoints(plan);
}
