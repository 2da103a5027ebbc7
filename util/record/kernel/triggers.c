#include "util/record/kernel/triggers.h"

#include <errno.h>
#include <sys/epoll.h>

#include "util/base/cursor.h"
#include "util/base/file.h"
#include "util/record/kernel/call_timer.h"
#include "util/record/kernel/configure.h"
#include "util/record/kernel/probe.h"
#include "util/record/ring_reader.h"

/*
 * Plain hits need only a small ring: one that overflows already holds a hit. Timing calls needs
 * every sample.
 */
#define RING_SIZE_FOR_HITS (16 * KIB)
#define RING_SIZE_FOR_CALLS (512 * KIB)
#define WAKEUPS_AT_ONCE 64

struct sample {
	uint64_t id; /* 0 marks a loss */
	uint32_t pid, tid;
	uint64_t time;
	uint64_t abi, stack_pointer; /* 0 for a plain hit */
};

struct kernel_triggers {
	struct record_plan view; /* borrows from the recording's plan, with rings always by CPU */
	struct target target;
	struct probe_set probes;
	struct event_set events;
	struct ring_set rings;
	struct breakpoints breakpoints;
	int epoll_fd;

	struct event_source source; /* only to show the rings to the reader */
	struct ring_consumer consumer;
	struct ring_reader reader;
	struct error *error; /* that the consumer met */

	ARRAY(struct sample) samples; /* read, but not yet judged */
	struct call_timer calls;
	bool told_of_loss;
};

static void take_sample(struct kernel_triggers *triggers, struct cursor body)
{
	struct sample sample = { 0 };

	memcpy(&sample, body.next, min_u64(cursor_left(&body), sizeof(sample)));
	array_push(&triggers->samples, sample);
}

static void take_mapping(struct kernel_triggers *triggers, const struct perf_event_header *header)
{
	const struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, size, file_offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[];
	} *record = (const void *)header;
	struct code_mapping mapping = { .start = record->start,
					.end = record->start + record->size,
					.file_offset = record->file_offset,
					.major = record->major,
					.minor = record->minor,
					.inode = record->inode,
					.path = record->path };

	triggers->error =
		error_first(triggers->error,
			    breakpoints_see_mapping(&triggers->breakpoints, record->pid, &mapping));
}

/* A LOST record ends in the time of the first record after the loss, and an id. */
static void take_lost(struct kernel_triggers *triggers, const struct perf_event_header *record)
{
	const uint64_t *end = (const uint64_t *)record + record->size / sizeof(*end);

	array_push(&triggers->samples, (struct sample){ .time = end[-2] - 1 });
}

static void take_record(struct ring_consumer *consumer, const struct perf_event_header *record)
{
	struct kernel_triggers *triggers = container_of(consumer, struct kernel_triggers, consumer);

	if (record->type == PERF_RECORD_SAMPLE)
		take_sample(triggers, cursor_over(record + 1, record->size - sizeof(*record)));
	else if (record->type == PERF_RECORD_MMAP2)
		take_mapping(triggers, record);
	else if (record->type == PERF_RECORD_LOST)
		take_lost(triggers, record);
}

static void take_loss(struct ring_consumer *consumer, UNUSED const struct note *note)
{
	struct kernel_triggers *triggers = container_of(consumer, struct kernel_triggers, consumer);

	array_push(&triggers->samples, (struct sample){ 0 });
}

static bool is_for_kernel(const struct trigger *trigger, const struct record_plan *plan)
{
	return trigger->kind == TRIGGER_TRACEPOINT ||
	       (trigger->kind != TRIGGER_CRASH && !record_plan_uses_software_unit(plan));
}

static struct error *choose_events(struct kernel_triggers *triggers, struct ring_sizes *sizes)
{
	struct record_plan *plan = &triggers->probes.plan;
	struct perf_event_attr *owner = &configure_add_dummy(plan)->attr;

	array_for_each(trigger, &triggers->view.options.triggers) {
		if (!is_for_kernel(trigger, &triggers->view))
			continue;
		TRY(probe_set_add(&triggers->probes, trigger, &triggers->target));
		sizes->data.size = max_u64(sizes->data.size, trigger->kind == TRIGGER_DURATION ?
								     RING_SIZE_FOR_CALLS :
								     RING_SIZE_FOR_HITS);
	}
	/* The first event owns the rings, and has them wake the reader at every record. */
	owner->watermark = true;
	owner->wakeup_watermark = 1;
	owner->mmap = owner->mmap2 = triggers->probes.watched.count > 0;
	array_for_each(event, &plan->events)
		probe_configure(*event, &triggers->target, true);
	return NULL;
}

/* Edge-triggered, because the descriptor of a task that has exited stays hung up. */
static struct error *watch_rings(struct kernel_triggers *triggers)
{
	struct epoll_event wakeup = { .events = EPOLLIN | EPOLLET };

	triggers->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	array_for_each(instance, &triggers->events.events.items[0].instances) {
		if (triggers->epoll_fd < 0 ||
		    epoll_ctl(triggers->epoll_fd, EPOLL_CTL_ADD, instance->fd, &wakeup))
			return error_errno(errno, "cannot wait for triggers");
	}
	array_for_each(mapped, &triggers->rings.rings)
		array_push(&triggers->source.rings, &mapped->ring);
	return NULL;
}

static struct error *triggers_start(struct kernel_triggers *triggers)
{
	struct record_target *wanted = &triggers->view.options.target;
	struct ring_sizes sizes = { .data.size = page_size() };
	bool grew;

	wanted->no_inherit |= wanted->per_thread;
	wanted->per_thread = false;
	TRY(target_init(&triggers->target, &triggers->view));
	TRY(target_find_threads(&triggers->target, &grew));
	TRY(choose_events(triggers, &sizes));
	TRY(event_set_open(&triggers->events, &triggers->probes.plan, &triggers->target));
	ring_set_plan(&triggers->rings, &triggers->events, &sizes);
	TRY(ring_set_map(&triggers->rings, &triggers->events, &sizes, false));
	TRY(event_set_identify(&triggers->events));
	TRY(watch_rings(triggers));
	TRY(event_set_start(&triggers->events));
	return triggers->target.at_exec ? NULL : breakpoints_see_target(&triggers->breakpoints);
}

static struct kernel_triggers *triggers_create(const struct record_plan *plan)
{
	static const struct event_source_ops no_ops;
	struct kernel_triggers *triggers = xmalloc(sizeof(*triggers));

	*triggers = (struct kernel_triggers){
		.view = *plan,
		.probes.plan = { .root = plan->root, .notifier = plan->notifier },
		.breakpoints = { .probes = &triggers->probes,
				 .target = &triggers->target,
				 .rings = &triggers->rings },
		.epoll_fd = -1,
		.source.ops = &no_ops,
		.consumer = { .record = take_record, .note = take_loss },
		.reader = { .source = &triggers->source, .consumer = &triggers->consumer },
	};
	call_timer_init(&triggers->calls);
	return triggers;
}

struct error *kernel_triggers_open(const struct record_plan *plan,
				   struct kernel_triggers **triggers)
{
	bool wanted = false;

	array_for_each(trigger, &plan->options.triggers)
		wanted |= is_for_kernel(trigger, plan);
	*triggers = wanted ? triggers_create(plan) : NULL;

	struct error *error = wanted ? triggers_start(*triggers) : NULL;

	if (error) {
		kernel_triggers_close(*triggers);
		*triggers = NULL;
	}
	return error;
}

void kernel_triggers_close(struct kernel_triggers *triggers)
{
	if (!triggers)
		return;
	file_close(&triggers->epoll_fd);
	ring_reader_deinit(&triggers->reader);
	array_deinit(&triggers->source.rings);
	array_deinit(&triggers->samples);
	call_timer_deinit(&triggers->calls);
	breakpoints_deinit(&triggers->breakpoints);
	ring_set_unmap(&triggers->rings);
	event_set_close(&triggers->events);
	probe_set_deinit(&triggers->probes);
	target_deinit(&triggers->target);
	free(triggers);
}

void kernel_triggers_describe(const struct kernel_triggers *triggers, struct source_sink *sink)
{
	const struct buffer *notes = triggers ? &triggers->probes.uprobes.notes : NULL;

	for (size_t at = 0; notes && at < notes->size;) {
		const struct perf_event_header *note = (const void *)(notes->bytes + at);

		sink->record(sink, note);
		at += note->size;
	}
}

int kernel_triggers_fd(const struct kernel_triggers *triggers)
{
	return triggers ? triggers->epoll_fd : -1;
}

static struct probe find_probe(const struct kernel_triggers *triggers, uint64_t id)
{
	array_for_each(probe, &triggers->probes.probes) {
		if (event_has_id(probe->event, id))
			return *probe;
	}
	return (struct probe){ .trigger = breakpoints_find(&triggers->breakpoints, id),
			       .meaning = PROBE_HIT };
}

static void judge_sample(struct kernel_triggers *triggers, const struct sample *sample,
			 struct source_sink *sink)
{
	struct probe probe = find_probe(triggers, sample->id);

	if (!probe.trigger)
		return;

	struct trigger_hit hit = { .trigger = probe.trigger,
				   .pid = sample->pid,
				   .tid = sample->tid,
				   .time = sample->time };
	struct call call = { .function = probe.trigger - triggers->view.options.triggers.items,
			     .tid = sample->tid,
			     .frame = probe_frame(probe.meaning, sample->abi,
						  sample->stack_pointer) };

	if (probe.meaning == PROBE_ENTRY)
		call_timer_enter(&triggers->calls, call, sample->time);
	else if (probe.meaning == PROBE_HIT ||
		 (call_timer_return(&triggers->calls, call, sample->time, &hit.duration_ns) &&
		  hit.duration_ns > probe.trigger->duration_ns))
		sink->trigger(sink, &hit);
}

static int sample_compare(const void *a, const void *b)
{
	return compare_u64(((const struct sample *)a)->time, ((const struct sample *)b)->time);
}

/* Across a loss, an entry could be paired with the return of a later call. */
static void forget_calls(struct kernel_triggers *triggers)
{
	if (!triggers->told_of_loss)
		notify(triggers->view.notifier,
		       "a trigger fires faster than its hits can be read, so some were missed");
	call_timer_deinit(&triggers->calls);
	triggers->told_of_loss = true;
}

/*
 * Reads the rings twice, and returns the time up to which the samples are complete. A thread that
 * migrates can put its entry in a ring that was already read, and its return in one that was not.
 * The second pass finds all that is as old as the first pass's newest sample.
 */
static uint64_t read_rings(struct kernel_triggers *triggers)
{
	struct epoll_event wakeups[WAKEUPS_AT_ONCE];
	uint64_t complete_until = 0;

	while (epoll_wait(triggers->epoll_fd, wakeups, WAKEUPS_AT_ONCE, 0) == WAKEUPS_AT_ONCE)
		;
	ring_reader_read_records(&triggers->reader);
	array_for_each(sample, &triggers->samples)
		complete_until = max_u64(complete_until, sample->time);
	ring_reader_read_records(&triggers->reader);
	array_sort(&triggers->samples, sample_compare);
	return complete_until;
}

struct error *kernel_triggers_read(struct kernel_triggers *triggers, struct source_sink *sink)
{
	if (!triggers)
		return NULL;

	uint64_t complete_until = read_rings(triggers);
	struct error *error = triggers->error;
	size_t kept = 0;

	array_for_each(sample, &triggers->samples) {
		if (sample->time > complete_until)
			triggers->samples.items[kept++] = *sample;
		else if (sample->id)
			judge_sample(triggers, sample, sink);
		else
			forget_calls(triggers);
	}
	triggers->samples.count = kept;
	triggers->error = NULL;
	return error;
}
