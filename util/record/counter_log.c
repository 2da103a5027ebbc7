#include "util/record/counter_log.h"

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
	if (log->counters)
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
