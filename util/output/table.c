/* The formats for programs. They may have a million rows, so numbers do not go through printf(). */
#include "util/output/table.h"

#include "util/base/buffer.h"
#include "util/base/escape.h"

#define REAL_SCALE 1000
#define PERCENT_SCALE 10000
/* Below it a real, when scaled, is still exact in a double. */
#define LARGEST_PLAIN_REAL 1e11

/* With as many decimals as @scale has zeros. */
static void write_real(struct output *output, double real, uint64_t scale)
{
	if (real < 0) {
		output_char(output, '-');
		real = -real;
	}
	if (real > LARGEST_PLAIN_REAL) {
		output_printf(output, "%.3f", real);
		return;
	}

	uint64_t scaled = ((uint64_t)(2 * real * (double)scale) + 1) / 2;

	output_decimal(output, scaled / scale, 0);
	output_char(output, '.');
	for (uint64_t digit = scale / 10; digit; digit /= 10)
		output_char(output, (char)('0' + scaled / digit % 10));
}

static void write_number(struct output *output, enum column_type type, const struct cell *cell)
{
	if (type == COLUMN_ADDRESS) {
		output_string(output, "0x");
		output_hex(output, cell->number, 0);
	} else if (type == COLUMN_CHANGE && cell->change < 0) {
		output_char(output, '-');
		output_decimal(output, -cell->number, 0);
	} else if (column_is_real(type)) {
		write_real(output, cell->real, type == COLUMN_PERCENT ? PERCENT_SCALE : REAL_SCALE);
	} else {
		output_decimal(output, cell->number, 0);
	}
}

static void json_frames(struct output *output, const struct cell *cell)
{
	output_char(output, '[');
	for (size_t i = 0; i < cell->number; i++) {
		const struct source_frame *frame = &cell->frames[i];

		output_string(output, i ? ", {\"function\": " : "{\"function\": ");
		escape_json(output, frame->function);
		output_string(output, ", \"file\": ");
		escape_json(output, frame->source.file);
		output_string(output, ", \"line\": ");
		if (frame->source.file)
			output_decimal(output, frame->source.line, 0);
		else
			output_string(output, "null");
		output_char(output, '}');
	}
	output_char(output, ']');
}

static void json_cell(struct output *output, enum column_type type, const struct cell *cell)
{
	if (!cell->is_known) {
		output_string(output, "null");
	} else if (column_is_text(type)) {
		escape_json(output, cell->text);
	} else if (type == COLUMN_FRAMES) {
		json_frames(output, cell);
	} else if (type == COLUMN_ADDRESS) {
		output_char(output, '"');
		write_number(output, type, cell);
		output_char(output, '"');
	} else {
		write_number(output, type, cell);
	}
}

static void json_row(struct output *output, const struct report_table *table, size_t row)
{
	const char *separator = "\"";

	output_char(output, '{');
	for (size_t i = 0; i < table->column_count; i++) {
		if (!table->columns[i].key)
			continue;

		struct cell cell = table->cell(table, row, i);

		output_string(output, separator);
		output_string(output, table->columns[i].key);
		output_string(output, "\": ");
		json_cell(output, table->columns[i].type, &cell);
		separator = ", \"";
	}
	output_char(output, '}');
}

void report_table_write_json(struct output *output, const struct report_table *table)
{
	output_char(output, '[');
	for (size_t row = 0; row < table->row_count && !output->errnum; row++) {
		output_string(output, row ? ",\n  " : "\n  ");
		json_row(output, table, row);
	}
	output_char(output, ']');
}

static void csv_frames(struct output *output, const struct cell *cell)
{
	CLEANUP(buffer_deinit) struct buffer text = { 0 };

	for (size_t i = 0; i < cell->number; i++) {
		const struct source_frame *frame = &cell->frames[i];

		buffer_printf(&text, "%s%s", i ? " < " : "", frame->function ?: UNKNOWN_NAME);
		if (frame->source.file)
			buffer_printf(&text, " (%s:%u)", frame->source.file, frame->source.line);
	}
	escape_csv(output, buffer_string(&text));
}

static void csv_cell(struct output *output, enum column_type type, struct cell cell)
{
	if (!cell.is_known)
		return;
	if (column_is_text(type))
		escape_csv(output, cell.text);
	else if (type == COLUMN_FRAMES)
		csv_frames(output, &cell);
	else
		write_number(output, type, &cell);
}

/* Line 0 has the keys. */
static void csv_line(struct output *output, const struct report_table *table, size_t line)
{
	const char *separator = "";

	for (size_t i = 0; i < table->column_count; i++) {
		if (!table->columns[i].key)
			continue;
		output_string(output, separator);
		separator = ",";
		if (line)
			csv_cell(output, table->columns[i].type, table->cell(table, line - 1, i));
		else
			output_string(output, table->columns[i].key);
	}
	output_char(output, '\n');
}

void report_table_write_csv(struct output *output, const struct report_table *table)
{
	for (size_t line = 0; line <= table->row_count && !output->errnum; line++)
		csv_line(output, table, line);
}
