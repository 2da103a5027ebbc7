#include "util/record/kernel/aux_records.h"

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
