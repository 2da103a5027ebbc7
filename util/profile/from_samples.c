/*
 * Fills a profile from the samples of one event. No symbol is looked up here.
 *
 * A sample's period is the number of events that it stands for. At a fixed frequency it varies.
 */
#include <stdio.h>

#include "util/profile/profile.h"
#include "util/session/sample_chain.h"

#define IDLE_TID 0
#define NO_CONTEXT UINT32_MAX
#define GROUP_WITH_IDS (PERF_FORMAT_GROUP | PERF_FORMAT_ID)

struct member_key {
	uint64_t id;
	uint64_t tid; /* if the event is inherited: each thread then counts by itself */
};

struct member_value {
	struct member_key key;
	uint64_t value;
};

/* An event, and how often it has happened since its last sample. */
struct sampled_event {
	const struct perfdata_event *event;
	uint64_t period;
};

/* Reads what a sample says beyond its address: its callers, and the other events of its group. */
struct sample_reader {
	ARRAY(uint64_t) chain; /* the sample's address, and then its callers */
	struct sample_chain unwound;
	ARRAY(struct sampled_event) events;
	struct hashmap counters; /* the last value of each member of a group */
};

static void sample_reader_init(struct sample_reader *reader)
{
	*reader = (struct sample_reader){ 0 };
	hashmap_init(&reader->counters, sizeof(struct member_key), sizeof(struct member_value));
}

static void sample_reader_deinit(struct sample_reader *reader)
{
	array_deinit(&reader->chain);
	sample_chain_deinit(&reader->unwound);
	array_deinit(&reader->events);
	hashmap_deinit(&reader->counters);
}

/* The mark that a call chain has before the addresses of the mode that @record fell in. */
static uint64_t own_context(const struct perfdata_record *record)
{
	switch (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_KERNEL:
		return PERF_CONTEXT_KERNEL;
	case PERF_RECORD_MISC_GUEST_KERNEL:
		return PERF_CONTEXT_GUEST_KERNEL;
	case PERF_RECORD_MISC_GUEST_USER:
		return PERF_CONTEXT_GUEST_USER;
	default:
		return PERF_CONTEXT_USER;
	}
}

static bool sample_is_of_guest(const struct perfdata_record *record)
{
	return own_context(record) == PERF_CONTEXT_GUEST_KERNEL ||
	       own_context(record) == PERF_CONTEXT_GUEST_USER;
}

/*
 * Fills ->chain. The first address after a mark is where that mode was stopped. The others are
 * return addresses, which may lie past their function's end.
 */
static void sample_reader_take_chain(struct sample_reader *reader,
				     const struct perfdata_record *record, struct cursor words)
{
	uint64_t mark = 0;

	reader->chain.count = 0;
	array_push(&reader->chain, record->sample.ip);
	for (bool is_first = true; cursor_left(&words) >= sizeof(uint64_t);) {
		uint64_t word = cursor_u64(&words);

		if (word >= PERF_CONTEXT_MAX) {
			mark = word;
			continue;
		}
		if (word &&
		    !(is_first && (word == record->sample.ip || mark == own_context(record))))
			array_push(&reader->chain, mark ? word : word - 1);
		is_first = false;
		mark = 0;
	}
}

static void reader_take_member(struct sample_reader *reader, const struct perfdata_event *event,
			       struct member_key key, uint64_t value)
{
	struct member_value *counter = hashmap_insert(&reader->counters, &key);

	if (value > counter->value)
		array_push(&reader->events,
			   (struct sampled_event){ event, value - counter->value });
	counter->value = value;
}

/*
 * Fills ->events with the sample's own. If that leads a group that is read with it, as by perf's
 * {A,B}:S, each member that has counted on follows. So it must be given every sample, in order.
 */
static void sample_reader_take_events(struct sample_reader *reader,
				      const struct perfdata_metadata *metadata,
				      const struct perfdata_record *record)
{
	const struct perf_event_attr *attr = &record->event->attr;
	struct cursor words = record->sample.counts;

	reader->events.count = 0;
	array_push(&reader->events, (struct sampled_event){ record->event, record->sample.period });
	if ((attr->read_format & GROUP_WITH_IDS) != GROUP_WITH_IDS)
		return;
	cursor_u64(&words); /* their number */
	if (attr->read_format & PERF_FORMAT_TOTAL_TIME_ENABLED)
		cursor_u64(&words);
	if (attr->read_format & PERF_FORMAT_TOTAL_TIME_RUNNING)
		cursor_u64(&words);
	while (cursor_left(&words) >= 2 * sizeof(uint64_t)) {
		uint64_t value = cursor_u64(&words);
		struct member_key key = { cursor_u64(&words), attr->inherit ? record->tid : 0 };
		const struct perfdata_event *event = perfdata_event_by_id(metadata, key.id);

		if (attr->read_format & PERF_FORMAT_LOST)
			cursor_u64(&words);
		if (event && event != record->event)
			reader_take_member(reader, event, key, value);
	}
}

/* The samples of one event, which may become the profile's. */
struct event_samples {
	struct hashmap contexts;
	struct hashmap threads; /* of struct thread_count */
	struct cost total;
	struct sampling sampling;
};

/* A sample, or a time off the CPU. */
struct observation {
	uint64_t time, end;
	uint64_t period;
	struct event_samples *samples; /* NULL for a time off the CPU */
	uint32_t context;	       /* NO_CONTEXT for the idle task */
	uint32_t thread;
	enum unwind_end end_of_chain;
};

struct switched_thread {
	struct thread_count thread;
	uint64_t left_at; /* 0 while it is on a CPU */
};

/* Which event is the first with samples is known only at the end of the input, so all are kept. */
struct sampler {
	struct session *session;
	const struct selection *selection;
	const char *wanted;
	ARRAY(struct event_samples *) events; /* by index; NULL until one has a sample */
	struct hashmap off_cpu;		      /* of struct switched_thread */
	ARRAY(struct observation)
	waiting; /* for the recording's length, which --time may refer to */
	struct sample_reader reader;
};

static void sampler_deinit(struct sampler *sampler)
{
	array_for_each(samples, &sampler->events) {
		if (*samples) {
			hashmap_deinit(&(*samples)->contexts);
			hashmap_deinit(&(*samples)->threads);
		}
		free(*samples);
	}
	array_deinit(&sampler->events);
	hashmap_deinit(&sampler->off_cpu);
	array_deinit(&sampler->waiting);
	sample_reader_deinit(&sampler->reader);
}

/* Terms and modifiers may be left out: "cycles" names "cycles:ppp". */
static bool event_has_name(const struct perfdata_event *event, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(event->name, name, length) && strchr(":/", event->name[length]);
}

static struct event_samples *sampler_samples_of(struct sampler *sampler,
						const struct perfdata_event *event)
{
	struct event_samples **samples = array_reach(&sampler->events, event->index);

	if (!*samples) {
		*samples = xmalloc(sizeof(**samples));
		**samples = (struct event_samples){ .sampling.least_period = UINT64_MAX };
		contexts_init(&(*samples)->contexts);
		hashmap_init(&(*samples)->threads, sizeof(struct thread_key),
			     sizeof(struct thread_count));
	}
	return *samples;
}

/* Finds or makes the record's thread in @threads, and brings its name up to date. */
static uint32_t sampler_thread(const struct sampler *sampler, struct hashmap *threads,
			       const struct perfdata_record *record)
{
	const struct thread *known =
		machine_thread(sampler->session->machine, record->tid, record->time);
	struct thread_count *thread =
		hashmap_insert(threads, &(struct thread_key){ record->pid, record->tid, 0 });

	if (known)
		snprintf(thread->name, sizeof(thread->name), "%s",
			 thread_comm(known, record->time));
	return hashmap_index(threads, thread);
}

static uint32_t sampler_context(struct sampler *sampler, struct event_samples *samples,
				const struct perfdata_record *record)
{
	struct code_view view = machine_view(sampler->session->machine, record->pid, record->time);
	bool is_guest = sample_is_of_guest(record);
	uint32_t context = CONTEXT_NO_CALLER;

	sample_reader_take_chain(
		&sampler->reader, record,
		sample_chain_read(&sampler->reader.unwound, sampler->session, &view, record));
	for (size_t depth = sampler->reader.chain.count; depth--;) {
		uint64_t address = sampler->reader.chain.items[depth];
		const struct region *region = is_guest ? NULL : code_view_find(&view, address);
		struct context_key key = { region ? region_offset(region, address) : address,
					   region ? region->image->index : NO_IMAGE, context };

		context =
			hashmap_index(&samples->contexts, hashmap_insert(&samples->contexts, &key));
	}
	return context;
}

/* How much of the time from @begin to @end is selected. */
static uint64_t sampler_selected_time(const struct sampler *sampler, uint64_t begin, uint64_t end)
{
	uint64_t sum = 0;

	for (uint64_t until; begin < end; begin = until) {
		if (selection_has_time(sampler->selection, sampler->session->recording.span, begin,
				       &until))
			sum += min_u64(until, end) - begin;
	}
	return sum;
}

static void samples_count(struct event_samples *samples, const struct observation *sample)
{
	struct call_context *context = hashmap_entry(&samples->contexts, sample->context);
	struct thread_count *thread = hashmap_entry(&samples->threads, sample->thread);
	struct sampling *sampling = &samples->sampling;
	const struct cost cost = { .count = 1, .period = sample->period };

	sampling->least_period = min_u64(sampling->least_period, sample->period);
	sampling->most_period = max_u64(sampling->most_period, sample->period);
	sampling->cut_chains += sample->end_of_chain == UNWIND_NO_MEMORY;
	sampling->broken_chains +=
		sample->end_of_chain == UNWIND_NO_RULE || sample->end_of_chain == UNWIND_TOO_DEEP;
	cost_add(&samples->total, cost);
	cost_add(&context->cost, cost);
	cost_add(&thread->cost, cost);
}

static void sampler_count(struct sampler *sampler, const struct observation *observation)
{
	struct event_samples *samples = observation->samples;
	uint64_t until;

	if (!samples) {
		((struct switched_thread *)hashmap_entry(&sampler->off_cpu, observation->thread))
			->thread.off_cpu +=
			sampler_selected_time(sampler, observation->time, observation->end);
		return;
	}
	if (!selection_has_time(sampler->selection, sampler->session->recording.span,
				observation->time, &until))
		return;
	if (observation->context == NO_CONTEXT)
		samples->sampling.asleep++;
	else
		samples_count(samples, observation);
}

static void sampler_add(struct sampler *sampler, struct observation observation)
{
	if (sampler->selection->times.count)
		array_push(&sampler->waiting, observation);
	else
		sampler_count(sampler, &observation);
}

static bool sampler_selects(const struct sampler *sampler, const struct perfdata_record *record)
{
	return selection_has_task(sampler->selection, record->pid, record->tid, record->cpu);
}

static void sampler_take_event(struct sampler *sampler, const struct perfdata_record *record,
			       const struct sampled_event *sampled)
{
	struct event_samples *samples = sampler_samples_of(sampler, sampled->event);
	struct observation observation = { .time = record->time,
					   .period = sampled->period,
					   .samples = samples,
					   .context = NO_CONTEXT };

	if (!sampler_selects(sampler, record))
		return;
	if (record->tid != IDLE_TID) {
		observation.context = sampler_context(sampler, samples, record);
		observation.end_of_chain = sampler->reader.unwound.end;
		observation.thread = sampler_thread(sampler, &samples->threads, record);
	}
	sampler_add(sampler, observation);
}

static void sampler_take_sample(struct sampler *sampler, const struct perfdata_record *record)
{
	sample_reader_take_events(&sampler->reader, perfdata_metadata(sampler->session->reader),
				  record);
	array_for_each(sampled, &sampler->reader.events)
		sampler_take_event(sampler, record, sampled);
}

static void sampler_take_switch(struct sampler *sampler, const struct perfdata_record *record)
{
	if (record->tid <= IDLE_TID)
		return;

	uint32_t thread = sampler_thread(sampler, &sampler->off_cpu, record);
	struct switched_thread *switched = hashmap_entry(&sampler->off_cpu, thread);

	if (!record->context_switch.out && switched->left_at && sampler_selects(sampler, record))
		sampler_add(sampler, (struct observation){ .time = switched->left_at,
							   .end = record->time,
							   .thread = thread });
	switched->left_at = record->context_switch.out ? record->time : 0;
}

static void sampler_take(struct sampler *sampler, const struct perfdata_record *record)
{
	if (sampler->session->source && !sampler->wanted)
		return;
	if (record->type == PERF_RECORD_SAMPLE)
		sampler_take_sample(sampler, record);
	else if (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE)
		sampler_take_switch(sampler, record);
}

static bool sampler_has_samples(const struct sampler *sampler, const struct perfdata_event *event)
{
	return event->index < sampler->events.count && sampler->events.items[event->index];
}

static struct error *no_such_event(const struct session *session, const char *name)
{
	CLEANUP(buffer_deinit) struct buffer names = { 0 };

	if (!session->reader)
		return error_create("%s has no event %s: it is only trace", session->options->path,
				    name);
	array_for_each(event, &perfdata_metadata(session->reader)->events)
		buffer_printf(&names, "%s%s", names.size ? ", " : "", (*event)->name);
	return error_hint(error_create("%s has no event %s", perfdata_name(session->reader), name),
			  "it has %s", buffer_string(&names));
}

/* The event with the wanted name; else the first that suits and has samples, or only suits. */
static const struct perfdata_event *sampler_choose(const struct sampler *sampler)
{
	const struct perfdata_event *chosen = NULL;

	if (!sampler->session->reader)
		return NULL;
	array_for_each(entry, &perfdata_metadata(sampler->session->reader)->events) {
		const struct perfdata_event *event = *entry;
		bool has_samples = sampler_has_samples(sampler, event);

		if (sampler->wanted && !strcmp(event->name, sampler->wanted))
			return event;
		if (!(sampler->wanted ? event_has_name(event, sampler->wanted) : has_samples))
			continue;
		if (!chosen || (has_samples && !sampler_has_samples(sampler, chosen)))
			chosen = event;
	}
	return chosen;
}

static void sampler_fill(struct sampler *sampler, struct profile *profile,
			 const struct perfdata_event *event)
{
	struct event_samples *samples = sampler_samples_of(sampler, event);
	struct sampling *sampling = &profile->sampling;
	struct session *session = sampler->session;

	profile->session = session;
	profile->source = event->name;
	profile->is_sampled = true;
	profile->recording = &session->recording;
	profile->selection = sampler->selection;
	profile->images = machine_images(session->machine);
	profile->total = samples->total;
	profile->contexts = samples->contexts;
	contexts_init(&samples->contexts);
	*sampling = samples->sampling;
	sampling->has_chains = event->attr.sample_type & PERF_SAMPLE_CALLCHAIN;
	sampling->lacks_user_chains = sampling->has_chains && event->attr.exclude_callchain_user &&
				      !event_is_unwound(event);
	sampling->follows_frame_pointers =
		sampling->has_chains && !event->attr.exclude_callchain_user;
	sampling->has_switches = sampler->off_cpu.count;
	hashmap_for_each(const struct thread_count, thread, &samples->threads)
		counts_add_thread(&profile->counts, thread);
	hashmap_for_each(const struct switched_thread, switched, &sampler->off_cpu) {
		if (switched->thread.off_cpu)
			counts_add_thread(&profile->counts, &switched->thread);
	}
}

static struct error *sampler_finish(struct sampler *sampler, struct profile *profile)
{
	const struct trace_source *trace = sampler->session->source;
	const struct perfdata_event *event = sampler_choose(sampler);

	if (trace && (!sampler->wanted || !strcmp(sampler->wanted, trace->format->name) ||
		      (event && event == trace->event)))
		return NULL;
	if (!event)
		return sampler->wanted ? no_such_event(sampler->session, sampler->wanted) : NULL;
	array_for_each(observation, &sampler->waiting)
		sampler_count(sampler, observation);
	sampler_fill(sampler, profile, event);
	return NULL;
}

struct error *profile_from_samples(struct profile *profile, struct session *session,
				   const char *event)
{
	CLEANUP(sampler_deinit)
	struct sampler sampler = { .session = session,
				   .selection = &session->options->selection,
				   .wanted = event };

	sample_reader_init(&sampler.reader);
	hashmap_init(&sampler.off_cpu, sizeof(struct thread_key), sizeof(struct switched_thread));
	for (const struct perfdata_record *record; !session->loaded;) {
		TRY(session_feed(session, &record));
		if (record)
			sampler_take(&sampler, record);
	}
	return sampler_finish(&sampler, profile);
}
