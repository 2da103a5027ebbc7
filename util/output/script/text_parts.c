#include "util/output/script/text_parts.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "util/base/escape.h"
#include "util/output/fields.h"
#include "util/output/location.h"
#include "util/output/script/line.h"
#include "util/output/script/line_cache.h"

#define SECONDS_WIDTH 5
#define PAYLOAD_WIDTH 34

void text_symbol(struct output *output, struct mapped_address place, bool with_offset)
{
	struct location location = place_locate(place);

	escape_text(output, location.symbol ?: UNKNOWN_NAME);
	if (location.symbol && with_offset) {
		output_string(output, "+0x");
		output_hex(output, location.offset, 0);
	}
}

static void text_source(struct output *output, struct mapped_address place)
{
	struct source_line source = place_source(place);

	if (!place.region)
		return;
	output_string(output, "\n  ");
	if (source.file) {
		escape_text(output, basename(source.file));
		output_printf(output, ":%u", source.line);
	} else {
		escape_text(output, basename(place.region->image->path));
		output_printf(output, "[%" PRIx64 "]", place_locate(place).address);
	}
}

void text_place(struct output *output, struct mapped_address place, uint32_t style)
{
	bool is_user = place.region && (int64_t)place.address >= 0;

	if (style == FIELD_SRCLINE) {
		text_source(output, place);
		return;
	}
	output_hex(output,
		   style & STYLE_IN_CALLCHAIN && is_user ?
			   region_offset(place.region, place.address) :
			   place.address,
		   ADDRESS_WIDTH);
	if (style & FIELD_SYM) {
		output_char(output, ' ');
		text_symbol(output, place, style & FIELD_SYMOFF);
	}
	if (style & FIELD_DSO) {
		output_string(output, " (");
		escape_text(output, place_dso(place));
		output_char(output, ')');
	}
}

size_t text_time(struct output *output, uint64_t time, bool nanoseconds)
{
	size_t count = nanoseconds ? NANOSECOND_DIGITS : MICROSECOND_DIGITS;
	char digits[NANOSECOND_DIGITS];

	write_fraction(digits, count, time);
	output_decimal(output, time / NS_PER_SECOND, SECONDS_WIDTH);
	output_char(output, '.');
	output_bytes(output, digits, count);
	return count;
}

/* A payload of nothing but printable characters is also shown as text. */
static void payload_as_text(uint64_t payload, char *text)
{
	char *next = text;

	for (; payload && isprint(payload & 0xff); payload >>= 8)
		*next++ = payload & 0xff;
	*(payload ? text : next) = '\0';
}

static int describe_payload(char *text, size_t size, const struct line *line,
			    const struct trace_facts *facts)
{
	struct payload_values values = payload_values(line, facts);
	const struct payload_value *item = values.items;
	char characters[sizeof(line->payload) + 1];

	switch (line->kind) {
	case LINE_PTWRITE:
		payload_as_text(line->payload, characters);
		return snprintf(text, size, " IP: %d payload: %#" PRIx64 " %s ",
				line->has_own_address, line->payload, characters);
	case LINE_PSB:
		return snprintf(text, size, " psb offs: %#" PRIx64, line->payload);
	case LINE_CBR:
		return snprintf(text, size,
				facts->nominal_ratio ? " cbr: %2u freq: %4u MHz (%3u%%) " :
						       " cbr: %2u freq: %4u MHz ",
				item[0].value, item[1].value, item[2].value);
	case LINE_MWAIT:
		return snprintf(text, size, " hints: %#x extensions: %#x ", item[0].value,
				item[1].value);
	case LINE_PWRE:
		return snprintf(text, size, " hw: %u cstate: %u sub-cstate: %u ", item[0].value,
				item[1].value, item[2].value);
	case LINE_EXSTOP:
		return snprintf(text, size, " IP: %d ", line->has_own_address);
	case LINE_PWRX:
		return snprintf(text, size, " deepest cstate: %u last cstate: %u wake reason: %#x ",
				item[0].value, item[1].value, item[2].value);
	default:
		return 0;
	}
}

void text_payload(struct output *output, const struct line *line, const struct trace_facts *facts)
{
	char text[96];
	int length = describe_payload(text, sizeof(text), line, facts);

	output_bytes(output, text, length);
	if (length && length < PAYLOAD_WIDTH)
		output_repeat(output, ' ', PAYLOAD_WIDTH - length);
}

static void text_branch_end(struct output *output, struct mapped_address place, uint32_t fields)
{
	output_string(output, "0x");
	output_hex(output, place.address, 0);
	if (fields & FIELD_DSO) {
		output_char(output, '(');
		escape_text(output, place_dso(place));
		output_char(output, ')');
	}
	output_char(output, '/');
}

static void text_branch_facts(struct output *output, const struct perfdata_branch *facts)
{
	static const char *const types[] = { "",       "COND",	    "UNCOND",	"IND",
					     "CALL",   "IND_CALL",  "RET",	"SYSCALL",
					     "SYSRET", "COND_CALL", "COND_RET", "ERET",
					     "IRQ",    "SERROR",    "NO_TX",	"" };
	char letters[] = "-/-/-/";

	if (facts->predicted || facts->mispredicted)
		letters[0] = facts->predicted ? 'P' : 'M';
	if (facts->in_transaction)
		letters[2] = 'X';
	if (facts->aborted)
		letters[4] = 'A';
	output_string(output, letters);
	output_decimal(output, facts->cycles, 0);
	output_char(output, '/');
	output_string(output, types[facts->type]);
}

void text_branch_stack(struct output *output, const struct line_stacks *stacks, uint32_t fields)
{
	array_for_each(branch, &stacks->branches) {
		output_char(output, ' ');
		text_branch_end(output, branch->from, fields);
		text_branch_end(output, branch->to, fields);
		text_branch_facts(output, &branch->facts);
		output_char(output, ' ');
	}
}

void text_instruction(struct output *output, const struct line *line, uint32_t fields)
{
	const uint8_t *bytes;
	size_t size = line_instruction(line, &bytes);

	if (fields & FIELD_INSNLEN) {
		output_string(output, " ilen: ");
		output_decimal(output, size, 0);
	}
	if (!(fields & FIELD_INSN) || !size)
		return;
	output_string(output, " insn:");
	for (size_t i = 0; i < size; i++) {
		output_char(output, ' ');
		output_hex_byte(output, bytes[i]);
	}
}

void text_gap(struct output *output, const struct line *line)
{
	struct gap_text text = line_gap_text(line->cause);

	output_string(output, " instruction trace error type 1 time ");
	if (line->time)
		output_printf(output, "%" PRIu64 ".%09" PRIu64, line->time / NS_PER_SECOND,
			      line->time % NS_PER_SECOND);
	else
		output_char(output, '0');
	output_printf(output, " cpu %d pid %d tid %d ip %#" PRIx64 " code %u: %s\n", line->cpu,
		      line->thread ? line->thread->pid : -1, line->thread ? line->thread->tid : -1,
		      line->from.address, text.code, text.message);
}

#define HEADER_RULE "# ========\n"

static void text_header_line(struct output *output, const char *label, const char *value)
{
	if (!value)
		return;
	output_printf(output, "# %s : ", label);
	escape_text(output, value);
	output_char(output, '\n');
}

static void text_metadata(struct output *output, const struct perfdata_metadata *metadata)
{
	CLEANUP(buffer_deinit) struct buffer command = { 0 };

	text_header_line(output, "hostname", metadata->hostname);
	text_header_line(output, "os release", metadata->os_release);
	text_header_line(output, "perf version", metadata->version);
	text_header_line(output, "arch", metadata->arch);
	if (metadata->cpus_online)
		output_printf(output, "# nrcpus online : %u\n", metadata->cpus_online);
	text_header_line(output, "cpudesc", metadata->cpu_description);
	text_header_line(output, "cpuid", metadata->cpuid);
	array_for_each(word, &metadata->command_line)
		buffer_printf(&command, "%s ", *word);
	text_header_line(output, "cmdline", command.size ? buffer_string(&command) : NULL);
	array_for_each(event, &metadata->events) {
		const struct perf_event_attr *attr = &(*event)->attr;

		output_string(output, "# event : name = ");
		escape_text(output, (*event)->name);
		output_printf(output,
			      ", type = %u, config = %#" PRIx64 ", sample_%s = %" PRIu64 "\n",
			      attr->type, (uint64_t)attr->config, attr->freq ? "freq" : "period",
			      (uint64_t)attr->sample_period);
	}
}

void text_header(struct output *output, const struct session *session)
{
	output_string(output, HEADER_RULE);
	if (session->reader)
		text_metadata(output, perfdata_metadata(session->reader));
	output_string(output, HEADER_RULE "#\n");
}

/* Side-band records, as perf script shows them. */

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
