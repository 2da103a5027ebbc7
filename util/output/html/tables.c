#include <inttypes.h>

#include "util/output/html/parts.h"
#include "util/output/json.h"

/* Each point of the curve lies this fraction of its rank after the one before. */
#define CURVE_STEP_DIVISOR 16

static const char *const type_names[] = {
	[COLUMN_TEXT] = "text",	    [COLUMN_PATH] = "path",	  [COLUMN_COUNT] = "count",
	[COLUMN_NUMBER] = "number", [COLUMN_CHANGE] = "count",	  [COLUMN_ADDRESS] = "text",
	[COLUMN_REAL] = "real",	    [COLUMN_PERCENT] = "percent", [COLUMN_DURATION] = "duration",
	[COLUMN_FRAMES] = "text",   [COLUMN_BAR] = "bar",	  [COLUMN_PLACE] = "place",
	[COLUMN_SOURCE] = "source",
};

static void write_cell(struct output *output, enum column_type type, const struct cell *cell)
{
	if (!cell->is_known || (type == COLUMN_FRAMES && !cell->number)) {
		output_string(output, "null");
	} else if (column_is_text(type)) {
		escape_json(output, cell->text);
	} else if (column_is_real(type) || type == COLUMN_BAR) {
		output_printf(output, "%.6g", cell->real);
	} else if (type == COLUMN_FRAMES) {
		escape_json(output, cell->frames->function);
	} else if (type == COLUMN_ADDRESS) {
		output_printf(output, "\"0x%" PRIx64 "\"", cell->number);
	} else if (type == COLUMN_PLACE || type == COLUMN_SOURCE) {
		json_text(output, "[", cell->text);
		output_printf(output,
			      type == COLUMN_PLACE ? ",\"0x%" PRIx64 "\"]" : ",%" PRIu64 "]",
			      cell->number);
	} else if (type == COLUMN_CHANGE) {
		output_printf(output, "%" PRId64, cell->change);
	} else {
		output_decimal(output, cell->number, 0);
	}
}

void page_write_table(struct output *output, const struct report_table *table, size_t limit)
{
	output_printf(output, "{\"total\": %zu, \"columns\": [", table->row_count);
	for (size_t i = 0; i < table->column_count; i++) {
		json_text(output, i ? ",{\"key\":" : "{\"key\":", table->columns[i].key);
		json_text(output, ",\"title\":", table->columns[i].title);
		json_text(output, ",\"type\":", type_names[table->columns[i].type]);
		output_char(output, '}');
	}
	output_string(output, "], \"rows\": [");
	for (size_t row = 0; row < min_u64(limit, table->row_count); row++) {
		output_string(output, row ? ",\n[" : "\n[");
		for (size_t i = 0; i < table->column_count; i++) {
			const struct cell cell = table->cell(table, row, i);

			output_string(output, i ? "," : "");
			write_cell(output, table->columns[i].type, &cell);
		}
		output_char(output, ']');
	}
	output_string(output, "]}");
}

static void write_curve_points(struct output *output, const struct report_table *blocks,
			       size_t column)
{
	size_t count = blocks->row_count;

	for (size_t rank = 0; rank < count;) {
		rank = min_u64(rank + 1 + rank / CURVE_STEP_DIVISOR, count);
		output_printf(output, "%s[%zu,%.4f]", rank > 1 ? "," : "", rank,
			      blocks->cell(blocks, rank - 1, column).real);
	}
}

void page_write_curve(struct output *output, const struct report_table *blocks)
{
	output_char(output, '[');
	for (size_t i = 0; i < blocks->column_count; i++) {
		if (blocks->columns[i].key && !strcmp(blocks->columns[i].key, "cumulative"))
			write_curve_points(output, blocks, i);
	}
	output_char(output, ']');
}
