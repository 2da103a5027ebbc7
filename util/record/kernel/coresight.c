#include "util/record/kernel/coresight.h"

#include <sys/stat.h>
#include <unistd.h>

#include "util/base/cursor.h"
#include "util/etm/info.h"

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

void hardware_ids_init(struct hardware_ids *ids)
{
	hashmap_init(&ids->by_cpu, sizeof(int), sizeof(struct hardware_id));
}

void hardware_ids_deinit(struct hardware_ids *ids)
{
	hashmap_deinit(&ids->by_cpu);
}

void hardware_ids_see(struct hardware_ids *ids, const struct perf_event_header *record)
{
	const struct hardware_id_record *unit = (const void *)record;

	if (record->type != PERF_RECORD_AUX_OUTPUT_HW_ID || record->size != sizeof(*unit))
		return;

	struct hardware_id *known = hashmap_insert(&ids->by_cpu, &unit->sample.cpu);

	known->word = unit->word;
}

uint64_t hardware_ids_find(const struct hardware_ids *ids, int cpu)
{
	const struct hardware_id *known = hashmap_find(&ids->by_cpu, &cpu);

	return known ? known->word : 0;
}

bool aux_record_replace_raw(const struct perf_event_header *record, struct source_sink *sink)
{
	if (record->type != PERF_RECORD_AUX || record->size != sizeof(struct aux_record))
		return false;

	struct aux_record run = *(const struct aux_record *)record;

	if (!(run.flags & ETM_AUX_FORMAT_RAW))
		return false;
	run.sample.cpu = -1;
	sink->record(sink, &run.header);
	return true;
}

/* The inode of /proc/PID/ns/pid outside every container. */
#define INITIAL_PID_NAMESPACE 0xeffffffc

static void see_process(struct namespace_watch *watch, pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/pid", pid);
	struct stat status;

	if (stat(path, &status) || status.st_ino == INITIAL_PID_NAMESPACE)
		return;
	notify(watch->target->plan->notifier,
	       "process %d is in a PID namespace, for which the driver writes no context ids\n"
	       "a shared sink's trace cannot be tied to its threads; trace one, with --per-thread -t TID",
	       pid);
	watch->target = NULL;
}

/* The driver asks about whoever runs when the event starts. For whole CPUs that may be us. */
void namespace_watch_see_target(struct namespace_watch *watch)
{
	for (size_t i = 0; watch->target && i < watch->target->threads.count; i++)
		see_process(watch, watch->target->system_wide ?
					   getpid() :
					   watch->target->threads.items[i].pid);
}

void namespace_watch_see(struct namespace_watch *watch, const struct perf_event_header *record)
{
	if (!watch->target || watch->target->system_wide || !watch->target->inherit ||
	    record->type != PERF_RECORD_FORK)
		return;

	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
	pid_t pid = cursor_u32(&body);
	pid_t parent = cursor_u32(&body);

	if (pid != parent)
		see_process(watch, pid);
}
