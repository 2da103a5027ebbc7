/* A report table as JSON and as CSV. */
#include "util/output/table.h"

#include "util/output/location.h"

#define REAL_SCALE 1000
#define PERCENT_SCALE 10000

static void json_frames(struct fields *fields, const char *key, const struct cell *cell)
{
	fields_open(fields, key, '[');
	for (size_t i = 0; i < cell->number; i++) {
		fields_open(fields, NULL, '{');
		fields_string(fields, "function", cell->frames[i].function);
		fields_source(fields, cell->frames[i].source);
		fields_close(fields, '}');
	}
	fields_close(fields, ']');
}

static void csv_frames(struct fields *fields, const char *key, const struct cell *cell)
{
	CLEANUP(buffer_deinit) struct buffer text = { 0 };

	for (size_t i = 0; i < cell->number; i++) {
		const struct source_frame *frame = &cell->frames[i];

		buffer_printf(&text, "%s%s", i ? " < " : "", frame->function ?: UNKNOWN_NAME);
		if (frame->source.file)
			buffer_printf(&text, " (%s:%u)", frame->source.file, frame->source.line);
	}
	fields_string(fields, key, buffer_string(&text));
}

void fields_cell(struct fields *fields, const char *key, enum column_type type,
		 const struct cell *cell)
{
	if (!cell->is_known)
		fields_null(fields, key);
	else if (column_is_text(type))
		fields_string(fields, key, cell->text);
	else if (column_is_real(type))
		fields_fixed(fields, key, cell->real,
			     type == COLUMN_PERCENT ? PERCENT_SCALE : REAL_SCALE);
	else if (type == COLUMN_FRAMES)
		(fields_is_json(fields) ? json_frames : csv_frames)(fields, key, cell);
	else if (type == COLUMN_ADDRESS)
		fields_hex(fields, key, cell->number);
	else if (type == COLUMN_CHANGE)
		fields_signed(fields, key, cell->change);
	else
		fields_number(fields, key, cell->number);
}

static void write_rows(struct fields *fields, const struct report_table *table)
{
	for (size_t row = 0; row < table->row_count && !fields->output->errnum; row++) {
		fields_break(fields, 2);
		fields_open_row(fields);
		for (size_t i = 0; i < table->column_count; i++) {
			if (!table->columns[i].key)
				continue;

			struct cell cell = table->cell(table, row, i);

			fields_cell(fields, table->columns[i].key, table->columns[i].type, &cell);
		}
		fields_close_row(fields);
	}
}

void report_table_write_json(struct fields *fields, const struct report_table *table)
{
	fields_break(fields, 1);
	fields_open(fields, "rows", '[');
	write_rows(fields, table);
	fields_close(fields, ']');
}

void report_table_write_csv(struct output *output, const struct report_table *table)
{
	struct fields fields = { .output = output, .syntax = FIELDS_CSV };

	for (size_t i = 0; i < table->column_count; i++) {
		if (table->columns[i].key)
			fields_string(&fields, NULL, table->columns[i].key);
	}
	fields_close_row(&fields);
	write_rows(&fields, table);
}
