#include "util/record/journal.h"

#include "util/record/description.h"
#include "util/record/kernel/kcore.h"

static struct journal *journal_of(struct ring_consumer *consumer)
{
	return container_of(consumer, struct journal, consumer);
}

static const struct perf_event_header *next_record(const struct buffer *records, size_t *at)
{
	const struct perf_event_header *record = (const void *)(records->bytes + *at);

	*at += record->size;
	return record;
}

static void write_record(struct journal *journal, const struct perf_event_header *record)
{
	images_list(&journal->images, record, journal->writer);
	perfdata_write_record(journal->writer, record);
}

static void take_record(struct ring_consumer *consumer, const struct perf_event_header *record)
{
	struct journal *journal = journal_of(consumer);

	record = images_identify(&journal->images, record);
	losses_count_record(&journal->losses, record, consumer->is_refusal);
	journal->samples += record->type == PERF_RECORD_SAMPLE;
	if (settings_switch_output(journal->settings)) {
		history_add(&journal->history, record);
		if (journal->format && consumer->cpu >= 0)
			switches_add(&journal->switches, consumer->cpu, record);
	}
	write_record(journal, record);
}

static void take_note(struct ring_consumer *consumer, const struct note *note)
{
	CLEANUP(buffer_deinit) struct buffer records = { 0 };

	if (note->kind == NOTE_LOSS)
		losses_count_note(&journal_of(consumer)->losses, &note->loss);
	note_build(&records, note);
	for (size_t at = 0; at < records.size;)
		take_record(consumer, next_record(&records, &at));
}

static void take_trace(struct ring_consumer *consumer, const struct perfdata_auxtrace_record *place,
		       const struct iovec pieces[2])
{
	struct journal *journal = journal_of(consumer);

	journal->trace_size += pieces[0].iov_len + pieces[1].iov_len;
	switches_trim(&journal->switches, place->cpu);
	perfdata_write_trace(journal->writer, *place, pieces);
}

void journal_init(struct journal *journal, const struct record_plan *plan,
		  const struct recorder_settings *settings)
{
	*journal = (struct journal){
		.consumer = { .record = take_record, .note = take_note, .trace = take_trace },
		.plan = plan,
		.settings = settings,
		.file.destination.fd = -1,
	};
	switches_init(&journal->switches);
	images_init(&journal->images, plan);
}

void journal_deinit(struct journal *journal)
{
	perfdata_writer_destroy(journal->writer);
	output_file_deinit(&journal->file);
	images_deinit(&journal->images);
	history_deinit(&journal->history);
	switches_deinit(&journal->switches);
	losses_deinit(&journal->losses);
}

struct error *journal_open(struct journal *journal, int cancel_fd)
{
	const struct recorder_settings *settings = journal->settings;

	if (journal->plan->options.kcore)
		TRY(kcore_check(journal->plan->root));
	TRY(output_file_init(&journal->file, settings->output, journal->plan->options.kcore,
			     cancel_fd));
	if (journal->file.destination.is_stream && settings_switch_output(settings))
		return error_usage("--switch-output needs a file, not a pipe");
	return NULL;
}

static struct error *write_trace_info(struct journal *journal)
{
	struct itrace_record *format = journal->format;

	if (!format)
		return NULL;

	size_t size = format->info_priv_size ? format->info_priv_size(format) : 0;
	AUTO_FREE uint64_t *words = xcalloc(size / sizeof(uint64_t) + 1, sizeof(uint64_t));

	if (format->info_fill)
		TRY(format->info_fill(format, words));
	perfdata_write_trace_info(journal->writer, format->auxtrace_type, words, size);
	return NULL;
}

static struct error *open_file(struct journal *journal)
{
	struct event_source *source = journal->source;

	journal->writer = description_start_file(&journal->file.destination, journal->plan,
						 journal->settings);
	if (source->ops->describe)
		TRY(source->ops->describe(source));
	return write_trace_info(journal);
}

static struct error *end_preamble(struct journal *journal)
{
	perfdata_write_marker(journal->writer, PERFDATA_RECORD_FINISHED_INIT);
	TRY(perfdata_writer_flush(journal->writer));
	journal->preamble_size = journal_file_size(journal);
	return NULL;
}

static struct error *save_kernel_code(struct journal *journal)
{
	AUTO_FREE char *directory = output_file_kcore_directory(&journal->file);

	return kcore_save(journal->plan->root, directory);
}

struct error *journal_begin(struct journal *journal, struct event_source *source,
			    struct itrace_record *format)
{
	journal->source = source;
	journal->format = format;
	TRY(open_file(journal));
	if (source->ops->synthesize)
		TRY(source->ops->synthesize(source));
	if (journal->plan->options.kcore)
		TRY(save_kernel_code(journal));
	return end_preamble(journal);
}

struct error *journal_flush(struct journal *journal, bool durable)
{
	images_settle(&journal->images, journal->writer,
		      durable ? IMAGES_WAIT_FOR_COPIES : IMAGES_NO_WAIT);
	return durable ? perfdata_writer_sync(journal->writer) :
			 perfdata_writer_flush(journal->writer);
}

static struct error *close_file(struct journal *journal)
{
	const struct workload *workload = journal->plan->workload;
	struct note end = {
		.kind = NOTE_END,
		.end = { .time = event_source_now(journal->source),
			 .signal = workload ? workload_fatal_signal(workload) : 0 },
	};
	struct error *error = write_trace_info(journal);

	perfdata_write_note(journal->writer, &end);
	images_settle(&journal->images, journal->writer, IMAGES_WAIT_FOR_HASHES);
	return error_first(error, perfdata_writer_finish(journal->writer));
}

static struct error *finish_file(struct journal *journal)
{
	if (journal->is_finished)
		return NULL;
	journal->is_finished = true;
	TRY(close_file(journal));
	if (!settings_switch_output(journal->settings))
		return NULL;
	return output_file_retire(&journal->file, journal->settings->switch_max_files);
}

struct error *journal_finish(struct journal *journal)
{
	struct error *error = finish_file(journal);

	images_settle(&journal->images, journal->writer, IMAGES_WAIT_FOR_COPIES);
	return error;
}

static void replay(struct journal *journal)
{
	array_for_each(entry, &journal->history.entries)
		write_record(journal, entry->record);
	table_for_each(struct cpu_switches, cpu, &journal->switches.cpus) {
		for (size_t at = 0; at < cpu->records.size;)
			write_record(journal, next_record(&cpu->records, &at));
	}
}

struct error *journal_switch(struct journal *journal, bool prune)
{
	TRY(finish_file(journal));
	TRY(output_file_renew(&journal->file));
	journal->is_finished = false;
	journal->earlier_size += journal_file_size(journal);
	perfdata_writer_destroy(journal->writer);
	images_forget_listed(&journal->images);
	TRY(open_file(journal));
	if (prune)
		history_prune(&journal->history);
	replay(journal);
	TRY(end_preamble(journal));
	return output_file_publish(&journal->file);
}

const char *journal_finished_name(const struct journal *journal)
{
	const struct output_file *file = &journal->file;

	return file->rotated.count ? *array_last(&file->rotated) : file->destination.name;
}

uint64_t journal_file_size(const struct journal *journal)
{
	return perfdata_writer_size(journal->writer);
}

uint64_t journal_file_growth(const struct journal *journal)
{
	return journal_file_size(journal) - journal->preamble_size;
}

uint64_t journal_total_size(const struct journal *journal)
{
	return journal->earlier_size + journal_file_size(journal);
}

void journal_report(const struct journal *journal)
{
	const struct images *images = &journal->images;
	bool has_sink =
		journal->format && journal->format->auxtrace_type == PERFDATA_AUXTRACE_CS_ETM;

	losses_report(&journal->losses, has_sink, journal->plan->notifier);
	if (images->missed)
		notify(journal->plan->notifier,
		       "could not read the file behind %s mapping%s, as %s",
		       format_count(images->missed).text, plural(images->missed),
		       images->first_missed);
}
