#include "util/record/kernel/source.h"

#include <errno.h>

#include "util/record/kernel/clock.h"
#include "util/record/kernel/configure.h"
#include "util/record/kernel/coresight.h"
#include "util/record/kernel/event.h"
#include "util/record/kernel/ring_set.h"
#include "util/record/kernel/synthesize.h"
#include "util/record/kernel/triggers.h"

/* Wakes the reader when a quarter of the AUX area is full, which leaves it the rest to catch up. */
#define AUX_WATERMARK_DIVISOR 4

struct kernel_source {
	struct event_source base;
	struct record_plan *plan;
	struct limits limits;
	struct target target;
	struct event_set events;
	struct ring_set rings;
	struct ring_sizes sizes;
	struct ring_watch watch;
	struct kernel_triggers *triggers;
	struct hardware_ids hardware_ids;
	struct namespace_watch namespaces;
	bool stopped;
};

static struct kernel_source *to_kernel(const struct event_source *source)
{
	return container_of(source, struct kernel_source, base);
}

static const struct open_event *tracking_event(const struct kernel_source *kernel)
{
	return array_last(&kernel->events.events);
}

static struct side_band side_band_of(const struct kernel_source *kernel)
{
	return (struct side_band){ kernel->base.sink, tracking_event(kernel)->event };
}

static struct error *kernel_prepare(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);

	kernel->sizes = ring_sizes_choose(kernel->plan);
	return configure_events(kernel->plan, &kernel->target, &kernel->limits);
}

static struct error *kernel_open(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);
	struct record_event *trace = record_plan_find_event(kernel->plan, EVENT_TRACE);

	ring_set_unmap(&kernel->rings);
	if (kernel->plan->mode == RECORD_FULL)
		trace->attr.aux_watermark =
			min_u64(kernel->sizes.aux.size / AUX_WATERMARK_DIVISOR, GIB);
	TRY(event_set_open(&kernel->events, kernel->plan, &kernel->target));
	ring_set_plan(&kernel->rings, &kernel->events, &kernel->sizes);
	return NULL;
}

/*
 * The user's other recordings take from the same allowance, so only the kernel knows what is
 * left of it. The watermark follows the size and is fixed at the opening, hence the new start.
 */
static struct error *map_within_limit(struct kernel_source *kernel)
{
	uint64_t lockable = kernel->limits.lockable;

	for (;;) {
		struct error *error = ring_set_map(&kernel->rings, &kernel->events, &kernel->sizes,
						   record_plan_overwrites(kernel->plan));

		if (!error || error->errnum != EPERM)
			return error;
		error_destroy(error);

		uint64_t refused = ring_sizes_total(&kernel->sizes);

		if (lockable >= refused)
			lockable = refused / 4 * 3;
		TRY(ring_sizes_fit(&kernel->sizes, lockable));
		TRY(kernel_open(&kernel->base));
	}
}

static struct error *kernel_map(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);
	struct record_plan *plan = kernel->plan;

	TRY(kernel_triggers_open(plan, &kernel->triggers));
	TRY(map_within_limit(kernel));
	plan->data_size = kernel->sizes.data.size;
	plan->aux_size = kernel->sizes.aux.count ? kernel->sizes.aux.size : 0;
	array_for_each(mapped, &kernel->rings.rings)
		array_push(&source->rings, &mapped->ring);
	ring_watch_init(&kernel->watch, &kernel->rings, tracking_event(kernel));
	return event_set_identify(&kernel->events);
}

static struct error *kernel_describe(struct event_source *source)
{
	struct perfdata_time_conv_record conversion =
		clock_conversion(source->rings.items[0]->control);

	if (conversion.has_zero)
		source->sink->record(source->sink, &conversion.header);
	kernel_triggers_describe(to_kernel(source)->triggers, source->sink);
	return NULL;
}

static struct error *start_side_band(struct kernel_source *kernel)
{
	array_for_each(opened, &kernel->events.events) {
		if (opened->event->role == EVENT_SIDE_BAND && !opened->event->attr.enable_on_exec)
			TRY(open_event_switch(opened, true));
	}
	return NULL;
}

static struct error *kernel_synthesize(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);
	struct side_band side_band = side_band_of(kernel);
	struct error *error = NULL;

	/* First, so that nothing can change unseen between the reading of /proc and the start. */
	TRY(start_side_band(kernel));
	if (plan_covers_kernel(kernel->plan))
		error = synthesize_kernel(&side_band, kernel->plan->root);
	if (error)
		notify(kernel->plan->notifier, "kernel code will have no names: %s; %s",
		       error->message, error->hint);
	error_destroy(error);
	synthesize_target(&side_band, &kernel->target);
	return NULL;
}

static struct error *switch_events(struct kernel_source *kernel, const struct record_event *only,
				   bool on)
{
	struct error *error = NULL;

	array_for_each(opened, &kernel->events.events) {
		if (only ? opened->event != only : opened->event->role == EVENT_SIDE_BAND)
			continue;
		opened->enabled = on;
		error = error_first(error, open_event_switch(opened, on));
	}
	return error;
}

static struct error *kernel_enable(struct event_source *source, const struct record_event *event)
{
	return switch_events(to_kernel(source), event, true);
}

static struct error *kernel_disable(struct event_source *source, const struct record_event *event)
{
	return switch_events(to_kernel(source), event, false);
}

static struct error *kernel_start(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);

	namespace_watch_see_target(&kernel->namespaces);
	if (kernel->plan->options.start_disabled)
		return NULL;
	if (!kernel->target.at_exec)
		return kernel_enable(source, NULL);
	array_for_each(opened, &kernel->events.events)
		opened->enabled = true;
	return NULL;
}

static struct error *kernel_stop(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);
	struct error *error = kernel_disable(source, NULL);

	array_for_each(opened, &kernel->events.events) {
		if (opened->event->role == EVENT_SIDE_BAND)
			error = error_first(error, open_event_switch(opened, false));
	}
	kernel->stopped = true;
	return error_first(error, kernel_triggers_read(kernel->triggers, source->sink));
}

static struct error *kernel_wait(struct event_source *source, int wake_fd, int timeout_ms)
{
	struct kernel_source *kernel = to_kernel(source);

	TRY(ring_watch_wait(&kernel->watch, wake_fd, kernel_triggers_fd(kernel->triggers),
			    timeout_ms));
	source->ended = ring_watch_has_ended(&kernel->watch);
	return kernel_triggers_read(kernel->triggers, source->sink);
}

static uint64_t kernel_now(struct event_source *source)
{
	struct perfdata_time_conv_record conversion =
		clock_conversion(source->rings.items[0]->control);
	uint64_t counter = clock_counter();

	return conversion.has_zero && counter ? clock_convert(&conversion, counter) : 0;
}

static bool kernel_inspect(struct event_source *source, struct ring *ring,
			   const struct perf_event_header *record)
{
	struct kernel_source *kernel = to_kernel(source);

	ring_watch_see(&kernel->watch, ring, record);
	namespace_watch_see(&kernel->namespaces, record);
	hardware_ids_see(&kernel->hardware_ids, record);
	return ring->cpu >= 0 || !aux_record_replace_raw(record, source->sink);
}

static void kernel_consumed(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);
	struct side_band side_band = side_band_of(kernel);

	if (kernel->stopped)
		ring_watch_report_losses(&kernel->watch, &kernel->events, &side_band,
					 kernel_now(source));
}

static void kernel_destroy(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);

	kernel_triggers_close(kernel->triggers);
	ring_set_unmap(&kernel->rings);
	event_set_close(&kernel->events);
	target_deinit(&kernel->target);
	ring_watch_deinit(&kernel->watch);
	array_deinit(&source->rings);
	hardware_ids_deinit(&kernel->hardware_ids);
	free(kernel);
}

static const struct event_source_ops kernel_ops = {
	.prepare = kernel_prepare,
	.open = kernel_open,
	.map = kernel_map,
	.describe = kernel_describe,
	.synthesize = kernel_synthesize,
	.start = kernel_start,
	.stop = kernel_stop,
	.enable = kernel_enable,
	.disable = kernel_disable,
	.wait = kernel_wait,
	.inspect = kernel_inspect,
	.consumed = kernel_consumed,
	.now = kernel_now,
	.destroy = kernel_destroy,
};

static struct error *kernel_init(struct kernel_source *kernel)
{
	struct record_plan *plan = kernel->plan;

	array_for_each(request, &plan->options.events)
		TRY(events_parse_request(plan, request));
	TRY(target_init(&kernel->target, plan));
	limits_read(&kernel->limits);
	TRY(limits_check(&kernel->limits,
			 kernel->target.system_wide ? REACH_CPUS : REACH_OWN_CODE));
	array_for_each(event, &plan->events)
		TRY(limits_fit_event(&kernel->limits, *event, plan->notifier));
	return NULL;
}

struct error *kernel_source_create(struct record_plan *plan, struct event_source **source)
{
	struct kernel_source *kernel = xcalloc(1, sizeof(*kernel));

	kernel->base.ops = &kernel_ops;
	kernel->plan = plan;
	hardware_ids_init(&kernel->hardware_ids);

	struct error *error = kernel_init(kernel);

	if (error)
		kernel_destroy(&kernel->base);
	*source = error ? NULL : &kernel->base;
	return error;
}

const struct target *kernel_source_target(const struct event_source *source)
{
	return &to_kernel(source)->target;
}

const struct limits *kernel_source_limits(const struct event_source *source)
{
	return &to_kernel(source)->limits;
}

void kernel_source_watch_namespaces(struct event_source *source)
{
	to_kernel(source)->namespaces.target = &to_kernel(source)->target;
}

uint64_t kernel_source_hardware_id(const struct event_source *source, int cpu)
{
	return hardware_ids_find(&to_kernel(source)->hardware_ids, cpu);
}

static const struct open_event *enabled_trace(const struct event_source *source)
{
	array_for_each(opened, &to_kernel(source)->events.events) {
		if (opened->event->role == EVENT_TRACE && opened->enabled)
			return opened;
	}
	return NULL;
}

struct error *kernel_source_pause_trace(struct event_source *source, bool paused)
{
	const struct open_event *trace = enabled_trace(source);

	return trace ? open_event_switch(trace, !paused) : NULL;
}

/*
 * The kernel should disable an event that has filled its ring. Until Linux 6.16 it may leave it
 * stopped but enabled instead, and then enabling does nothing. So disable it first. The record that
 * says so can itself be lost, which is why an event is enabled again after every read.
 */
struct error *kernel_source_revive_trace(struct event_source *source, const struct ring *ring)
{
	const struct open_event *trace = enabled_trace(source);

	if (!trace)
		return NULL;
	array_for_each(instance, &trace->instances) {
		if (instance->ring != ring->index)
			continue;
		if (ring->truncated)
			TRY(instance_switch(instance, false));
		/* Left enabled, a refused event would be tried by the kernel at every tick. */
		if (!ring->must_rest)
			TRY(instance_switch(instance, true));
	}
	return NULL;
}
