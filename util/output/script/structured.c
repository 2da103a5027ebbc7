/* The two stable formats, JSON Lines and CSV. Documentation/itrace-script.md has their schema. */
#include <ctype.h>

#include "util/base/escape.h"
#include "util/output/record_fields.h"
#include "util/output/script/line_start.h"
#include "util/output/script/payload.h"
#include "util/output/script/printers.h"
#include "util/output/script/text_cache.h"

#define SCHEMA_VERSION 1

#define CSV_HEADER                                                   \
	"schema,type,time,cpu,pid,tid,comm,event,period,kind,depth," \
	"ip,address,symbol,offset,dso,file,line,"                    \
	"to_ip,to_address,to_symbol,to_offset,to_dso,to_file,to_line,detail\n"

#define CSV_LINE_COLUMNS 5  /* from comm to depth */
#define CSV_PLACE_COLUMNS 7 /* from ip to line */

enum place_style {
	STYLE_TARGET = 1 << 0, /* the keys start with to_ */
	STYLE_SOURCE = 1 << 1, /* with file and line */
};

struct structured_printer {
	struct printer printer;
	struct print_context context;
	struct text_cache places;
	struct line_start start;
	uint32_t asked;				    /* the fields that -F names, for any class */
	uint32_t style;				    /* STYLE_SOURCE, or 0 */
	struct flags_text kinds[FLAG_COMBINATIONS]; /* each is made at its first use */
};

/* All that is known about a place. */
struct place_facts {
	const char *symbol, *dso;
	uint64_t offset;
	struct source_line source;
};

static struct place_facts facts_of(struct place place, uint32_t style)
{
	struct place_facts facts = { .dso = place.region ? place.region->image->path : NULL };
	const struct symbol *symbol = place_symbol(place, &facts.offset);

	facts.symbol = symbol ? symbol_name(symbol) : NULL;
	if (!(style & STYLE_SOURCE) || !place_source(place, &facts.source))
		facts.source = (struct source_line){ 0 };
	return facts;
}

/* The branch alone, without what happens to the trace there. */
static const char *kind_of(struct structured_printer *self, const struct line *line)
{
	unsigned int flags = line->flags & ~(FLAG_IN_TRANSACTION | FLAG_END);

	if (line->kind == LINE_GAP)
		return gap_kind_name(gap_kind_of(line->cause));
	if (!flags)
		return NULL;
	if (flags == FLAG_BRANCH && line->flags & FLAG_END && !line->size)
		flags |= FLAG_END;
	if (!self->kinds[flags].text[0])
		self->kinds[flags] = line_flags_text(flags);
	return self->kinds[flags].text;
}

static bool has_depth(const struct structured_printer *self, const struct line *line)
{
	return line->kind == LINE_FRAME ||
	       (self->asked & FIELD_CALLINDENT && line->kind < LINE_SAMPLE);
}

static bool has_period(const struct line *line)
{
	return line->kind == LINE_INSTRUCTION || line->kind == LINE_SAMPLE;
}

/* "mmap", "comm", "switch" and so on. */
static void record_type_name(const struct perfdata_record *record, char *name, size_t size)
{
	uint32_t type = record->type == PERF_RECORD_MMAP2	    ? PERF_RECORD_MMAP :
			record->type == PERF_RECORD_SWITCH_CPU_WIDE ? PERF_RECORD_SWITCH :
								      record->type;
	const char *upper = perfdata_record_name(type);
	size_t length = strnlen(upper, size - 1);

	for (size_t i = 0; i < length; i++)
		name[i] = tolower(upper[i]);
	name[length] = '\0';
}

static void write_payload(struct structured_printer *self, struct fields *fields,
			  const struct line *line)
{
	struct payload_values values = payload_values(line, self->context.facts);

	if (line->kind == LINE_PTWRITE)
		fields_hex(fields, "payload", line->payload);
	if (line->kind == LINE_PSB)
		fields_number(fields, "trace_offset", line->payload);
	if (line->kind == LINE_PTWRITE || line->kind == LINE_EXSTOP)
		fields_bool(fields, "exact_ip", line->has_own_address);
	for (const struct payload_value *item = values.items; item->name; item++)
		fields_number(fields, item->name, item->value);
}

static void write_recorded(struct structured_printer *self, struct fields *fields,
			   const struct perfdata_record *sample)
{
	const char *trace = tracepoints_describe(self->context.tracepoints, sample);

	if (sample->event->attr.sample_type & PERF_SAMPLE_ADDR)
		fields_hex(fields, "data_address", sample->sample.address);
	if (trace)
		fields_string(fields, "trace", trace);
}

/* What only some lines have: more keys in JSON, and the last column in CSV. */
static void write_details(struct structured_printer *self, struct fields *fields,
			  const struct line *line)
{
	if (line->flags & FLAG_END)
		fields_bool(fields, "ends_trace", true);
	if (line->flags & FLAG_IN_TRANSACTION)
		fields_bool(fields, "in_transaction", true);
	if (self->asked & (FIELD_INSN | FIELD_INSNLEN) && line->kind <= LINE_SAMPLE) {
		const uint8_t *bytes = NULL;
		size_t size = line_instruction(line, &bytes);

		fields_bytes(fields, "insn", bytes, size);
		fields_number(fields, "insnlen", size);
	}
	if (line->kind == LINE_SAMPLE)
		write_recorded(self, fields, line->record);
	else if (line->kind == LINE_GAP)
		fields_string(fields, "message", line_gap_text(line->cause).message);
	else if (line->kind >= LINE_PTWRITE)
		write_payload(self, fields, line);
}

/* The time, a number of nanoseconds, has just been written up to @end. */
static void note_fraction(struct line_start *start, size_t end, const struct line *line)
{
	start->fraction_digits = line->time >= NS_PER_SECOND ? NANOSECOND_DIGITS : 0;
	start->fraction_at = end - start->fraction_digits;
}

static void print_start(struct structured_printer *self, const struct line *line,
			void (*write)(struct line_start *, struct output *, const struct line *))
{
	const void *shape =
		line->record ? (const void *)line->record->event : line_kind_name(line->kind);

	if (!line_start_serves(&self->start, shape, line)) {
		struct output *scratch = text_cache_scratch(&self->places);

		write(&self->start, scratch, line);
		if (!line_start_keep(&self->start, shape, line, scratch))
			write(&self->start, self->context.output, line);
	}
	line_start_print(&self->start, self->context.output);
}

static void json_known(struct fields *fields, const char *key, bool is_known, int64_t value)
{
	if (is_known)
		fields_signed(fields, key, value);
	else
		fields_string(fields, key, NULL);
}

static void json_place(struct output *output, struct place place, uint32_t style)
{
	static const char *const keys[][7] = {
		{ "ip", "address", "symbol", "offset", "dso", "file", "line" },
		{ "to_ip", "to_address", "to_symbol", "to_offset", "to_dso", "to_file", "to_line" },
	};
	const char *const *key = keys[style & STYLE_TARGET];
	struct fields fields = { .output = output, .json = true };
	struct place_facts facts = facts_of(place, style);

	fields_hex(&fields, *key++, place.address);
	fields_hex(&fields, *key++, place_file_address(place));
	fields_string(&fields, *key++, facts.symbol);
	json_known(&fields, *key++, facts.symbol, facts.offset);
	fields_string(&fields, *key++, facts.dso);
	if (style & STYLE_SOURCE) {
		fields_string(&fields, *key++, facts.source.file);
		json_known(&fields, *key, facts.source.file, facts.source.line);
	}
}

static void json_add_place(struct structured_printer *self, struct fields *fields,
			   struct place place, uint32_t style)
{
	if (fields->separate)
		output_char(fields->output, ',');
	text_cache_print(&self->places, fields->output, place, self->style | style);
	fields->separate = true;
}

static void json_stacks(struct structured_printer *self, struct fields *fields,
			const struct line_stacks *stacks)
{
	if (stacks->has_callchain) {
		fields_open(fields, "callchain", '[');
		array_for_each(place, &stacks->callchain) {
			fields_open(fields, NULL, '{');
			json_add_place(self, fields, *place, 0);
			fields_close(fields, '}');
		}
		fields_close(fields, ']');
	}
	if (stacks->branches.count) {
		fields_open(fields, "brstack", '[');
		array_for_each(branch, &stacks->branches) {
			fields_open(fields, NULL, '{');
			json_add_place(self, fields, branch->from, 0);
			json_add_place(self, fields, branch->to, STYLE_TARGET);
			fields_close(fields, '}');
		}
		fields_close(fields, ']');
	}
}

static struct fields json_open(struct output *output, const char *type)
{
	struct fields fields = { .output = output, .json = true };

	fields_open(&fields, NULL, '{');
	fields_number(&fields, "schema", SCHEMA_VERSION);
	fields_string(&fields, "type", type);
	return fields;
}

static void json_start(struct line_start *start, struct output *output, const struct line *line)
{
	struct fields fields = json_open(output, line_kind_name(line->kind));
	const struct thread *thread = line->thread;

	if (line->time)
		fields_number(&fields, "time", line->time);
	else
		fields_string(&fields, "time", NULL);
	note_fraction(start, output->used, line);
	json_known(&fields, "cpu", line->cpu != -1, line->cpu);
	json_known(&fields, "pid", thread, thread ? thread->pid : 0);
	json_known(&fields, "tid", thread, thread ? thread->tid : 0);
	fields_string(&fields, "comm", thread ? line_comm(line) : NULL);
	if (line->record)
		fields_string(&fields, "event", line->record->event->name);
	if (has_period(line))
		fields_number(&fields, "period", line->period);
}

static void json_line(struct printer *printer, const struct line *line)
{
	struct structured_printer *self = container_of(printer, struct structured_printer, printer);
	struct fields fields = { .output = self->context.output, .json = true, .separate = true };
	const char *kind = kind_of(self, line);

	print_start(self, line, json_start);
	if (kind)
		fields_string(&fields, "kind", kind);
	if (has_depth(self, line))
		fields_number(&fields, "depth", line->depth);
	json_add_place(self, &fields, line->from, 0);
	if (line->kind == LINE_BRANCH)
		json_add_place(self, &fields, line->to, STYLE_TARGET);
	write_details(self, &fields, line);
	if (line->stacks)
		json_stacks(self, &fields, line->stacks);
	output_string(fields.output, "}\n");
}

static void json_record(struct printer *printer, const struct perfdata_record *record)
{
	struct structured_printer *self = container_of(printer, struct structured_printer, printer);
	char type[32];

	record_type_name(record, type, sizeof(type));

	struct fields fields = json_open(self->context.output, type);

	record_write_fields(&fields, record);
	output_string(fields.output, "}\n");
}

/* Each of these writes a cell and the comma after it. */
static void csv_text(struct output *output, const char *text)
{
	if (text)
		escape_csv(output, text);
	output_char(output, ',');
}

static void csv_number(struct output *output, bool is_known, uint64_t value)
{
	if (is_known)
		output_decimal(output, value, 0);
	output_char(output, ',');
}

static void csv_hex(struct output *output, uint64_t value)
{
	output_string(output, "0x");
	output_hex(output, value, 0);
	output_char(output, ',');
}

static void csv_place(struct output *output, struct place place, uint32_t style)
{
	struct place_facts facts = facts_of(place, style);

	csv_hex(output, place.address);
	csv_hex(output, place_file_address(place));
	csv_text(output, facts.symbol);
	csv_number(output, facts.symbol, facts.offset);
	csv_text(output, facts.dso);
	csv_text(output, facts.source.file);
	csv_number(output, facts.source.file, facts.source.line);
}

static void csv_when(struct output *output, const char *type, uint64_t time)
{
	csv_number(output, true, SCHEMA_VERSION);
	csv_text(output, type);
	csv_number(output, time, time);
}

static void csv_who(struct output *output, int32_t cpu, int32_t pid, int32_t tid)
{
	csv_number(output, cpu >= 0, cpu);
	csv_number(output, pid >= 0, pid);
	csv_number(output, tid >= 0, tid);
}

static void csv_start(struct line_start *start, struct output *output, const struct line *line)
{
	const struct thread *thread = line->thread;

	csv_when(output, line_kind_name(line->kind), line->time);
	note_fraction(start, output->used - strlen(","), line);
	csv_who(output, line->cpu, thread ? thread->pid : -1, thread ? thread->tid : -1);
	csv_text(output, thread ? line_comm(line) : NULL);
	csv_text(output, line->record ? line->record->event->name : NULL);
	csv_number(output, has_period(line), line->period);
}

/* Ends a row with the key=value words in the scratch output. */
static void csv_end(struct structured_printer *self, struct output *details)
{
	if (details->used) {
		output_char(details, '\0');
		escape_csv(self->context.output, details->errnum ? "(too long)" : details->buffer);
	}
	output_char(self->context.output, '\n');
}

static void csv_line(struct printer *printer, const struct line *line)
{
	struct structured_printer *self = container_of(printer, struct structured_printer, printer);
	struct output *output = self->context.output;

	print_start(self, line, csv_start);
	csv_text(output, kind_of(self, line));
	csv_number(output, has_depth(self, line), line->depth);
	text_cache_print(&self->places, output, line->from, self->style);
	if (line->kind == LINE_BRANCH)
		text_cache_print(&self->places, output, line->to, self->style);
	else
		output_repeat(output, ',', CSV_PLACE_COLUMNS);

	struct fields details = { .output = text_cache_scratch(&self->places) };

	write_details(self, &details, line);
	csv_end(self, details.output);
}

static void csv_record(struct printer *printer, const struct perfdata_record *record)
{
	struct structured_printer *self = container_of(printer, struct structured_printer, printer);
	struct fields details = { .output = text_cache_scratch(&self->places) };
	char type[32];

	record_type_name(record, type, sizeof(type));
	csv_when(self->context.output, type, record->time);
	csv_who(self->context.output, record->cpu, record->pid, record->tid);
	output_repeat(self->context.output, ',', CSV_LINE_COLUMNS + 2 * CSV_PLACE_COLUMNS);
	record_write_fields(&details, record);
	csv_end(self, details.output);
}

static void structured_finish(struct printer *printer)
{
	struct structured_printer *self = container_of(printer, struct structured_printer, printer);

	buffer_deinit(&self->start.text);
	text_cache_deinit(&self->places);
	free(self);
}

static struct printer *structured_create(const struct print_context *context,
					 const struct printer_ops *ops, place_writer *write_place)
{
	struct structured_printer *self = xcalloc(1, sizeof(*self));

	self->printer.ops = ops;
	self->context = *context;
	for (int i = 0; i < EVENT_CLASSES; i++)
		self->asked |= context->options->fields.of[i].asked;
	if (self->asked & FIELD_SRCLINE || context->options->last)
		self->style = STYLE_SOURCE;
	text_cache_init(&self->places, write_place);
	return &self->printer;
}

struct printer *jsonl_printer_create(const struct print_context *context)
{
	static const struct printer_ops ops = { json_line, json_record, structured_finish };

	return structured_create(context, &ops, json_place);
}

struct printer *csv_printer_create(const struct print_context *context)
{
	static const struct printer_ops ops = { csv_line, csv_record, structured_finish };

	output_string(context->output, CSV_HEADER);
	return structured_create(context, &ops, csv_place);
}
