#include "util/output/script/structured.h"

#include <ctype.h>

#include "util/output/script/payload.h"

struct place_facts place_facts_of(struct place place, uint32_t style)
{
	struct place_facts facts = { .dso = place.region ? place.region->image->path : NULL };
	const struct symbol *symbol = place_symbol(place, &facts.offset);

	facts.symbol = symbol ? symbol_name(symbol) : NULL;
	if (!(style & STYLE_SOURCE) || !place_source(place, &facts.source))
		facts.source = (struct source_line){ 0 };
	return facts;
}

const char *structured_kind(struct structured_printer *self, const struct line *line)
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

bool structured_has_depth(const struct structured_printer *self, const struct line *line)
{
	return line->kind == LINE_FRAME ||
	       (self->asked & FIELD_CALLINDENT && line->kind < LINE_SAMPLE);
}

bool line_has_period(const struct line *line)
{
	return line->kind == LINE_INSTRUCTION || line->kind == LINE_SAMPLE;
}

struct short_text record_type_name(const struct perfdata_record *record)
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

void structured_write_details(struct structured_printer *self, struct fields *fields,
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

void structured_mark_time(struct structured_printer *self, const struct line *line)
{
	if (line->time >= NS_PER_SECOND)
		line_head_mark_fraction(&self->lines.head, NANOSECOND_DIGITS);
}

void structured_finish(struct printer *printer)
{
	struct structured_printer *self = structured_of(printer);

	output_close_memory(&self->details);
	line_cache_deinit(&self->lines);
	text_cache_deinit(&self->places);
	free(self);
}

struct printer *structured_create(const struct print_context *context,
				  const struct printer_ops *ops)
{
	struct structured_printer *self = xcalloc(1, sizeof(*self));

	self->printer.ops = ops;
	self->context = *context;
	for (int i = 0; i < EVENT_CLASSES; i++)
		self->asked |= context->options->fields.of[i].asked;
	if (self->asked & FIELD_SRCLINE || context->options->last)
		self->style = STYLE_SOURCE;
	text_cache_init(&self->places);
	line_cache_init(&self->lines);
	output_open_memory(&self->details);
	return &self->printer;
}
