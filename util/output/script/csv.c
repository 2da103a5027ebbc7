/* A row for each line, with the same columns for every type. */
#include "util/base/escape.h"
#include "util/output/record_fields.h"
#include "util/output/script/structured.h"

#define CSV_HEADER                                                   \
	"schema,type,time,cpu,pid,tid,comm,event,period,kind,depth," \
	"ip,address,symbol,offset,dso,file,line,"                    \
	"to_ip,to_address,to_symbol,to_offset,to_dso,to_file,to_line,detail\n"

#define CSV_LINE_COLUMNS 5  /* from comm to depth */
#define CSV_PLACE_COLUMNS 7 /* from ip to line */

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
	struct place_facts facts = place_facts_of(place, style);

	csv_hex(output, place.address);
	csv_hex(output, place_file_address(place));
	csv_text(output, facts.symbol);
	csv_number(output, facts.symbol, facts.offset);
	csv_text(output, facts.dso);
	csv_text(output, facts.source.file);
	csv_number(output, facts.source.file, facts.source.line);
}

/* Without the comma after the time. */
static void csv_when(struct output *output, const char *type, uint64_t time)
{
	csv_number(output, true, SCHEMA_VERSION);
	csv_text(output, type);
	if (time)
		output_decimal(output, time, 0);
}

/* Starts with that comma. */
static void csv_who(struct output *output, int32_t cpu, int32_t pid, int32_t tid)
{
	output_char(output, ',');
	csv_number(output, cpu >= 0, cpu);
	csv_number(output, pid >= 0, pid);
	csv_number(output, tid >= 0, tid);
}

static void csv_head(void *context, struct output *output, const struct line *line)
{
	const struct thread *thread = line->thread;

	csv_when(output, line_kind_name(line->kind), line->time);
	structured_mark_time(context, line);
	csv_who(output, line->cpu, thread ? thread->pid : -1, thread ? thread->tid : -1);
	csv_text(output, thread ? line_comm(line) : NULL);
	csv_text(output, line->record ? line->record->event->name : NULL);
	csv_number(output, line_has_period(line), line->period);
}

/* Ends a row with the key=value words in @details, which it empties. */
static void csv_end(struct output *output, struct output *details)
{
	if (details->used)
		escape_csv(output, output_text(details));
	details->used = 0;
	output_char(output, '\n');
}

static void csv_tail(void *context, struct output *output, const struct line *line)
{
	struct structured_printer *self = context;

	csv_text(output, structured_kind(self, line));
	csv_number(output, structured_has_depth(self, line), line->depth);
	text_cache_print_place(&self->places, output, line->from, self->style, csv_place);
	if (line->kind == LINE_BRANCH)
		text_cache_print_place(&self->places, output, line->to, self->style, csv_place);
	else
		output_repeat(output, ',', CSV_PLACE_COLUMNS);
	structured_write_details(self, &(struct fields){ .output = &self->details }, line);
	csv_end(output, &self->details);
}

static void csv_line(struct printer *printer, const struct line *line)
{
	structured_print(structured_of(printer), line, csv_head, csv_tail);
}

static void csv_record(struct printer *printer, const struct perfdata_record *record)
{
	struct structured_printer *self = structured_of(printer);
	struct output *output = self->context.output;

	csv_when(output, record_type_name(record).text, record->time);
	csv_who(output, record->cpu, record->pid, record->tid);
	output_repeat(output, ',', CSV_LINE_COLUMNS + 2 * CSV_PLACE_COLUMNS);
	record_write_fields(&(struct fields){ .output = &self->details }, record);
	csv_end(output, &self->details);
}

struct printer *csv_printer_create(const struct print_context *context)
{
	static const struct printer_ops ops = { csv_line, csv_record, structured_finish };

	output_string(context->output, CSV_HEADER);
	return structured_create(context, &ops);
}
