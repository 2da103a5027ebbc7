#include "util/record/description.h"

#include <sys/utsname.h>

#include "util/base/file.h"
#include "util/base/shell.h"

#define MAX_CPUINFO_SIZE (16 * MIB)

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

static void write_recording_note(struct perfdata_writer *writer, const struct record_plan *plan)
{
	static const enum note_mode modes[] = {
		[RECORD_SAMPLES] = NOTE_MODE_SAMPLES,
		[RECORD_FULL] = NOTE_MODE_FULL,
		[RECORD_SNAPSHOT] = NOTE_MODE_SNAPSHOT,
		[RECORD_AUX_SAMPLES] = NOTE_MODE_AUX_SAMPLES,
		[RECORD_PERIODIC] = NOTE_MODE_PERIODIC,
	};
	CLEANUP(buffer_deinit) struct buffer command = { 0 };

	for (size_t i = 0; plan->workload && plan->workload->argv[i]; i++) {
		buffer_printf(&command, "%s", i ? " " : "");
		append_shell_word(&command, plan->workload->argv[i]);
	}

	struct note_recording recording = {
		.unit = plan->unit,
		.mode = modes[plan->mode],
		.snapshot_size = record_plan_snapshot_size(plan),
		.period_ns = record_plan_snapshot_period(plan),
		.marks_turns = record_plan_uses_software_unit(plan),
		.version = ITRACE_VERSION,
		.command = buffer_string(&command),
	};

	perfdata_write_note(writer, &(struct note){ NOTE_RECORDING, .recording = recording });
}

struct perfdata_writer *description_start_file(const struct perfdata_destination *destination,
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
	write_recording_note(writer, plan);
	return writer;
}
