#include "util/output/cell_text.h"

#include <inttypes.h>

#include "util/base/units.h"

#define EIGHTHS 8

static void format_bar(struct buffer *text, double fraction, bool unicode)
{
	static const char *const parts[EIGHTHS] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" };
	unsigned int eighths =
		min_u64((uint64_t)(fraction * BAR_WIDTH * EIGHTHS), (uint64_t)BAR_WIDTH * EIGHTHS);

	for (unsigned int i = 0; i < (eighths + (unicode ? 0 : EIGHTHS / 2)) / EIGHTHS; i++)
		buffer_printf(text, "%s", unicode ? "█" : "#");
	if (unicode)
		buffer_printf(text, "%s", parts[eighths % EIGHTHS]);
}

static void format_frames(struct buffer *text, const struct cell *cell)
{
	for (size_t i = 0; i < cell->number; i++) {
		const struct source_frame *frame = &cell->frames[i];

		buffer_printf(text, "%s%s", i ? " < " : "", frame->function ?: UNKNOWN_NAME);
		if (i && frame->source.file)
			buffer_printf(text, ":%u", frame->source.line);
	}
}

static void format_name(struct buffer *text, enum column_type type, const struct cell *cell)
{
	if (type == COLUMN_FRAMES)
		format_frames(text, cell);
	else if (type == COLUMN_PLACE)
		buffer_printf(text, "%s%s0x%" PRIx64, cell->text ?: "", cell->text ? "+" : "",
			      cell->number);
	else if (type == COLUMN_SOURCE)
		buffer_printf(text, "%s:%" PRIu64, short_path(cell->text), cell->number);
	else
		buffer_printf(text, "%s",
			      type == COLUMN_PATH ? short_path(cell->text) : cell->text);
}

static void format_number(struct buffer *text, enum column_type type, const struct cell *cell)
{
	switch (type) {
	case COLUMN_COUNT:
		buffer_printf(text, "%s", format_count(cell->number).text);
		break;
	case COLUMN_CHANGE:
		buffer_printf(text, "%s%s", cell->change > 0 ? "+" : "",
			      cell->change < 0 ? "-" : "");
		buffer_printf(text, "%s",
			      format_count(cell->change < 0 ? -cell->number : cell->number).text);
		break;
	case COLUMN_ADDRESS:
		buffer_printf(text, "0x%" PRIx64, cell->number);
		break;
	case COLUMN_REAL:
		buffer_printf(text, "%.1f", cell->real);
		break;
	case COLUMN_PERCENT:
		buffer_printf(text, "%.2f%%", cell->real);
		break;
	case COLUMN_DURATION:
		buffer_printf(text, "%s", format_duration(cell->real).text);
		break;
	default:
		buffer_printf(text, "%" PRIu64, cell->number);
	}
}

void cell_format(struct buffer *text, enum column_type type, const struct cell *cell, bool unicode)
{
	if (type == COLUMN_BAR)
		format_bar(text, cell->real, unicode);
	else if (column_is_name(type))
		format_name(text, type, cell);
	else
		format_number(text, type, cell);
}
