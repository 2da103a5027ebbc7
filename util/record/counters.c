/*
 * An event that follows a thread but is tied to one CPU counts as enabled wherever the thread
 * runs, which looks like multiplexing. So a dummy event, which always gets to run, measures how
 * long the target really was on each CPU.
 */
#include "util/record/counters.h"

#include <errno.h>
#include <unistd.h>

#include "util/record/kernel/configure.h"
#include "util/record/kernel/event.h"
#include "util/record/kernel/event_set.h"

/* Two events are never started and read in the same instant, so their times may differ by 1/N. */
#define TIME_TOLERANCE 1000

struct counters {
	struct record_plan plan; /* holds the events; the dummy is last */
	struct target target;
	struct event_set events;
	ARRAY(struct counter_reading) readings;
};

static struct error *choose_events(struct counters *counters, const struct record_plan *plan)
{
	struct limits limits;

	TRY(error_wrap(events_parse(&counters->plan, plan->options.counters), "--counters"));
	configure_add_dummy(&counters->plan);
	limits_read(&limits);
	TRY(limits_check(&limits, counters->target.system_wide ? REACH_CPUS : REACH_OWN_CODE));
	array_for_each(event, &counters->plan.events) {
		struct perf_event_attr *attr = &(*event)->attr;

		TRY(limits_fit_event(&limits, *event, plan->notifier));
		attr->sample_period = attr->freq = 0;
		attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
		event_aim(*event, &counters->target, true);
	}
	return NULL;
}

static struct error *counters_start(struct counters *counters, const struct record_plan *plan)
{
	counters->plan.root = plan->root;
	TRY(target_init(&counters->target, plan));
	TRY(choose_events(counters, plan));
	TRY(error_wrap(event_set_open(&counters->events, &counters->plan, &counters->target),
		       "--counters"));
	if (record_plan_uses_software_unit(plan))
		notify(plan->notifier, "the counters include the trace unit's own work");
	return event_set_start(&counters->events);
}

static void counters_close(struct counters *counters)
{
	if (!counters)
		return;
	event_set_close(&counters->events);
	target_deinit(&counters->target);
	record_plan_deinit(&counters->plan);
	array_deinit(&counters->readings);
	free(counters);
}

/* Opens options.counters once the workload is forked. They count from its exec, or at once. */
static struct error *counters_open(const struct record_plan *plan, struct counters **counters)
{
	*counters = xcalloc(1, sizeof(**counters));

	struct error *error = counters_start(*counters, plan);

	if (error) {
		counters_close(*counters);
		*counters = NULL;
	}
	return error;
}

/* Sums over the threads. Leaves ->event NULL if the event is not on that CPU. */
static struct error *read_on_cpu(const struct open_event *opened, struct counter_reading *sum)
{
	struct {
		uint64_t value, enabled_ns, running_ns;
	} part;

	array_for_each(instance, &opened->instances) {
		if (instance->place.cpu != sum->cpu)
			continue;

		ssize_t size = read(instance->fd, &part, sizeof(part));

		if (size < 0)
			return error_errno(errno, "cannot read the counter %s",
					   opened->event->name);
		if (size != sizeof(part))
			return error_hint(error_create("the counter %s lost its place on the PMU",
						       opened->event->name),
					  "count fewer events, or leave out the modifier D");
		sum->event = opened->event->name;
		sum->value += part.value;
		sum->running_ns += part.running_ns;
	}
	return NULL;
}

static struct error *add_reading(struct counters *counters, const struct open_event *opened,
				 int cpu)
{
	struct counter_reading presence = { .cpu = cpu };
	struct counter_reading reading = { .cpu = cpu };
	uint32_t type = opened->event->attr.type;
	/*
	 * On a hybrid CPU a counter pauses while the thread is on the other kind of core. That is
	 * not multiplexing.
	 */
	bool rests = cpu < 0 && opened->event->pmu && opened->instances.items[0].place.core_type;

	/* In this order, a counter that always ran cannot seem to have run for less time. */
	TRY(read_on_cpu(array_last(&counters->events.events), &presence));
	TRY(read_on_cpu(opened, &reading));
	reading.multiplexed =
		!rests && type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_TRACEPOINT &&
		reading.running_ns < presence.running_ns - presence.running_ns / TIME_TOLERANCE;
	reading.enabled_ns = reading.multiplexed ? presence.running_ns : reading.running_ns;
	if (reading.event)
		array_push(&counters->readings, reading);
	return NULL;
}

/* One reading per event and CPU, always in the same order, valid until the next call. */
static struct error *counters_read(struct counters *counters,
				   const struct counter_reading **readings, size_t *count)
{
	counters->readings.count = 0;
	for (size_t i = 0; i + 1 < counters->events.events.count; i++) {
		array_for_each(cpu, &counters->target.cpus.ids)
			TRY(add_reading(counters, &counters->events.events.items[i], *cpu));
	}
	*readings = counters->readings.items;
	*count = counters->readings.count;
	return NULL;
}

struct error *counter_log_open(struct counter_log *log, const struct record_plan *plan)
{
	const struct counter_reading *readings;
	size_t count;

	if (!plan->options.counters)
		return NULL;
	TRY(counters_open(plan, &log->counters));
	TRY(counters_read(log->counters, &readings, &count));
	for (size_t i = 0; i < count; i++)
		array_push(&log->last, readings[i]);
	return NULL;
}

void counter_log_deinit(struct counter_log *log)
{
	counters_close(log->counters);
	array_deinit(&log->last);
}

struct note_counter counter_gain(const struct counter_reading *before,
				 const struct counter_reading *after)
{
	struct note_counter gain = {
		.event = after->event,
		.cpu = after->cpu,
		.counted = after->value - before->value,
		.enabled_ns = after->enabled_ns - before->enabled_ns,
		.running_ns = after->running_ns - before->running_ns,
	};

	gain.value = gain.counted;
	if (after->multiplexed && gain.running_ns && gain.running_ns < gain.enabled_ns)
		gain.value = (long double)gain.counted * gain.enabled_ns / gain.running_ns;
	return gain;
}

struct error *counter_log_write(struct counter_log *log, uint64_t time, uint64_t snapshot,
				struct ring_consumer *consumer)
{
	const struct counter_reading *readings;
	size_t count;

	if (!log->counters)
		return NULL;
	TRY(counters_read(log->counters, &readings, &count));
	for (size_t i = 0; i < min_u64(count, log->last.count); i++) {
		struct note note = { NOTE_COUNTER,
				     .counter = counter_gain(&log->last.items[i], &readings[i]) };

		note.counter.time = time;
		note.counter.snapshot = snapshot;
		consumer->note(consumer, &note);
		if (note.counter.value != note.counter.counted)
			log->multiplexed = readings[i].event;
		log->last.items[i] = readings[i];
	}
	return NULL;
}
