#include "util/perfdata/parse.h"

#include <sys/mman.h>

#include "util/perfdata/record.h"

#define BPF_TAG_SIZE 8

static void read_thread(struct cursor *body, struct perfdata_record *record)
{
	record->pid = cursor_u32(body);
	record->tid = cursor_u32(body);
}

static uint8_t read_build_id_bytes(struct cursor *body, uint8_t *bytes)
{
	for (size_t i = 0; i < PERFDATA_BUILD_ID_SIZE; i++)
		bytes[i] = cursor_u8(body);
	return PERFDATA_BUILD_ID_SIZE;
}

static void parse_file_identity(struct cursor *body, uint16_t misc, struct perfdata_mmap *map)
{
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t size = cursor_u8(body);

		cursor_bytes(body, 3);
		map->build_id_size = min_u64(size, read_build_id_bytes(body, map->build_id));
		return;
	}
	map->major = cursor_u32(body);
	map->minor = cursor_u32(body);
	map->inode = cursor_u64(body);
	map->inode_generation = cursor_u64(body);
}

static void parse_mmap(struct cursor *body, struct perfdata_record *record)
{
	struct perfdata_mmap *map = &record->mmap;

	read_thread(body, record);
	map->start = cursor_u64(body);
	map->size = cursor_u64(body);
	map->file_offset = cursor_u64(body);
	if (record->type == PERF_RECORD_MMAP2) {
		parse_file_identity(body, record->misc, map);
		map->protection = cursor_u32(body);
		map->flags = cursor_u32(body);
	} else {
		map->protection = PROT_READ;
		if (!(record->misc & PERF_RECORD_MISC_MMAP_DATA))
			map->protection |= PROT_EXEC;
	}
	map->path = cursor_string(body);
}

static void parse_comm(struct cursor *body, struct perfdata_record *record)
{
	read_thread(body, record);
	record->comm = cursor_string(body);
}

static void parse_task(struct cursor *body, struct perfdata_record *record)
{
	record->pid = cursor_u32(body);
	record->task.parent_pid = cursor_u32(body);
	record->tid = cursor_u32(body);
	record->task.parent_tid = cursor_u32(body);
	record->task.time = cursor_u64(body);
}

static void parse_switch(struct cursor *body, struct perfdata_record *record)
{
	struct perfdata_switch *change = &record->context_switch;
	bool wide = record->type == PERF_RECORD_SWITCH_CPU_WIDE;

	change->out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
	change->preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	change->other_pid = wide ? (int32_t)cursor_u32(body) : -1;
	change->other_tid = wide ? (int32_t)cursor_u32(body) : -1;
}

static void parse_lost(struct cursor *body, struct perfdata_record *record)
{
	if (record->type == PERF_RECORD_LOST)
		record->lost.id = cursor_u64(body);
	record->lost.count = cursor_u64(body);
}

static void parse_aux(struct cursor *body, struct perfdata_record *record)
{
	record->aux.offset = cursor_u64(body);
	record->aux.size = cursor_u64(body);
	record->aux.flags = cursor_u64(body);
}

static void parse_hardware_id(struct cursor *body, struct perfdata_record *record)
{
	record->hardware_id = cursor_u64(body);
}

static void parse_ksymbol(struct cursor *body, struct perfdata_record *record)
{
	record->ksymbol.address = cursor_u64(body);
	record->ksymbol.size = cursor_u32(body);
	record->ksymbol.type = cursor_u16(body);
	record->ksymbol.flags = cursor_u16(body);
	record->ksymbol.name = cursor_string(body);
}

static void parse_bpf_event(struct cursor *body, struct perfdata_record *record)
{
	record->bpf_event.type = cursor_u16(body);
	record->bpf_event.flags = cursor_u16(body);
	record->bpf_event.id = cursor_u32(body);
	cursor_bytes(body, BPF_TAG_SIZE);
}

static void parse_cgroup(struct cursor *body, struct perfdata_record *record)
{
	record->cgroup.id = cursor_u64(body);
	record->cgroup.path = cursor_string(body);
}

static void parse_text_poke(struct cursor *body, struct perfdata_record *record)
{
	struct perfdata_text_poke *poke = &record->text_poke;

	poke->address = cursor_u64(body);
	poke->old_size = cursor_u16(body);
	poke->new_size = cursor_u16(body);
	poke->old_bytes = cursor_bytes(body, poke->old_size);
	poke->new_bytes = cursor_bytes(body, poke->new_size);
}

static void parse_user_chain(struct cursor *body, struct perfdata_record *record)
{
	record->user_chain.cookie = cursor_u64(body);
	record->user_chain.addresses = cursor_take_array(body, cursor_u64(body), sizeof(uint64_t));
}

static void parse_id_index(struct cursor *body, struct perfdata_record *record)
{
	record->id_index =
		cursor_take_array(body, cursor_u64(body), sizeof(struct perfdata_id_index_entry));
}

static void parse_auxtrace_info(struct cursor *body, struct perfdata_record *record)
{
	record->auxtrace_info.type = cursor_u32(body);
	cursor_u32(body);
	record->auxtrace_info.words = *body;
}

static void parse_auxtrace(struct cursor *body, struct perfdata_record *record)
{
	cursor_u64(body); /* the size, which the frame has taken */
	record->auxtrace.offset = cursor_u64(body);
	record->auxtrace.reference = cursor_u64(body);
	record->auxtrace.index = cursor_u32(body);
	record->tid = cursor_u32(body);
	record->cpu = cursor_u32(body);
}

static void parse_auxtrace_error(struct cursor *body, struct perfdata_record *record)
{
	struct perfdata_auxtrace_error *error = &record->auxtrace_error;

	error->type = cursor_u32(body);
	error->code = cursor_u32(body);
	record->cpu = cursor_u32(body);
	read_thread(body, record);

	bool has_time = cursor_u32(body);

	error->ip = cursor_u64(body);
	error->time = has_time ? cursor_u64(body) : 0;
	error->message = cursor_string(body);
}

static void parse_stat(struct cursor *body, struct perfdata_record *record)
{
	record->id = cursor_u64(body);
	record->stat.cpu = cursor_u32(body);
	record->stat.thread = cursor_u32(body);
	record->stat.value = cursor_u64(body);
	record->stat.time_enabled = cursor_u64(body);
	record->stat.time_running = cursor_u64(body);
}

static void parse_time_conv(struct cursor *body, struct perfdata_record *record)
{
	struct perfdata_time_conv *conversion = &record->time_conv;

	conversion->shift = cursor_u64(body);
	conversion->multiplier = cursor_u64(body);
	conversion->zero = cursor_u64(body);
	conversion->has_zero = true;
	if (!cursor_left(body))
		return;
	conversion->cycles = cursor_u64(body);
	conversion->mask = cursor_u64(body);
	conversion->has_zero = cursor_u8(body);
	conversion->is_short = cursor_u8(body);
}

void perfdata_parse_build_id(uint16_t misc, struct cursor *body, struct perfdata_build_id *build_id)
{
	build_id->cpumode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	build_id->pid = cursor_u32(body);
	build_id->size = read_build_id_bytes(body, build_id->bytes);

	uint8_t size = cursor_u8(body);

	if (misc & PERFDATA_MISC_BUILD_ID_SIZE)
		build_id->size = min_u64(size, build_id->size);
	cursor_bytes(body, 3);
	build_id->path = (char *)cursor_string(body);
}

static void parse_build_id_record(struct cursor *body, struct perfdata_record *record)
{
	struct parsed_record *parsed = container_of(record, struct parsed_record, record);

	perfdata_parse_build_id(record->misc, body, &parsed->build_id);
	record->build_id = &parsed->build_id;
}

struct record_kind {
	const char *name;
	void (*parse)(struct cursor *body, struct perfdata_record *record);
};

static const struct record_kind kinds[] = {
	[PERF_RECORD_MMAP] = { "MMAP", parse_mmap },
	[PERF_RECORD_LOST] = { "LOST", parse_lost },
	[PERF_RECORD_COMM] = { "COMM", parse_comm },
	[PERF_RECORD_EXIT] = { "EXIT", parse_task },
	[PERF_RECORD_THROTTLE] = { "THROTTLE", NULL },
	[PERF_RECORD_UNTHROTTLE] = { "UNTHROTTLE", NULL },
	[PERF_RECORD_FORK] = { "FORK", parse_task },
	[PERF_RECORD_READ] = { "READ", read_thread },
	[PERF_RECORD_SAMPLE] = { "SAMPLE", perfdata_parse_sample },
	[PERF_RECORD_MMAP2] = { "MMAP2", parse_mmap },
	[PERF_RECORD_AUX] = { "AUX", parse_aux },
	[PERF_RECORD_ITRACE_START] = { "ITRACE_START", read_thread },
	[PERF_RECORD_LOST_SAMPLES] = { "LOST_SAMPLES", parse_lost },
	[PERF_RECORD_SWITCH] = { "SWITCH", parse_switch },
	[PERF_RECORD_SWITCH_CPU_WIDE] = { "SWITCH_CPU_WIDE", parse_switch },
	[PERF_RECORD_NAMESPACES] = { "NAMESPACES", read_thread },
	[PERF_RECORD_KSYMBOL] = { "KSYMBOL", parse_ksymbol },
	[PERF_RECORD_BPF_EVENT] = { "BPF_EVENT", parse_bpf_event },
	[PERF_RECORD_CGROUP] = { "CGROUP", parse_cgroup },
	[PERF_RECORD_TEXT_POKE] = { "TEXT_POKE", parse_text_poke },
	[PERF_RECORD_AUX_OUTPUT_HW_ID] = { "AUX_OUTPUT_HW_ID", parse_hardware_id },
	[PERFDATA_RECORD_CALLCHAIN_DEFERRED] = { "CALLCHAIN_DEFERRED", parse_user_chain },
	[PERFDATA_RECORD_ATTR] = { "ATTR", NULL },
	[PERFDATA_RECORD_EVENT_TYPE] = { "EVENT_TYPE", NULL },
	[PERFDATA_RECORD_TRACING_DATA] = { "TRACING_DATA", NULL },
	[PERFDATA_RECORD_BUILD_ID] = { "BUILD_ID", parse_build_id_record },
	[PERFDATA_RECORD_FINISHED_ROUND] = { "FINISHED_ROUND", NULL },
	[PERFDATA_RECORD_ID_INDEX] = { "ID_INDEX", parse_id_index },
	[PERFDATA_RECORD_AUXTRACE_INFO] = { "AUXTRACE_INFO", parse_auxtrace_info },
	[PERFDATA_RECORD_AUXTRACE] = { "AUXTRACE", parse_auxtrace },
	[PERFDATA_RECORD_AUXTRACE_ERROR] = { "AUXTRACE_ERROR", parse_auxtrace_error },
	[PERFDATA_RECORD_THREAD_MAP] = { "THREAD_MAP", NULL },
	[PERFDATA_RECORD_CPU_MAP] = { "CPU_MAP", NULL },
	[PERFDATA_RECORD_STAT_CONFIG] = { "STAT_CONFIG", NULL },
	[PERFDATA_RECORD_STAT] = { "STAT", parse_stat },
	[PERFDATA_RECORD_STAT_ROUND] = { "STAT_ROUND", NULL },
	[PERFDATA_RECORD_EVENT_UPDATE] = { "EVENT_UPDATE", NULL },
	[PERFDATA_RECORD_TIME_CONV] = { "TIME_CONV", parse_time_conv },
	[PERFDATA_RECORD_FEATURE] = { "FEATURE", NULL },
	[PERFDATA_RECORD_COMPRESSED] = { "COMPRESSED", NULL },
	[PERFDATA_RECORD_FINISHED_INIT] = { "FINISHED_INIT", NULL },
	[PERFDATA_RECORD_COMPRESSED2] = { "COMPRESSED2", NULL },
	[PERFDATA_RECORD_BPF_METADATA] = { "BPF_METADATA", NULL },
};

const char *perfdata_record_name(uint32_t type)
{
	return type < ARRAY_SIZE(kinds) ? kinds[type].name : NULL;
}

/* Adds what only the frame knows: where trace lies in the file. */
static void locate_payload(const struct record_frame *frame, struct perfdata_record *record)
{
	if (record->type == PERFDATA_RECORD_AUXTRACE) {
		record->auxtrace.payload = frame->payload;
		record->auxtrace.missing = frame->missing;
	} else if (record->type == PERF_RECORD_SAMPLE && record->sample.aux.size &&
		   frame->fd >= 0) {
		struct perfdata_payload *aux = &record->sample.aux;

		aux->fd = frame->fd;
		aux->offset =
			frame->position + sizeof(frame->header) + (aux->bytes - frame->body.next);
		aux->bytes = NULL;
	}
}

static void start_record(const struct record_frame *frame, struct perfdata_record *record)
{
	memset(record, 0, sizeof(*record));
	record->type = frame->header.type;
	record->misc = frame->header.misc;
	record->size = frame->header.size;
	record->position = frame->position;
	record->body = frame->body;
	record->cpu = record->pid = record->tid = record->running_pid = record->running_tid = -1;
}

struct error *perfdata_parse_record(const struct perfdata_metadata *metadata, const char *name,
				    const struct record_frame *frame, struct parsed_record *parsed)
{
	struct perfdata_record *record = &parsed->record;
	struct cursor body = frame->body;

	start_record(frame, record);
	if (!perfdata_record_name(record->type))
		return NULL;
	if (record->type == PERF_RECORD_SAMPLE) {
		record->event = perfdata_event_of_sample(metadata, body);
		if (!record->event)
			return error_at(name, frame->position,
					"a sample belongs to none of the recording's events");
	}

	const struct record_kind *kind = &kinds[record->type];

	if (kind->parse)
		kind->parse(&body, record);
	if (body.overrun)
		return error_at(name, frame->position, "a %s record of %u bytes is too short",
				kind->name, record->size);
	if (record->type == PERFDATA_RECORD_STAT)
		record->event = perfdata_event_by_id(metadata, record->id);
	else if (record->type < PERFDATA_RECORD_FIRST_USER && record->type != PERF_RECORD_SAMPLE)
		perfdata_parse_sample_id(metadata, body, record);
	/*
	 * Trace in a sample comes from the ring of one CPU, whether the sample says which
	 * or not.
	 */
	if (record->type == PERF_RECORD_SAMPLE && record->sample.aux.size && record->cpu == -1)
		record->cpu = perfdata_cpu_of_id(metadata, record->id);
	locate_payload(frame, record);
	return NULL;
}

bool perfdata_next_id_index_entry(struct cursor *id_index, struct perfdata_id_index_entry *entry)
{
	entry->id = cursor_u64(id_index);
	entry->index = cursor_u64(id_index);
	entry->cpu = cursor_u64(id_index);
	entry->tid = cursor_u64(id_index);
	return !id_index->overrun;
}
