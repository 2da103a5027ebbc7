#include "util/record/kernel/source.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "util/base/table.h"
#include "util/etm/info.h"
#include "util/record/kernel/clock.h"
#include "util/record/kernel/configure.h"
#include "util/record/kernel/event.h"
#include "util/record/kernel/pmu.h"
#include "util/record/kernel/ring_set.h"
#include "util/record/kernel/synthesize.h"
#include "util/record/kernel/triggers.h"

#define DEFAULT_DATA_SIZE (512 * KIB)
#define DEFAULT_DATA_SIZE_FOR_TRACE_SAMPLES (4 * MIB)
#define DEFAULT_AUX_SIZE (4 * MIB)
#define LEAST_DEFAULT_SIZE (16 * KIB)
/* Wakes the reader when a quarter of the AUX area is full, which leaves it the rest to catch up. */
#define AUX_WATERMARK_DIVISOR 4

struct lost_record {
	struct perf_event_header header;
	uint64_t id, count;
};

struct sample_id_with_cpu {
	uint32_t pid, tid;
	uint64_t time;
	uint32_t cpu, reserved;
	uint64_t id;
};

struct hardware_id_record {
	struct perf_event_header header;
	uint64_t word;
	struct sample_id_with_cpu sample;
};

struct aux_record {
	struct perf_event_header header;
	uint64_t offset, size, flags;
	struct sample_id_with_cpu sample;
};

struct hardware_id {
	int cpu;
	uint64_t word;
};

/* What is kept beside each ring. */
struct ring_state {
	/* The tracking event's descriptors whose task, or a child of it, may still run. */
	ARRAY(int) live_fds;
	uint64_t reported_lost; /* by its LOST records */
};

struct kernel_source {
	struct event_source base;
	struct record_plan *plan;
	struct limits limits;
	struct target target;
	struct event_set events;
	struct ring_set rings;
	struct ring_sizes sizes;
	ARRAY(struct ring_state) states;
	struct kernel_triggers *triggers;
	struct table hardware_ids;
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

static struct ring_area_sizes area_sizes(uint64_t chosen, uint64_t usual, uint64_t least)
{
	least = max_u64(round_up_to_power_of_two(least), 2 * page_size());
	return (struct ring_area_sizes){ .size = chosen ? chosen : max_u64(usual, least),
					 .least = chosen ? chosen : least };
}

static struct error *kernel_prepare(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);
	struct record_plan *plan = kernel->plan;
	bool big_samples = plan->mode == RECORD_AUX_SAMPLES;

	kernel->sizes.aux = area_sizes(plan->aux_size, DEFAULT_AUX_SIZE, LEAST_DEFAULT_SIZE);
	kernel->sizes.data =
		area_sizes(plan->data_size,
			   big_samples ? DEFAULT_DATA_SIZE_FOR_TRACE_SAMPLES : DEFAULT_DATA_SIZE,
			   big_samples ? 2 * plan->aux_size : LEAST_DEFAULT_SIZE);
	kernel->sizes.aux_by_snapshot = plan->snapshot_size && !plan->options.aux_size;
	return configure_events(plan, &kernel->target, &kernel->limits);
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
	array_for_each(mapped, &kernel->rings.rings) {
		array_push(&source->rings, &mapped->ring);
		array_push(&kernel->states, (struct ring_state){ 0 });
	}
	array_for_each(instance, &tracking_event(kernel)->instances)
		array_push(&kernel->states.items[instance->ring].live_fds, instance->fd);
	return event_set_identify(&kernel->events);
}

static struct error *kernel_describe(struct event_source *source)
{
	struct perfdata_time_conv_record conversion =
		clock_conversion(source->rings.items[0]->control);

	if (conversion.has_zero)
		source->sink->record(source->sink, &conversion.header);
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

static void synthesize_tasks(const struct kernel_source *kernel)
{
	struct side_band side_band = side_band_of(kernel);
	/* Until its exec the workload runs our code, which matters only if that can be recorded. */
	bool mappings = !kernel->target.at_exec || kernel->plan->options.start_disabled;
	pid_t last = -1;

	if (kernel->target.system_wide)
		synthesize_all_processes(&side_band);
	array_for_each(thread, &kernel->target.threads) {
		if (thread->pid != last)
			synthesize_process(&side_band, thread->pid, mappings);
		last = thread->pid;
	}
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
	synthesize_tasks(kernel);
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
	if (kernel->triggers)
		error = error_first(error, kernel_triggers_read(kernel->triggers, source->sink));
	kernel->stopped = true;
	return error;
}

/* A ring wakes every descriptor that writes to it, so one live one for each ring is enough. */
static struct error *kernel_wait(struct event_source *source, int wake_fd, int timeout_ms)
{
	struct kernel_source *kernel = to_kernel(source);
	size_t count = kernel->states.count;
	AUTO_FREE struct pollfd *fds = xcalloc(count + 2, sizeof(*fds));

	for (size_t i = 0; i < count; i++) {
		const struct ring_state *state = &kernel->states.items[i];

		fds[i] =
			(struct pollfd){ state->live_fds.count ? *array_last(&state->live_fds) : -1,
					 POLLIN, 0 };
	}
	fds[count] = (struct pollfd){ wake_fd, POLLIN, 0 };
	fds[count + 1] =
		(struct pollfd){ kernel->triggers ? kernel_triggers_fd(kernel->triggers) : -1,
				 POLLIN, 0 };
	if (poll(fds, count + 2, timeout_ms) < 0 && errno != EINTR)
		return error_errno(errno, "cannot wait for the kernel's buffers");
	source->ended = true;
	for (size_t i = 0; i < count; i++) {
		struct ring_state *state = &kernel->states.items[i];

		state->live_fds.count -= !!(fds[i].revents & (POLLHUP | POLLERR));
		source->ended &= !state->live_fds.count;
	}
	return kernel->triggers ? kernel_triggers_read(kernel->triggers, source->sink) : NULL;
}

static uint64_t kernel_now(struct event_source *source)
{
	struct perfdata_time_conv_record conversion =
		clock_conversion(source->rings.items[0]->control);
	uint64_t counter = clock_counter();

	return conversion.has_zero && counter ? clock_convert(&conversion, counter) : 0;
}

/*
 * perf 6.1 matches a run to a thread's ring only if neither names a CPU, and takes trace that
 * it cannot match for frames. Returns whether it has given the sink a copy without the CPU.
 */
static bool replace_raw_run(struct event_source *source, const struct perf_event_header *record)
{
	if (record->type != PERF_RECORD_AUX || record->size != sizeof(struct aux_record))
		return false;

	struct aux_record run = *(const struct aux_record *)record;

	if (!(run.flags & ETM_AUX_FORMAT_RAW))
		return false;
	run.sample.cpu = -1;
	source->sink->record(source->sink, &run.header);
	return true;
}

static bool kernel_inspect(struct event_source *source, struct ring *ring,
			   const struct perf_event_header *record)
{
	struct kernel_source *kernel = to_kernel(source);
	const struct lost_record *lost = (const void *)record;
	const struct hardware_id_record *unit = (const void *)record;

	if (record->type == PERF_RECORD_LOST && record->size >= sizeof(*lost))
		kernel->states.items[ring->index].reported_lost += lost->count;
	if (record->type == PERF_RECORD_AUX_OUTPUT_HW_ID && record->size == sizeof(*unit)) {
		struct hardware_id *known = table_insert(&kernel->hardware_ids, &unit->sample.cpu);

		known->word = unit->word;
	}
	return ring->cpu >= 0 || !replace_raw_run(source, record);
}

static void count_lost(const struct open_event *opened, uint64_t *by_ring)
{
	struct {
		uint64_t value, id, lost;
	} reading;

	array_for_each(instance, &opened->instances) {
		if (read(instance->fd, &reading, sizeof(reading)) == sizeof(reading))
			by_ring[instance->ring] += reading.lost;
	}
}

/* The kernel reports a loss with the next record that fits, so one at the very end stays untold. */
static void kernel_consumed(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);

	if (!kernel->stopped)
		return;

	AUTO_FREE uint64_t *lost = xcalloc(kernel->states.count, sizeof(*lost));
	struct side_band side_band = side_band_of(kernel);

	array_for_each(opened, &kernel->events.events)
		count_lost(opened, lost);
	for (size_t i = 0; i < kernel->states.count; i++) {
		uint64_t *reported = &kernel->states.items[i].reported_lost;

		if (lost[i] <= *reported)
			continue;
		synthesize_lost(&side_band, source->rings.items[i]->cpu, kernel_now(source),
				lost[i] - *reported);
		*reported = lost[i];
	}
}

static void kernel_destroy(struct event_source *source)
{
	struct kernel_source *kernel = to_kernel(source);

	kernel_triggers_close(kernel->triggers);
	ring_set_unmap(&kernel->rings);
	event_set_close(&kernel->events);
	target_deinit(&kernel->target);
	array_for_each(state, &kernel->states)
		array_deinit(&state->live_fds);
	array_deinit(&kernel->states);
	array_deinit(&source->rings);
	table_deinit(&kernel->hardware_ids);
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

/* A filter goes to those events of its -e that can have one: tracepoints, and PMUs with ranges. */
static struct error *parse_request(struct record_plan *plan, const struct event_request *request)
{
	size_t first = plan->events.count;
	bool filtered = false;

	TRY(events_parse(plan, request->text));
	for (size_t i = first; request->filter && i < plan->events.count; i++) {
		struct record_event *event = plan->events.items[i];
		AUTO_PMU struct pmu *pmu = event->pmu ? pmu_open(plan->root, event->pmu) : NULL;

		if (event->attr.type == PERF_TYPE_TRACEPOINT ||
		    (pmu && sysfs_exists(pmu->directory, "nr_addr_filters"))) {
			event->filter = xstrdup(request->filter);
			filtered = true;
		}
	}
	if (request->filter && !filtered)
		return error_hint(error_usage("--filter: %s takes no filter", request->text),
				  "put it after a tracepoint, or a trace PMU with address filters");
	return NULL;
}

static struct error *kernel_init(struct kernel_source *kernel)
{
	struct record_plan *plan = kernel->plan;

	array_for_each(request, &plan->options.events)
		TRY(parse_request(plan, request));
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
	table_init(&kernel->hardware_ids, sizeof(int), sizeof(struct hardware_id));

	struct error *error = kernel_init(kernel);

	if (error)
		kernel_destroy(&kernel->base);
	*source = error ? NULL : &kernel->base;
	return error;
}

bool kernel_has_pmu(const char *name)
{
	return pmu_exists(HOST_ROOT, name);
}

const struct target *kernel_source_target(const struct event_source *source)
{
	return &to_kernel(source)->target;
}

const struct limits *kernel_source_limits(const struct event_source *source)
{
	return &to_kernel(source)->limits;
}

uint64_t kernel_source_hardware_id(const struct event_source *source, int cpu)
{
	const struct hardware_id *known = table_find(&to_kernel(source)->hardware_ids, &cpu);

	return known ? known->word : 0;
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
		TRY(instance_switch(instance, true));
	}
	return NULL;
}
