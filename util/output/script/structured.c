/* JSON Lines and CSV. Documentation/itrace-script.md has their schema, which is stable. */
#include <ctype.h>

#include "util/base/units.h"
#include "util/output/fields.h"
#include "util/output/record_fields.h"
#include "util/output/script/line.h"
#include "util/output/script/line_cache.h"
#include "util/output/script/printers.h"
#include "util/output/state.h"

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
	STYLE_CSV = 1 << 2,
};

struct structured_printer {
	struct printer printer;
	struct print_context context;
	struct text_cache places;
	struct line_cache lines;
	struct line_disassemblers disassemblers;
	struct output details; /* the last cell of a CSV row, before it is escaped */
	uint32_t asked;	       /* the fields that -F names, for any class */
	uint32_t style;	       /* enum place_style */
	struct flags_text kinds[FLAG_COMBINATIONS]; /* each is made at its first use */
};

static struct structured_printer *structured_of(struct printer *printer)
{
	return container_of(printer, struct structured_printer, printer);
}

static struct fields fields_in_style(struct output *output, uint32_t style)
{
	return (struct fields){ .output = output,
				.syntax = style & STYLE_CSV ? FIELDS_CSV : FIELDS_JSON };
}

/* JSON leaves out the keys that a line does not have, and CSV has empty cells for them. */
static void leave_out(struct fields *fields, unsigned int count)
{
	while (!fields_is_json(fields) && count--)
		fields_null(fields, NULL);
}

/* The branch alone, without what happens to the trace there; or NULL. */
static const char *structured_kind(struct structured_printer *self, const struct line *line)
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

static bool structured_has_depth(const struct structured_printer *self, const struct line *line)
{
	return line->kind == LINE_FRAME ||
	       (self->asked & FIELD_CALLINDENT && line->kind < LINE_SAMPLE);
}

static bool line_has_period(const struct line *line)
{
	return line->kind == LINE_INSTRUCTION || line->kind == LINE_SAMPLE;
}

/* "mmap", "comm", "switch" and so on. */
static struct short_text record_type_name(const struct perfdata_record *record)
{
	uint32_t type = record->type == PERF_RECORD_MMAP2	    ? PERF_RECORD_MMAP :
			record->type == PERF_RECORD_SWITCH_CPU_WIDE ? PERF_RECORD_SWITCH :
								      record->type;
	const char *upper = perfdata_record_name(type);
	struct short_text name = { 0 };

	for (size_t i = 0; upper[i] && i + 1 < sizeof(name.text); i++)
		name.text[i] = tolower(upper[i]);
	return name;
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
static void structured_write_details(struct structured_printer *self, struct fields *fields,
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
	if (self->asked & FIELD_DISASM && line->kind <= LINE_SAMPLE) {
		CLEANUP(buffer_deinit) struct buffer text = { 0 };
		bool is_known = line_disassemble(line, &self->disassemblers, &text);

		fields_string(fields, "disasm", is_known ? buffer_string(&text) : NULL);
	}
	if (line->kind == LINE_SAMPLE)
		write_recorded(self, fields, line->record);
	else if (line->kind == LINE_GAP)
		fields_string(fields, "message", line_gap_text(line->cause).message);
	else if (line->kind >= LINE_PTWRITE)
		write_payload(self, fields, line);
}

static void write_place(struct output *output, struct mapped_address place, uint32_t style)
{
	static const char *const keys[][CSV_PLACE_COLUMNS] = {
		{ "ip", "address", "symbol", "offset", "dso", "file", "line" },
		{ "to_ip", "to_address", "to_symbol", "to_offset", "to_dso", "to_file", "to_line" },
	};
	const char *const *key = keys[style & STYLE_TARGET];
	struct fields fields = fields_in_style(output, style);
	struct location location = place_locate(place);

	fields_hex(&fields, *key++, place.address);
	fields_hex(&fields, *key++, location.address);
	fields_string(&fields, *key++, location.symbol);
	fields_optional(&fields, *key++, location.symbol, location.offset);
	fields_string(&fields, *key++, location.dso);
	if (!(style & STYLE_SOURCE)) {
		leave_out(&fields, 2);
		return;
	}

	struct source_line source = place_source(place);

	fields_string(&fields, *key++, source.file);
	fields_optional(&fields, *key, source.file, source.line);
}

static void add_place(struct structured_printer *self, struct fields *fields,
		      struct mapped_address place, uint32_t style)
{
	fields_start(fields, NULL);
	text_cache_print_place(&self->places, fields->output, place, self->style | style,
			       write_place);
}

static void json_stacks(struct structured_printer *self, struct fields *fields,
			const struct line_stacks *stacks)
{
	if (stacks->has_callchain) {
		fields_open(fields, "callchain", '[');
		array_for_each(place, &stacks->callchain) {
			fields_open(fields, NULL, '{');
			add_place(self, fields, *place, 0);
			fields_close(fields, '}');
		}
		fields_close(fields, ']');
	}
	if (stacks->branches.count) {
		fields_open(fields, "brstack", '[');
		array_for_each(branch, &stacks->branches) {
			fields_open(fields, NULL, '{');
			add_place(self, fields, branch->from, 0);
			add_place(self, fields, branch->to, STYLE_TARGET);
			fields_close(fields, '}');
		}
		fields_close(fields, ']');
	}
}

static struct fields open_line(struct structured_printer *self, struct output *output,
			       const char *type)
{
	struct fields fields = fields_in_style(output, self->style);

	fields_open_row(&fields);
	fields_number(&fields, "schema", SCHEMA_VERSION);
	fields_string(&fields, "type", type);
	return fields;
}

/* In CSV, the key=value words in ->details become the last cell. */
static void close_line(struct structured_printer *self, struct fields *fields)
{
	if (fields_is_json(fields)) {
		fields_finish(fields);
		return;
	}
	fields_string(fields, "detail", self->details.used ? output_text(&self->details) : NULL);
	self->details.used = 0;
	fields_close_row(fields);
}

static void write_id(struct fields *fields, const char *key, bool is_known, int32_t id)
{
	if (is_known && (id >= 0 || fields_is_json(fields)))
		fields_signed(fields, key, id);
	else
		fields_null(fields, key);
}

static void write_head(void *context, struct output *output, const struct line *line)
{
	struct structured_printer *self = context;
	struct fields fields = open_line(self, output, line_kind_name(line->kind));
	const struct thread *thread = line->thread;

	fields_optional(&fields, "time", line->time, line->time);
	if (line->time >= NS_PER_SECOND)
		line_head_mark_fraction(&self->lines.head, NANOSECOND_DIGITS);
	write_id(&fields, "cpu", line->cpu != -1, line->cpu);
	write_id(&fields, "pid", thread, thread ? thread->pid : 0);
	write_id(&fields, "tid", thread, thread ? thread->tid : 0);
	fields_string(&fields, "comm", thread ? line_comm(line) : NULL);
	if (line->record)
		fields_string(&fields, "event", line->record->event->name);
	else
		leave_out(&fields, 1);
	if (line_has_period(line))
		fields_number(&fields, "period", line->period);
	else
		leave_out(&fields, 1);
}

static void write_tail(void *context, struct output *output, const struct line *line)
{
	struct structured_printer *self = context;
	struct fields fields = fields_in_style(output, self->style);
	struct fields details = { .output = &self->details };
	const char *kind = structured_kind(self, line);

	fields.separate = true;
	if (kind)
		fields_string(&fields, "kind", kind);
	else
		leave_out(&fields, 1);
	if (structured_has_depth(self, line))
		fields_number(&fields, "depth", line->depth);
	else
		leave_out(&fields, 1);
	add_place(self, &fields, line->from, 0);
	if (line->kind == LINE_BRANCH)
		add_place(self, &fields, line->to, STYLE_TARGET);
	else
		leave_out(&fields, CSV_PLACE_COLUMNS);
	structured_write_details(self, fields_is_json(&fields) ? &fields : &details, line);
	if (line->stacks && fields_is_json(&fields))
		json_stacks(self, &fields, line->stacks);
	close_line(self, &fields);
}

static void structured_line(struct printer *printer, const struct line *line)
{
	struct structured_printer *self = structured_of(printer);
	const void *shape =
		line->record ? (const void *)line->record->event : line_kind_name(line->kind);
	struct output *output = self->context.output;

	line_cache_print_head(&self->lines, output, shape, line, write_head, self);
	line_cache_print_tail(&self->lines, output, self->asked, line, write_tail, self);
}

static void structured_record(struct printer *printer, const struct perfdata_record *record)
{
	struct structured_printer *self = structured_of(printer);
	struct fields fields = open_line(self, self->context.output, record_type_name(record).text);

	if (fields_is_json(&fields)) {
		record_write_fields(&fields, record);
	} else {
		fields_optional(&fields, "time", record->time, record->time);
		write_id(&fields, "cpu", true, record->cpu);
		write_id(&fields, "pid", true, record->pid);
		write_id(&fields, "tid", true, record->tid);
		leave_out(&fields, CSV_LINE_COLUMNS + 2 * CSV_PLACE_COLUMNS);
		record_write_fields(&(struct fields){ .output = &self->details }, record);
	}
	close_line(self, &fields);
}

static void structured_state(struct printer *printer, const struct thread *thread,
			     const struct thread_state *state)
{
	struct structured_printer *self = structured_of(printer);

	if (self->context.options->format == SCRIPT_CSV)
		return;

	struct fields fields = open_line(self, self->context.output, "state");

	fields_number(&fields, "time", state->time);
	fields_signed(&fields, "pid", thread->pid);
	fields_signed(&fields, "tid", thread->tid);
	fields_string(&fields, "comm", thread_comm(thread, state->time));
	fields_state(&fields, self->context.session, state);
	close_line(self, &fields);
}

static void structured_finish(struct printer *printer)
{
	struct structured_printer *self = structured_of(printer);

	output_close_memory(&self->details);
	line_disassemblers_deinit(&self->disassemblers);
	line_cache_deinit(&self->lines);
	text_cache_deinit(&self->places);
	free(self);
}

struct printer *structured_printer_create(const struct print_context *context)
{
	static const struct printer_ops ops = { structured_line, structured_record,
						structured_finish, structured_state };
	struct structured_printer *self = xcalloc(1, sizeof(*self));

	self->printer.ops = &ops;
	self->context = *context;
	for (int i = 0; i < EVENT_CLASSES; i++)
		self->asked |= context->options->fields.of[i].asked;
	if (self->asked & FIELD_SRCLINE || context->options->last)
		self->style = STYLE_SOURCE;
	if (context->options->format == SCRIPT_CSV) {
		self->style |= STYLE_CSV;
		output_string(context->output, CSV_HEADER);
	}
	text_cache_init(&self->places);
	line_cache_init(&self->lines);
	output_open_memory(&self->details);
	return &self->printer;
}
