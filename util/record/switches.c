#include "util/record/switches.h"

/* Some thousand switches, and some dozen. */
#define MAX_SIZE (256 * KIB)
#define TRIMMED_SIZE (2 * KIB)

void switches_init(struct switches *switches)
{
	hashmap_init(&switches->cpus, sizeof(int64_t), sizeof(struct cpu_switches));
}

void switches_deinit(struct switches *switches)
{
	hashmap_for_each(struct cpu_switches, entry, &switches->cpus)
		buffer_deinit(&entry->records);
	hashmap_deinit(&switches->cpus);
}

static void keep_newest(struct buffer *records, size_t size)
{
	size_t dropped = 0;

	while (records->size - dropped > size)
		dropped += ((const struct perf_event_header *)(records->bytes + dropped))->size;
	if (dropped)
		buffer_consume(records, dropped);
}

void switches_add(struct switches *switches, int cpu, const struct perf_event_header *record)
{
	if (record->type != PERF_RECORD_SWITCH && record->type != PERF_RECORD_SWITCH_CPU_WIDE &&
	    record->type != PERF_RECORD_ITRACE_START)
		return;

	struct cpu_switches *entry = hashmap_insert(&switches->cpus, &(int64_t){ cpu });

	buffer_append(&entry->records, record, record->size);
	if (entry->records.size > MAX_SIZE)
		keep_newest(&entry->records, MAX_SIZE / 2);
}

void switches_trim(struct switches *switches, int cpu)
{
	struct cpu_switches *entry = hashmap_find(&switches->cpus, &(int64_t){ cpu });

	if (entry)
		keep_newest(&entry->records, TRIMMED_SIZE);
}
