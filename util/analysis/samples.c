#include "util/analysis/samples.h"

#include <stdio.h>

#include "util/analysis/sample_reader.h"

#define IDLE_TID 0
#define NO_SITE UINT32_MAX

/* A sample, or a stay off the CPU. */
struct moment {
	uint64_t time, end;
	uint64_t period;
	struct samples *samples; /* NULL for a stay */
	uint32_t site;		 /* NO_SITE for the idle task */
	uint32_t thread;
};

struct absence {
	struct sampled_thread thread;
	uint64_t left_at; /* 0 while it is on a CPU */
};

/* Until the input has ended it is open which event is the first with samples, so all are taken. */
struct sampler {
	struct session *session;
	const struct selection *selection;
	const char *wanted;
	ARRAY(struct samples *) events; /* by index; NULL until one has a sample */
	struct table absences;
	ARRAY(struct moment) waiting; /* for the recording's length, which --time may refer to */
	struct sample_reader reader;
};

void samples_init(struct samples *samples)
{
	*samples = (struct samples){ 0 };
	table_init(&samples->sites, sizeof(struct site_key), sizeof(struct sample_site));
	table_init(&samples->threads, sizeof(struct thread_key), sizeof(struct sampled_thread));
}

void samples_deinit(struct samples *samples)
{
	free(samples->event);
	table_deinit(&samples->sites);
	table_deinit(&samples->threads);
}

static void sampler_deinit(struct sampler *sampler)
{
	array_for_each(samples, &sampler->events) {
		if (*samples)
			samples_deinit(*samples);
		free(*samples);
	}
	array_deinit(&sampler->events);
	table_deinit(&sampler->absences);
	array_deinit(&sampler->waiting);
	sample_reader_deinit(&sampler->reader);
}

/* Terms and modifiers may be left out: "cycles" names "cycles:ppp". */
static bool event_has_name(const struct perfdata_event *event, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(event->name, name, length) && strchr(":/", event->name[length]);
}

static struct samples *sampler_samples_of(struct sampler *sampler,
					  const struct perfdata_event *event)
{
	struct samples **samples = array_reach(&sampler->events, event->index);

	if (!*samples) {
		*samples = xmalloc(sizeof(**samples));
		samples_init(*samples);
	}
	return *samples;
}

/* Finds or makes the record's thread in @threads, and brings its name up to date. */
static uint32_t sampler_thread(const struct sampler *sampler, struct table *threads,
			       const struct perfdata_record *record)
{
	const struct thread *known =
		machine_thread(sampler->session->machine, record->tid, record->time);
	struct sampled_thread *thread =
		table_insert(threads, &(struct thread_key){ record->pid, record->tid, 0 });

	if (known)
		snprintf(thread->name, sizeof(thread->name), "%s",
			 thread_comm(known, record->time));
	return table_index(threads, thread);
}

static uint32_t sampler_site(struct sampler *sampler, struct samples *samples,
			     const struct perfdata_record *record)
{
	struct code_view view = machine_view(sampler->session->machine, record->pid, record->time);
	bool is_guest = sample_is_of_guest(record);
	uint32_t site = SITE_NO_CALLER;

	sample_reader_take_chain(&sampler->reader, record);
	for (size_t depth = sampler->reader.chain.count; depth--;) {
		uint64_t address = sampler->reader.chain.items[depth];
		const struct region *region = is_guest ? NULL : code_view_find(&view, address);
		struct site_key key = { region ? region_offset(region, address) : address,
					region ? region->image->index : NO_IMAGE, site };

		site = table_index(&samples->sites, table_insert(&samples->sites, &key));
	}
	return site;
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

static void samples_rank(struct samples *samples, const struct moment *moment)
{
	struct sample_site *site = table_entry(&samples->sites, moment->site);
	struct sampled_thread *thread = table_entry(&samples->threads, moment->thread);

	samples->periods_differ |= samples->period != samples->ranked * moment->period;
	samples->ranked++;
	site->samples++;
	thread->samples++;
	samples->period += moment->period;
	site->period += moment->period;
	thread->period += moment->period;
}

static void sampler_count(struct sampler *sampler, const struct moment *moment)
{
	struct samples *samples = moment->samples;
	uint64_t until;

	if (!samples) {
		((struct absence *)table_entry(&sampler->absences, moment->thread))
			->thread.off_cpu +=
			sampler_selected_time(sampler, moment->time, moment->end);
		return;
	}
	if (!selection_has_time(sampler->selection, sampler->session->recording.span, moment->time,
				&until))
		return;
	if (moment->site == NO_SITE)
		samples->asleep++;
	else
		samples_rank(samples, moment);
}

static void sampler_add(struct sampler *sampler, struct moment moment)
{
	if (sampler->selection->times.count)
		array_push(&sampler->waiting, moment);
	else
		sampler_count(sampler, &moment);
}

static bool sampler_selects(const struct sampler *sampler, const struct perfdata_record *record)
{
	return selection_has_task(sampler->selection, record->pid, record->tid, record->cpu);
}

static void sampler_take_event(struct sampler *sampler, const struct perfdata_record *record,
			       const struct sampled_event *sampled)
{
	struct samples *samples = sampler_samples_of(sampler, sampled->event);
	struct moment moment = {
		.time = record->time, .period = sampled->period, .samples = samples, .site = NO_SITE
	};

	if (!sampler_selects(sampler, record))
		return;
	if (record->tid != IDLE_TID) {
		moment.site = sampler_site(sampler, samples, record);
		moment.thread = sampler_thread(sampler, &samples->threads, record);
	}
	sampler_add(sampler, moment);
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

	uint32_t thread = sampler_thread(sampler, &sampler->absences, record);
	struct absence *absence = table_entry(&sampler->absences, thread);

	if (!record->context_switch.out && absence->left_at && sampler_selects(sampler, record))
		sampler_add(sampler, (struct moment){ .time = absence->left_at,
						      .end = record->time,
						      .thread = thread });
	absence->left_at = record->context_switch.out ? record->time : 0;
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

static void samples_add_absences(struct samples *samples, const struct table *absences)
{
	samples->has_switches = absences->count;
	table_for_each(const struct absence, absence, absences) {
		if (!absence->thread.off_cpu)
			continue;

		struct sampled_thread *thread =
			table_insert(&samples->threads, &absence->thread.key);

		memcpy(thread->name, absence->thread.name, sizeof(thread->name));
		thread->off_cpu = absence->thread.off_cpu;
		samples->off_cpu += thread->off_cpu;
	}
}

static struct error *sampler_finish(struct sampler *sampler, struct samples *samples)
{
	const struct trace_source *trace = sampler->session->source;
	const struct perfdata_event *event = sampler_choose(sampler);

	if (trace && (!sampler->wanted || !strcmp(sampler->wanted, trace->name) ||
		      (event && event == trace->event)))
		return NULL;
	if (!event)
		return sampler->wanted ? no_such_event(sampler->session, sampler->wanted) : NULL;
	array_for_each(moment, &sampler->waiting)
		sampler_count(sampler, moment);

	struct samples *taken = sampler_samples_of(sampler, event);

	*samples = *taken;
	samples_init(taken);
	samples->event = xstrdup(event->name);
	samples->has_chains = event->attr.sample_type & PERF_SAMPLE_CALLCHAIN;
	samples->lacks_user_chains = samples->has_chains && event->attr.exclude_callchain_user;
	samples_add_absences(samples, &sampler->absences);
	return NULL;
}

struct error *samples_load(struct samples *samples, struct session *session, const char *event)
{
	CLEANUP(sampler_deinit)
	struct sampler sampler = { .session = session,
				   .selection = &session->options->selection,
				   .wanted = event };

	sample_reader_init(&sampler.reader);
	table_init(&sampler.absences, sizeof(struct thread_key), sizeof(struct absence));
	for (const struct perfdata_record *record; !session->loaded;) {
		TRY(session_feed(session, &record));
		if (record)
			sampler_take(&sampler, record);
	}
	return sampler_finish(&sampler, samples);
}

void samples_weigh(struct samples *weighed, const struct samples *samples)
{
	table_for_each(const struct sample_site, site, &samples->sites) {
		struct sample_site *copy = table_insert(&weighed->sites, &site->key);

		copy->samples = site->period;
	}
}

const struct function **samples_functions(const struct samples *samples, struct image_set *images,
					  struct function_table *functions)
{
	const struct function **of_site = xcalloc(samples->sites.count, sizeof(*of_site));

	for (size_t i = 0; i < samples->sites.count; i++) {
		const struct sample_site *site = samples_site(samples, i);

		of_site[i] =
			function_at_offset(functions, site_image(site, images), site->key.offset);
	}
	return of_site;
}
