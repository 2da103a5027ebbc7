/* An object on each line. */
#include "util/output/record_fields.h"
#include "util/output/script/structured.h"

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
	struct place_facts facts = place_facts_of(place, style);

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
	text_cache_print_place(&self->places, fields->output, place, self->style | style,
			       json_place);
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

static void json_head(void *context, struct output *output, const struct line *line)
{
	struct fields fields = json_open(output, line_kind_name(line->kind));
	const struct thread *thread = line->thread;

	if (line->time)
		fields_number(&fields, "time", line->time);
	else
		fields_string(&fields, "time", NULL);
	structured_mark_time(context, line);
	json_known(&fields, "cpu", line->cpu != -1, line->cpu);
	json_known(&fields, "pid", thread, thread ? thread->pid : 0);
	json_known(&fields, "tid", thread, thread ? thread->tid : 0);
	fields_string(&fields, "comm", thread ? line_comm(line) : NULL);
	if (line->record)
		fields_string(&fields, "event", line->record->event->name);
	if (line_has_period(line))
		fields_number(&fields, "period", line->period);
}

static void json_tail(void *context, struct output *output, const struct line *line)
{
	struct structured_printer *self = context;
	struct fields fields = { .output = output, .json = true, .separate = true };
	const char *kind = structured_kind(self, line);

	if (kind)
		fields_string(&fields, "kind", kind);
	if (structured_has_depth(self, line))
		fields_number(&fields, "depth", line->depth);
	json_add_place(self, &fields, line->from, 0);
	if (line->kind == LINE_BRANCH)
		json_add_place(self, &fields, line->to, STYLE_TARGET);
	structured_write_details(self, &fields, line);
	if (line->stacks)
		json_stacks(self, &fields, line->stacks);
	output_string(fields.output, "}\n");
}

static void json_line(struct printer *printer, const struct line *line)
{
	structured_print(structured_of(printer), line, json_head, json_tail);
}

static void json_record(struct printer *printer, const struct perfdata_record *record)
{
	struct fields fields =
		json_open(structured_of(printer)->context.output, record_type_name(record).text);

	record_write_fields(&fields, record);
	output_string(fields.output, "}\n");
}

struct printer *jsonl_printer_create(const struct print_context *context)
{
	static const struct printer_ops ops = { json_line, json_record, structured_finish };

	return structured_create(context, &ops);
}
