#include "util/output/record_fields.h"

#include <sys/mman.h>

#include "util/perfdata/note.h"

static void write_words(struct fields *fields, const char *key, struct cursor words)
{
	fields_open(fields, key, '[');
	while (cursor_left(&words) >= sizeof(uint64_t))
		fields_hex(fields, NULL, cursor_u64(&words));
	fields_close(fields, ']');
}

static void write_branches(struct fields *fields, struct cursor branches)
{
	fields_open(fields, "branches", '[');
	for (struct perfdata_branch branch; perfdata_next_branch(&branches, &branch);) {
		fields_open(fields, NULL, '{');
		fields_hex(fields, "from", branch.from);
		fields_hex(fields, "to", branch.to);
		fields_bool(fields, "mispredicted", branch.mispredicted);
		fields_number(fields, "cycles", branch.cycles);
		fields_close(fields, '}');
	}
	fields_close(fields, ']');
}

static void write_sample_numbers(struct fields *fields, uint64_t type,
				 const struct perfdata_sample *sample)
{
	const struct {
		uint64_t bits;
		void (*write)(struct fields *fields, const char *key, uint64_t value);
		const char *key;
		uint64_t value;
	} numbers[] = {
		{ PERF_SAMPLE_IP, fields_hex, "ip", sample->ip },
		{ PERF_SAMPLE_ADDR, fields_hex, "addr", sample->address },
		{ PERF_SAMPLE_STREAM_ID, fields_number, "stream_id", sample->stream_id },
		{ PERF_SAMPLE_PERIOD, fields_number, "period", sample->period },
		{ PERF_SAMPLE_STACK_USER, fields_number, "stack_size",
		  cursor_left(&sample->user_stack) },
		{ PERF_SAMPLE_WEIGHT_TYPE, fields_number, "weight", sample->weight },
		{ PERF_SAMPLE_DATA_SRC, fields_hex, "data_src", sample->data_source },
		{ PERF_SAMPLE_TRANSACTION, fields_hex, "transaction", sample->transaction },
		{ PERF_SAMPLE_PHYS_ADDR, fields_hex, "phys_addr", sample->physical_address },
		{ PERF_SAMPLE_CGROUP, fields_number, "cgroup", sample->cgroup },
		{ PERF_SAMPLE_DATA_PAGE_SIZE, fields_number, "data_page_size",
		  sample->data_page_size },
		{ PERF_SAMPLE_CODE_PAGE_SIZE, fields_number, "code_page_size",
		  sample->code_page_size },
		{ PERF_SAMPLE_AUX, fields_number, "trace_size", sample->aux.size },
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (type & numbers[i].bits)
			numbers[i].write(fields, numbers[i].key, numbers[i].value);
	}
}

static void write_sample(struct fields *fields, const struct perfdata_record *record)
{
	const struct perfdata_sample *sample = &record->sample;
	uint64_t type = record->event->attr.sample_type;

	fields_string(fields, "event", record->event->name);
	write_sample_numbers(fields, type, sample);
	if (type & PERF_SAMPLE_READ)
		write_words(fields, "read", sample->counts);
	if (type & PERF_SAMPLE_CALLCHAIN)
		write_words(fields, "callchain", sample->callchain);
	if (type & PERF_SAMPLE_RAW)
		fields_bytes(fields, "raw", sample->raw.next, cursor_left(&sample->raw));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		write_branches(fields, sample->branches);
	if (type & PERF_SAMPLE_REGS_USER)
		write_words(fields, "regs_user", sample->user_registers.values);
	if (type & PERF_SAMPLE_REGS_INTR)
		write_words(fields, "regs_intr", sample->interrupt_registers.values);
}

static void write_mmap(struct fields *fields, const struct perfdata_record *record)
{
	const struct perfdata_mmap *map = &record->mmap;
	char protection[] = { map->protection & PROT_READ ? 'r' : '-',
			      map->protection & PROT_WRITE ? 'w' : '-',
			      map->protection & PROT_EXEC ? 'x' : '-', '\0' };

	fields_hex(fields, "start", map->start);
	fields_hex(fields, "length", map->size);
	fields_hex(fields, "file_offset", map->file_offset);
	fields_string(fields, "protection", protection);
	if (map->build_id_size)
		fields_bytes(fields, "build_id", map->build_id, map->build_id_size);
	fields_string(fields, "path", map->path);
}

static void write_comm(struct fields *fields, const struct perfdata_record *record)
{
	fields_bool(fields, "exec", record->misc & PERF_RECORD_MISC_COMM_EXEC);
	fields_string(fields, "comm", record->comm);
}

static void write_task(struct fields *fields, const struct perfdata_record *record)
{
	fields_signed(fields, "parent_pid", record->task.parent_pid);
	fields_signed(fields, "parent_tid", record->task.parent_tid);
}

static void write_switch(struct fields *fields, const struct perfdata_record *record)
{
	fields_bool(fields, "out", record->context_switch.out);
	fields_bool(fields, "preempted", record->context_switch.preempted);
	if (record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
		fields_signed(fields, "other_pid", record->context_switch.other_pid);
		fields_signed(fields, "other_tid", record->context_switch.other_tid);
	}
}

static void write_lost(struct fields *fields, const struct perfdata_record *record)
{
	fields_number(fields, "lost", record->lost.count);
}

static void write_aux(struct fields *fields, const struct perfdata_record *record)
{
	fields_number(fields, "trace_offset", record->aux.offset);
	fields_number(fields, "trace_size", record->aux.size);
	fields_hex(fields, "flags", record->aux.flags);
}

static void write_hardware_id(struct fields *fields, const struct perfdata_record *record)
{
	fields_hex(fields, "hw_id", record->hardware_id);
}

static void write_ksymbol(struct fields *fields, const struct perfdata_record *record)
{
	fields_hex(fields, "start", record->ksymbol.address);
	fields_hex(fields, "length", record->ksymbol.size);
	fields_bool(fields, "unregister",
		    record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
	fields_string(fields, "name", record->ksymbol.name);
}

static void write_bpf_event(struct fields *fields, const struct perfdata_record *record)
{
	fields_bool(fields, "load", record->bpf_event.type == PERF_BPF_EVENT_PROG_LOAD);
	fields_number(fields, "program", record->bpf_event.id);
}

static void write_cgroup(struct fields *fields, const struct perfdata_record *record)
{
	fields_number(fields, "cgroup", record->cgroup.id);
	fields_string(fields, "path", record->cgroup.path);
}

static void write_text_poke(struct fields *fields, const struct perfdata_record *record)
{
	const struct perfdata_text_poke *poke = &record->text_poke;

	fields_hex(fields, "start", poke->address);
	fields_bytes(fields, "old", poke->old_bytes, poke->old_size);
	fields_bytes(fields, "new", poke->new_bytes, poke->new_size);
}

static void write_build_id(struct fields *fields, const struct perfdata_record *record)
{
	fields_bytes(fields, "build_id", record->build_id->bytes, record->build_id->size);
	fields_string(fields, "path", record->build_id->path);
}

static void write_id_index(struct fields *fields, const struct perfdata_record *record)
{
	struct cursor entries = record->id_index;
	struct perfdata_id_index_entry entry;

	fields_open(fields, "ids", '[');
	while (perfdata_next_id_index_entry(&entries, &entry)) {
		fields_open(fields, NULL, '{');
		fields_number(fields, "id", entry.id);
		fields_number(fields, "ring", entry.index);
		fields_signed(fields, "cpu", entry.cpu);
		fields_signed(fields, "tid", entry.tid);
		fields_close(fields, '}');
	}
	fields_close(fields, ']');
}

static void write_auxtrace_info(struct fields *fields, const struct perfdata_record *record)
{
	fields_number(fields, "format", record->auxtrace_info.type);
	write_words(fields, "words", record->auxtrace_info.words);
}

static void write_auxtrace(struct fields *fields, const struct perfdata_record *record)
{
	fields_number(fields, "ring", record->auxtrace.index);
	fields_number(fields, "trace_offset", record->auxtrace.offset);
	fields_number(fields, "trace_size", record->auxtrace.payload.size);
	fields_hex(fields, "reference", record->auxtrace.reference);
	if (record->auxtrace.missing)
		fields_number(fields, "missing", record->auxtrace.missing);
}

static void write_auxtrace_error(struct fields *fields, const struct perfdata_record *record)
{
	fields_number(fields, "code", record->auxtrace_error.code);
	fields_hex(fields, "ip", record->auxtrace_error.ip);
	fields_string(fields, "message", record->auxtrace_error.message);
}

static void write_stat(struct fields *fields, const struct perfdata_record *record)
{
	fields_string(fields, "event", record->event ? record->event->name : NULL);
	fields_number(fields, "value", record->stat.value);
	fields_number(fields, "enabled_ns", record->stat.time_enabled);
	fields_number(fields, "running_ns", record->stat.time_running);
}

static void write_time_conv(struct fields *fields, const struct perfdata_record *record)
{
	fields_number(fields, "shift", record->time_conv.shift);
	fields_number(fields, "mult", record->time_conv.multiplier);
	fields_hex(fields, "zero", record->time_conv.zero);
}

static void write_note(struct fields *fields, const struct perfdata_record *record)
{
	struct note note;

	if (!note_parse(record->body.next, cursor_left(&record->body), &note))
		return;
	switch (note.kind) {
	case NOTE_RECORDING:
		fields_string(fields, "note", "recording");
		fields_bool(fields, "emulated", note.recording.unit != NOTE_UNIT_HARDWARE);
		fields_string(fields, "unit", note_unit_name(note.recording.unit) ?: "unknown");
		fields_string(fields, "version", note.recording.version);
		fields_string(fields, "command", note.recording.command);
		break;
	case NOTE_SNAPSHOT:
		fields_string(fields, "note", "snapshot");
		fields_number(fields, "number", note.snapshot.number);
		fields_string(fields, "reason", note.snapshot.reason);
		break;
	case NOTE_COUNTER:
		fields_string(fields, "note", "counter");
		fields_string(fields, "event", note.counter.event);
		fields_signed(fields, "cpu", note.counter.cpu);
		fields_number(fields, "value", note.counter.value);
		break;
	case NOTE_CODE:
		fields_string(fields, "note", "code");
		fields_hex(fields, "start", note.code.address + note.code.offset);
		fields_hex(fields, "length", note.code.size);
		fields_string(fields, "name", note.code.name);
		break;
	case NOTE_LOSS:
		fields_string(fields, "note", "loss");
		fields_string(fields, "reason", note.loss.reason);
		break;
	case NOTE_FILE:
		fields_string(fields, "note", "file");
		fields_hex(fields, "start", note.file.address);
		fields_hex(fields, "hash", note.file.hash);
		fields_string(fields, "name", note.file.path);
		break;
	case NOTE_PROBE:
		fields_string(fields, "note", "probe");
		fields_hex(fields, "offset", note.probe.offset);
		fields_string(fields, "name", note.probe.path);
		break;
	case NOTE_STATE:
		fields_string(fields, "note", "state");
		fields_number(fields, "snapshot", note.state.snapshot);
		fields_signed(fields, "thread", note.state.tid);
		break;
	case NOTE_RESUME:
		fields_string(fields, "note", "resume");
		break;
	case NOTE_END:
		fields_string(fields, "note", "end");
		fields_number(fields, "signal", note.end.signal);
		fields_optional(fields, "exit_code",
				note.end.fate == NOTE_FATE_ENDED && !note.end.signal,
				note.end.exit_code);
		break;
	case NOTE_CHECKSUM:
		fields_string(fields, "note", "checksum");
		fields_hex(fields, "records_crc", note.checksum.records_crc);
		fields_number(fields, "trace_size", note.checksum.trace_size);
		break;
	default:
		break;
	}
}

static void (*const writers[])(struct fields *fields, const struct perfdata_record *record) = {
	[PERF_RECORD_MMAP] = write_mmap,
	[PERF_RECORD_LOST] = write_lost,
	[PERF_RECORD_COMM] = write_comm,
	[PERF_RECORD_EXIT] = write_task,
	[PERF_RECORD_FORK] = write_task,
	[PERF_RECORD_SAMPLE] = write_sample,
	[PERF_RECORD_MMAP2] = write_mmap,
	[PERF_RECORD_AUX] = write_aux,
	[PERF_RECORD_LOST_SAMPLES] = write_lost,
	[PERF_RECORD_SWITCH] = write_switch,
	[PERF_RECORD_SWITCH_CPU_WIDE] = write_switch,
	[PERF_RECORD_KSYMBOL] = write_ksymbol,
	[PERF_RECORD_BPF_EVENT] = write_bpf_event,
	[PERF_RECORD_CGROUP] = write_cgroup,
	[PERF_RECORD_TEXT_POKE] = write_text_poke,
	[PERF_RECORD_AUX_OUTPUT_HW_ID] = write_hardware_id,
	[NOTE_RECORD_TYPE] = write_note,
	[PERFDATA_RECORD_BUILD_ID] = write_build_id,
	[PERFDATA_RECORD_ID_INDEX] = write_id_index,
	[PERFDATA_RECORD_AUXTRACE_INFO] = write_auxtrace_info,
	[PERFDATA_RECORD_AUXTRACE] = write_auxtrace,
	[PERFDATA_RECORD_AUXTRACE_ERROR] = write_auxtrace_error,
	[PERFDATA_RECORD_STAT] = write_stat,
	[PERFDATA_RECORD_TIME_CONV] = write_time_conv,
};

void record_write_fields(struct fields *fields, const struct perfdata_record *record)
{
	if (record->time)
		fields_number(fields, "time", record->time);
	if (record->cpu != -1)
		fields_signed(fields, "cpu", record->cpu);
	if (record->pid != -1)
		fields_signed(fields, "pid", record->pid);
	if (record->tid != -1)
		fields_signed(fields, "tid", record->tid);
	if (record->type < ARRAY_SIZE(writers) && writers[record->type])
		writers[record->type](fields, record);
}
