#include "util/record/record_output.h"

#include <sys/utsname.h>
#include <sys/wait.h>

#include "util/base/escape.h"
#include "util/base/file.h"
#include "util/perfdata/writer.h"
#include "util/record/kernel/kcore.h"
#include "util/record/plan.h"
#include "util/record/settings.h"

#define MAX_CPUINFO_SIZE (16 * MIB)
#define MAX_COMMAND_SIZE (16 * MIB)
#define MAX_NAMED_SURVIVORS 10

struct host {
	struct utsname system;
	char *cpu_name;
	char *cpu_id;
};

/* The value of the first "KEY : VALUE" line, or NULL. */
static char *cpuinfo_value(const char *cpuinfo, const char *key)
{
	for (const char *at = cpuinfo; (at = strstr(at, key)); at++) {
		const char *colon = at + strlen(key) + strspn(at + strlen(key), " \t");

		if ((at == cpuinfo || at[-1] == '\n') && !strncmp(colon, ": ", 2))
			return xstrndup(colon + 2, strcspn(colon + 2, "\n"));
	}
	return NULL;
}

/* "GenuineIntel,6,85,4", from which decoders know the errata of Intel PT. */
static char *x86_cpu_id(const char *cpuinfo)
{
	AUTO_FREE char *vendor = cpuinfo_value(cpuinfo, "vendor_id");
	AUTO_FREE char *family = cpuinfo_value(cpuinfo, "cpu family");
	AUTO_FREE char *model = cpuinfo_value(cpuinfo, "model");
	AUTO_FREE char *stepping = cpuinfo_value(cpuinfo, "stepping");

	if (!vendor || !family || !model || !stepping)
		return NULL;
	return xasprintf("%s,%s,%s,%s", vendor, family, model, stepping);
}

/* An emulated program does not run on this host's CPU. */
static void host_init(struct host *host, bool emulated)
{
	CLEANUP(buffer_deinit) struct buffer cpuinfo = { 0 };

	*host = (struct host){ 0 };
	uname(&host->system);
	if (emulated)
		return;
	error_destroy(file_read_all("/proc/cpuinfo", MAX_CPUINFO_SIZE, &cpuinfo));
	host->cpu_name = cpuinfo_value(buffer_string(&cpuinfo), "model name");
	host->cpu_id = x86_cpu_id(buffer_string(&cpuinfo));
}

static void host_deinit(struct host *host)
{
	free(host->cpu_name);
	free(host->cpu_id);
}

static uint32_t group_size(const struct record_plan *plan, size_t leader)
{
	size_t end = leader + 1;

	while (end < plan->events.count &&
	       plan->events.items[end]->leader == plan->events.items[leader])
		end++;
	return end > leader + 1 ? end - leader : 0;
}

static struct perfdata_event_description describe_event(const struct record_plan *plan,
							size_t index)
{
	const struct record_event *event = plan->events.items[index];
	struct perfdata_event_description description = {
		.attr = &event->attr,
		.name = event->name,
		.pmu = event->pmu,
		.group_size = group_size(plan, index),
	};

	array_for_each(id, &event->ids)
		array_push(&description.ids,
			   (struct perfdata_id_index_entry){ id->id, id->ring, id->cpu, id->tid });
	return description;
}

static void append_argument(struct buffer *command, const char *word)
{
	buffer_printf(command, "%s", command->size ? " " : "");
	append_shell_word(command, word);
}

/* A server that rewrites its title pads it with NULs, which are no arguments. */
static void append_command_of_task(struct buffer *command, pid_t tid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/cmdline", tid);
	CLEANUP(buffer_deinit) struct buffer words = { 0 };

	error_destroy(file_read_all(path, MAX_COMMAND_SIZE, &words));
	while (words.size && !words.bytes[words.size - 1])
		words.size--;

	const char *text = buffer_string(&words);

	for (size_t at = 0; at < words.size; at += strlen(text + at) + 1)
		append_argument(command, text + at);
}

/* With -p or -t, it is the command line of the task with the lowest id. */
static void describe_command(struct buffer *command, const struct record_plan *plan)
{
	const struct record_target *target = &plan->options.target;
	const struct id_list *tasks = target->pids.ids.count ? &target->pids : &target->tids;

	if (tasks->ids.count) {
		append_command_of_task(command, tasks->ids.items[0]);
		return;
	}
	for (size_t i = 0; plan->workload && plan->workload->argv[i]; i++)
		append_argument(command, plan->workload->argv[i]);
}

static void write_recording_note(struct perfdata_writer *writer, const struct record_plan *plan,
				 const char *command)
{
	static const enum note_mode modes[] = {
		[RECORD_SAMPLES] = NOTE_MODE_SAMPLES,
		[RECORD_FULL] = NOTE_MODE_FULL,
		[RECORD_SNAPSHOT] = NOTE_MODE_SNAPSHOT,
		[RECORD_AUX_SAMPLES] = NOTE_MODE_AUX_SAMPLES,
		[RECORD_PERIODIC] = NOTE_MODE_PERIODIC,
	};
	struct note_recording recording = {
		.unit = plan->unit,
		.mode = modes[plan->mode],
		.snapshot_size = record_plan_snapshot_size(plan),
		.period_ns = record_plan_snapshot_period(plan),
		.marks_turns = record_plan_uses_software_unit(plan),
		.starts_midway = !record_target_is_workload(&plan->options.target),
		.version = ITRACE_VERSION,
		.command = command,
	};

	perfdata_write_note(writer, &(struct note){ NOTE_RECORDING, .recording = recording });
}

/* A writer that has written the header for @plan, whose events are open. */
static struct perfdata_writer *create_writer(const struct perfdata_destination *destination,
					     const struct record_plan *plan,
					     const struct recorder_settings *settings)
{
	CLEANUP(host_deinit) struct host host;

	host_init(&host, plan->unit == NOTE_UNIT_QEMU);

	struct perfdata_description description = {
		.hostname = host.system.nodename,
		.os_release = host.system.release,
		.version = "itrace " ITRACE_VERSION,
		.machine = plan->machine ? plan->machine : host.system.machine,
		.cpu_name = host.cpu_name,
		.cpu_id = host.cpu_id,
		.cpus_available = sysconf(_SC_NPROCESSORS_CONF),
		.cpus_online = sysconf(_SC_NPROCESSORS_ONLN),
		.command_line = settings->command_line,
		.tracing_data = &plan->tracing_data,
		.compression_level = settings->compression_level,
	};

	for (size_t i = 0; i < plan->events.count; i++)
		array_push(&description.events, describe_event(plan, i));

	struct perfdata_writer *writer = perfdata_writer_create(destination, &description);

	array_for_each(event, &description.events)
		array_deinit(&event->ids);
	array_deinit(&description.events);
	return writer;
}

static struct record_output *record_output_of(struct ring_consumer *consumer)
{
	return container_of(consumer, struct record_output, consumer);
}

static const struct perf_event_header *next_record(const struct buffer *records, size_t *at)
{
	const struct perf_event_header *record = (const void *)(records->bytes + *at);

	*at += record->size;
	return record;
}

static void write_record(struct record_output *output, const struct perf_event_header *record)
{
	images_list(&output->images, record, output->writer);
	perfdata_write_record(output->writer, record);
}

static void take_record(struct ring_consumer *consumer, const struct perf_event_header *record)
{
	struct record_output *output = record_output_of(consumer);

	record = images_identify(&output->images, record);
	losses_count_record(&output->losses, record, consumer->is_refusal);
	if (record_target_is_workload(&output->plan->options.target))
		descendants_take(&output->descendants, record);
	output->samples += record->type == PERF_RECORD_SAMPLE;
	if (settings_switch_output(output->settings)) {
		history_add(&output->history, record);
		if (output->format && consumer->cpu >= 0)
			switches_add(&output->switches, consumer->cpu, record);
	}
	write_record(output, record);
}

static void take_note(struct ring_consumer *consumer, const struct note *note)
{
	CLEANUP(buffer_deinit) struct buffer records = { 0 };

	if (note->kind == NOTE_LOSS)
		losses_count_note(&record_output_of(consumer)->losses, &note->loss);
	note_build(&records, note);
	for (size_t at = 0; at < records.size;)
		take_record(consumer, next_record(&records, &at));
}

static void take_trace(struct ring_consumer *consumer, const struct perfdata_auxtrace_record *place,
		       const struct iovec pieces[2])
{
	struct record_output *output = record_output_of(consumer);

	output->trace_size += pieces[0].iov_len + pieces[1].iov_len;
	switches_trim(&output->switches, place->cpu);
	perfdata_write_trace(output->writer, *place, pieces);
}

void record_output_init(struct record_output *output, const struct record_plan *plan,
			const struct recorder_settings *settings)
{
	*output = (struct record_output){
		.consumer = { .record = take_record, .note = take_note, .trace = take_trace },
		.plan = plan,
		.settings = settings,
		.file.destination.fd = -1,
	};
	switches_init(&output->switches);
	images_init(&output->images, plan);
	descendants_init(&output->descendants);
}

void record_output_deinit(struct record_output *output)
{
	perfdata_writer_destroy(output->writer);
	buffer_deinit(&output->command);
	output_file_deinit(&output->file);
	images_deinit(&output->images);
	history_deinit(&output->history);
	switches_deinit(&output->switches);
	losses_deinit(&output->losses);
	descendants_deinit(&output->descendants);
}

struct error *record_output_open(struct record_output *output, int cancel_fd)
{
	const struct recorder_settings *settings = output->settings;

	if (output->plan->options.kcore)
		TRY(kcore_check(output->plan->root));
	TRY(output_file_init(&output->file, settings->output, output->plan->options.kcore,
			     cancel_fd));
	if (output->file.destination.is_stream && settings_switch_output(settings))
		return error_usage("--switch-output needs a file, not a pipe");
	return NULL;
}

static struct error *write_trace_info(struct record_output *output)
{
	struct itrace_record *format = output->format;

	if (!format)
		return NULL;

	size_t size = format->info_priv_size ? format->info_priv_size(format) : 0;
	AUTO_FREE uint64_t *words = xcalloc(size / sizeof(uint64_t) + 1, sizeof(uint64_t));

	if (format->info_fill)
		TRY(format->info_fill(format, words));
	perfdata_write_trace_info(output->writer, format->auxtrace_type, words, size);
	return NULL;
}

static struct error *open_file(struct record_output *output)
{
	struct event_source *source = output->source;

	output->writer = create_writer(&output->file.destination, output->plan, output->settings);
	write_recording_note(output->writer, output->plan, buffer_string(&output->command));
	if (source->ops->describe)
		TRY(source->ops->describe(source));
	return write_trace_info(output);
}

static struct error *end_preamble(struct record_output *output)
{
	perfdata_write_marker(output->writer, PERFDATA_RECORD_FINISHED_INIT);
	TRY(perfdata_writer_flush(output->writer));
	output->preamble_size = record_output_file_size(output);
	return NULL;
}

static struct error *save_kernel_code(struct record_output *output)
{
	AUTO_FREE char *directory = output_file_kcore_directory(&output->file);

	return kcore_save(output->plan->root, directory);
}

struct error *record_output_begin(struct record_output *output, struct event_source *source,
				  struct itrace_record *format)
{
	output->source = source;
	output->format = format;
	describe_command(&output->command, output->plan);
	TRY(open_file(output));
	if (source->ops->synthesize)
		TRY(source->ops->synthesize(source));
	if (output->plan->options.kcore)
		TRY(save_kernel_code(output));
	return end_preamble(output);
}

struct error *record_output_flush(struct record_output *output, bool durable)
{
	images_settle(&output->images, output->writer,
		      durable ? IMAGES_WAIT_FOR_COPIES : IMAGES_NO_WAIT);
	return durable ? perfdata_writer_sync(output->writer) :
			 perfdata_writer_flush(output->writer);
}

void record_output_name_survivors(struct record_output *output)
{
	const struct record_plan *plan = output->plan;
	uint64_t count = 0;

	hashmap_for_each(const struct descendant, process, &output->descendants.processes) {
		if (process->threads <= 0 || process->pid == plan->workload->pid)
			continue;

		AUTO_FREE char *reason = xasprintf(
			"process %d (%s) outlived the command, and ran on unrecorded; keep it in the foreground",
			process->pid, process->name);
		struct note_loss loss = { event_source_now(output->source), -1, process->pid, 0,
					  reason };

		if (plan->mode == RECORD_FULL)
			perfdata_write_note(output->writer,
					    &(struct note){ NOTE_LOSS, .loss = loss });
		if (++count <= MAX_NAMED_SURVIVORS)
			notify(plan->notifier, "%s", reason);
	}
	if (count > MAX_NAMED_SURVIVORS)
		notify(plan->notifier, "so did %s more",
		       format_count(count - MAX_NAMED_SURVIVORS).text);
}

static struct note_end describe_end(struct record_output *output)
{
	const struct workload *workload = record_plan_traced_workload(output->plan);
	struct note_end end = { .time = event_source_now(output->source) };

	if (!workload)
		return end;
	end.fate = workload->exited ? NOTE_FATE_ENDED : NOTE_FATE_RUNNING;
	end.signal = workload_fatal_signal(workload);
	if (workload->exited && !end.signal)
		end.exit_code = WEXITSTATUS(workload->wait_status);
	return end;
}

static struct error *close_file(struct record_output *output)
{
	struct note end = { NOTE_END, .end = describe_end(output) };
	struct error *error = write_trace_info(output);

	perfdata_write_note(output->writer, &end);
	images_settle(&output->images, output->writer, IMAGES_WAIT_FOR_HASHES);
	return error_first(error, perfdata_writer_finish(output->writer));
}

static struct error *finish_file(struct record_output *output)
{
	if (output->is_finished)
		return NULL;
	output->is_finished = true;
	TRY(close_file(output));
	if (!settings_switch_output(output->settings))
		return NULL;
	return output_file_retire(&output->file, output->settings->switch_max_files);
}

struct error *record_output_finish(struct record_output *output)
{
	struct error *error = finish_file(output);

	images_settle(&output->images, output->writer, IMAGES_WAIT_FOR_COPIES);
	return error;
}

static void replay(struct record_output *output)
{
	array_for_each(entry, &output->history.entries)
		write_record(output, entry->record);
	hashmap_for_each(struct cpu_switches, cpu, &output->switches.cpus) {
		for (size_t at = 0; at < cpu->records.size;)
			write_record(output, next_record(&cpu->records, &at));
	}
}

struct error *record_output_switch(struct record_output *output, bool prune)
{
	TRY(finish_file(output));
	TRY(output_file_renew(&output->file));
	output->is_finished = false;
	output->earlier_size += record_output_file_size(output);
	perfdata_writer_destroy(output->writer);
	images_forget_listed(&output->images);
	TRY(open_file(output));
	if (prune)
		history_prune(&output->history);
	replay(output);
	TRY(end_preamble(output));
	return output_file_publish(&output->file);
}

const char *record_output_finished_name(const struct record_output *output)
{
	const struct output_file *file = &output->file;

	return file->rotated.count ? *array_last(&file->rotated) : file->destination.name;
}

uint64_t record_output_file_size(const struct record_output *output)
{
	return perfdata_writer_size(output->writer);
}

uint64_t record_output_file_growth(const struct record_output *output)
{
	return record_output_file_size(output) - output->preamble_size;
}

uint64_t record_output_total_size(const struct record_output *output)
{
	return output->earlier_size + record_output_file_size(output);
}

void record_output_report(const struct record_output *output)
{
	const struct images *images = &output->images;
	bool has_sink = output->format && output->format->auxtrace_type == PERFDATA_AUXTRACE_CS_ETM;

	losses_report(&output->losses, has_sink, output->plan->notifier);
	if (images->missed)
		notify(output->plan->notifier, "could not read the file behind %s mapping%s, as %s",
		       format_count(images->missed).text, plural(images->missed),
		       images->first_missed);
}
