#include "util/record/kernel/trace_unit.h"

#include "util/record/kernel/clock.h"
#include "util/record/kernel/ring_set.h"

#define MAX_AUX_SIZE (1024 * GIB)

static struct error *parse_snapshot_options(UNUSED struct itrace_record *format,
					    struct record_plan *plan, const char *text)
{
	return record_plan_parse_snapshot(plan, text);
}

/* The kernel updates aux_head only when an event stops; a shared sink, when its last user does. */
static struct error *snapshot_start(struct itrace_record *format)
{
	return kernel_source_pause_trace(to_trace_unit(format)->source, true);
}

static struct error *snapshot_finish(struct itrace_record *format)
{
	return kernel_source_pause_trace(to_trace_unit(format)->source, false);
}

static uint64_t reference(UNUSED struct itrace_record *format)
{
	return clock_counter();
}

static struct error *read_finish(struct itrace_record *format, struct ring *ring)
{
	return kernel_source_revive_trace(to_trace_unit(format)->source, ring);
}

struct error *trace_unit_init(struct trace_unit *unit, struct record_plan *plan,
			      struct event_source *source)
{
	*unit = (struct trace_unit){
		.format = { .parse_snapshot_options = parse_snapshot_options,
			    .snapshot_start = snapshot_start,
			    .snapshot_finish = snapshot_finish,
			    .reference = reference,
			    .read_finish = read_finish },
		.plan = plan,
		.source = source,
		.event = record_plan_find_event(plan, EVENT_TRACE),
	};
	unit->pmu = pmu_open(plan->root, unit->event->pmu);
	return unit->pmu ? NULL : pmu_explain_missing(plan->root, unit->event->pmu);
}

void trace_unit_deinit(struct trace_unit *unit)
{
	pmu_close(unit->pmu);
	filter_list_deinit(&unit->filters);
}

static struct error *settle_ring_size(struct record_plan *plan)
{
	uint64_t least = LEAST_AUX_PAGES * page_size();
	uint64_t piece = plan->snapshot_size ? plan->snapshot_size : plan->options.aux_sample_size;

	if (piece > MAX_AUX_SIZE)
		return error_usage("a trace buffer cannot be over %s",
				   format_size(MAX_AUX_SIZE).text);
	if (!plan->aux_size && piece)
		plan->aux_size = max_u64(round_up_to_power_of_two(piece), least);
	if (plan->aux_size && plan->aux_size < least)
		return error_usage("-m: a trace buffer needs at least %s", format_size(least).text);
	if (piece > plan->aux_size)
		return error_hint(error_usage("a trace buffer of %s cannot hold a %s of %s",
					      format_size(plan->aux_size).text,
					      plan->snapshot_size ? "snapshot" : "sample",
					      format_size(piece).text),
				  "make the size after %s no larger than the one after -m",
				  plan->snapshot_size ? "-S" : "--aux-sample");
	return NULL;
}

static struct error *resolve_filter(struct trace_unit *unit)
{
	size_t most = sysfs_number(unit->pmu->directory, "nr_addr_filters", 10, 0);

	TRY(filter_list_parse(&unit->filters, unit->plan->root, unit->event->filter));
	if (unit->filters.filters.count > most)
		return error_create(
			"--filter: %s has %zu address filter%s on this machine, not %zu",
			unit->pmu->name, most, plural(most), unit->filters.filters.count);
	array_for_each(filter, &unit->filters.filters) {
		if (filter->file && kernel_source_target(unit->source)->system_wide)
			return error_hint(
				error_usage("--filter: whole CPUs cannot be filtered by file"),
				"record a command, or use -p");
		if (!filter->file && unit->event->attr.exclude_kernel)
			return error_hint(
				error_usage("--filter: without @FILE it is for the kernel, "
					    "which %s leaves out",
					    unit->event->name),
				"add @FILE, or trace the kernel too");
	}
	free(unit->event->filter);
	unit->event->filter = filter_list_format(&unit->filters);
	return NULL;
}

struct error *trace_unit_configure(struct trace_unit *unit)
{
	unit->event->attr.freq = false;
	unit->event->attr.sample_period = 1;
	TRY(settle_ring_size(unit->plan));
	return unit->event->filter ? resolve_filter(unit) : NULL;
}
