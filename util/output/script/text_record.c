/* Side-band records, as perf script shows them. */
#include <inttypes.h>
#include <sys/mman.h>

#include "util/base/escape.h"
#include "util/output/fields.h"
#include "util/output/script/text_parts.h"

#define POKED_BYTES_PER_LINE 16
#define NAMESPACES_PER_LINE 4

static void text_file_identity(struct output *output, const struct perfdata_mmap *map)
{
	if (!map->build_id_size) {
		output_printf(output, " %02x:%02x %" PRIu64 " %" PRIu64, map->major, map->minor,
			      map->inode, map->inode_generation);
		return;
	}
	output_string(output, " <");
	for (size_t i = 0; i < map->build_id_size; i++)
		output_hex_byte(output, map->build_id[i]);
	output_char(output, '>');
}

static void text_mmap(struct output *output, const struct perfdata_record *record)
{
	const struct perfdata_mmap *map = &record->mmap;

	output_printf(output, " %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64, record->pid,
		      record->tid, map->start, map->size, map->file_offset);
	if (record->type == PERF_RECORD_MMAP) {
		output_printf(output, "]: %c ", map->protection & PROT_EXEC ? 'x' : 'r');
	} else {
		text_file_identity(output, map);
		output_printf(output, "]: %c%c%c%c ", map->protection & PROT_READ ? 'r' : '-',
			      map->protection & PROT_WRITE ? 'w' : '-',
			      map->protection & PROT_EXEC ? 'x' : '-',
			      map->flags & MAP_SHARED ? 's' : 'p');
	}
	escape_text(output, map->path);
}

static void text_comm(struct output *output, const struct perfdata_record *record)
{
	output_string(output, record->misc & PERF_RECORD_MISC_COMM_EXEC ? " exec: " : ": ");
	escape_text(output, record->comm);
	output_printf(output, ":%d/%d", record->pid, record->tid);
}

static void text_task(struct output *output, const struct perfdata_record *record)
{
	output_printf(output, "(%d:%d):(%d:%d)", record->pid, record->tid, record->task.parent_pid,
		      record->task.parent_tid);
}

static void text_switch(struct output *output, const struct perfdata_record *record)
{
	const struct perfdata_switch *change = &record->context_switch;
	const char *out = change->preempted ? "OUT preempt" : "OUT";

	output_printf(output, " %-11s", change->out ? out : "IN");
	if (record->type == PERF_RECORD_SWITCH_CPU_WIDE)
		output_printf(output, "  %s pid/tid: %5d/%-5d", change->out ? "next" : "prev",
			      change->other_pid, change->other_tid);
}

static void text_lost(struct output *output, const struct perfdata_record *record)
{
	output_printf(output, " lost %" PRIu64, record->lost.count);
}

static void text_ksymbol(struct output *output, const struct perfdata_record *record)
{
	const struct perfdata_ksymbol *symbol = &record->ksymbol;

	output_printf(output, " addr %" PRIx64 " len %u type %u flags 0x%x name ", symbol->address,
		      symbol->size, symbol->type, symbol->flags);
	escape_text(output, symbol->name);
}

static void text_bpf_event(struct output *output, const struct perfdata_record *record)
{
	output_printf(output, " type %u, flags %u, id %u", record->bpf_event.type,
		      record->bpf_event.flags, record->bpf_event.id);
}

static void text_cgroup(struct output *output, const struct perfdata_record *record)
{
	output_printf(output, " cgroup: %" PRIu64 " ", record->cgroup.id);
	escape_text(output, record->cgroup.path);
}

static void text_poked_bytes(struct output *output, const char *age, const uint8_t *bytes,
			     size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (i % POKED_BYTES_PER_LINE == 0)
			output_printf(output, "\n            %s bytes:", age);
		output_char(output, ' ');
		output_hex_byte(output, bytes[i]);
	}
}

static void text_poke(struct output *output, const struct perfdata_record *record)
{
	const struct perfdata_text_poke *poke = &record->text_poke;

	output_printf(output, " %" PRIx64 "  old len %u new len %u", poke->address, poke->old_size,
		      poke->new_size);
	text_poked_bytes(output, "Old", poke->old_bytes, poke->old_size);
	text_poked_bytes(output, "New", poke->new_bytes, poke->new_size);
}

static void text_namespaces(struct output *output, const struct perfdata_record *record)
{
	static const char *const names[] = { "net", "uts", "ipc", "pid", "user", "mnt", "cgroup" };
	struct cursor body = record->body;

	cursor_u64(&body); /* the thread */

	uint32_t count =
		min_u64(cursor_u64(&body), cursor_left(&body) / sizeof(struct perf_ns_link_info));

	output_printf(output, " %d/%d - nr_namespaces: %u\n\t\t[", record->pid, record->tid, count);
	for (uint32_t i = 0; i < count; i++) {
		uint64_t device = cursor_u64(&body);

		output_printf(output, "%s%u/%s: %" PRIu64 "/%#" PRIx64 "%s",
			      i && i % NAMESPACES_PER_LINE == 0 ? "\n\t\t " : "", i,
			      i < ARRAY_SIZE(names) ? names[i] : "UNKNOWN", device,
			      cursor_u64(&body), i + 1 < count ? ", " : "]");
	}
}

void text_record(struct output *output, const struct perfdata_record *record)
{
	static void (*const details[])(struct output *, const struct perfdata_record *) = {
		[PERF_RECORD_MMAP] = text_mmap,
		[PERF_RECORD_MMAP2] = text_mmap,
		[PERF_RECORD_COMM] = text_comm,
		[PERF_RECORD_FORK] = text_task,
		[PERF_RECORD_EXIT] = text_task,
		[PERF_RECORD_SWITCH] = text_switch,
		[PERF_RECORD_SWITCH_CPU_WIDE] = text_switch,
		[PERF_RECORD_LOST] = text_lost,
		[PERF_RECORD_KSYMBOL] = text_ksymbol,
		[PERF_RECORD_BPF_EVENT] = text_bpf_event,
		[PERF_RECORD_CGROUP] = text_cgroup,
		[PERF_RECORD_TEXT_POKE] = text_poke,
		[PERF_RECORD_NAMESPACES] = text_namespaces,
	};

	output_printf(output, "PERF_RECORD_%s", perfdata_record_name(record->type));
	if (record->type < ARRAY_SIZE(details) && details[record->type])
		details[record->type](output, record);
	output_char(output, '\n');
}
