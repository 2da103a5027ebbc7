/* A sheet for people: aligned, and fitted to the terminal. */
#include <inttypes.h>

#include "util/base/buffer.h"
#include "util/base/escape.h"
#include "util/base/units.h"
#include "util/output/sheet.h"

#define BAR_WIDTH 8
#define EIGHTHS 8
#define WIDE_GAP 2
/* Names are cut to the first width before a column is given up, and then to the second. */
#define FAIR_NAME_WIDTH 18
#define LEAST_NAME_WIDTH 8
#define FAIR_PATH_WIDTH 12
/* Where nothing is cut, a longer name pushes the rest of its own line only. */
#define MAX_PADDED_WIDTH 60
#define HOT_PERCENT 5.0
#define WARM_PERCENT 0.5

struct page {
	struct output *output;
	const struct sheet *sheet;
	const struct text_style *style;
	size_t widths[SHEET_MAX_COLUMNS]; /* 0 for a column that is left out */
	size_t gap;
	bool folds;  /* template arguments are left out */
	size_t owed; /* spaces, which are written only if something follows them */
	struct buffer text;
};

static bool is_name(enum column_type type)
{
	return column_is_text(type) || type == COLUMN_FRAMES || type == COLUMN_PLACE ||
	       type == COLUMN_SOURCE;
}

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

static void page_fold_text(struct page *page)
{
	AUTO_FREE char *folded = name_fold(buffer_string(&page->text), style_ellipsis(page->style));

	page->text.size = 0;
	buffer_printf(&page->text, "%s", folded);
}

static const char *page_format(struct page *page, enum column_type type, const struct cell *cell)
{
	if (!cell->is_known)
		return "";
	page->text.size = 0;
	if (type == COLUMN_BAR)
		format_bar(&page->text, cell->real, page->style->unicode);
	else if (is_name(type))
		format_name(&page->text, type, cell);
	else
		format_number(&page->text, type, cell);
	if (page->folds && is_name(type))
		page_fold_text(page);
	return buffer_string(&page->text);
}

static size_t page_measure(struct page *page, size_t index)
{
	const struct sheet *sheet = page->sheet;
	const struct column *column = &sheet->columns[index];
	bool is_used = !sheet->row_count;
	size_t width = column->type == COLUMN_BAR ? BAR_WIDTH : strlen(column->title);

	for (size_t row = 0; row < sheet->row_count; row++) {
		struct cell cell = sheet->cell(sheet, row, index);

		is_used |= cell.is_known;
		width = max_u64(width, escape_text_width(page_format(page, column->type, &cell)));
	}
	if (!is_used)
		return 0;
	return page->style->width ? width : min_u64(width, MAX_PADDED_WIDTH);
}

static bool page_fits(const struct page *page)
{
	size_t width = 0;

	for (size_t i = 0; i < page->sheet->column_count; i++)
		width += page->widths[i] ? page->widths[i] + page->gap : 0;
	return !page->style->width || width <= page->style->width + page->gap;
}

/* Narrows the widest names, but not below @least. Returns whether the page fits then. */
static bool page_narrow(struct page *page, size_t least)
{
	while (!page_fits(page)) {
		size_t *widest = &least;

		for (size_t i = page->sheet->column_count; i--;) {
			if (is_name(page->sheet->columns[i].type) && page->widths[i] > *widest)
				widest = &page->widths[i];
		}
		if (widest == &least)
			return false;
		*widest = min_u64(*widest - 1, page->style->width);
		*widest = max_u64(*widest, least);
	}
	return true;
}

/* Returns false if no column can be spared. */
static bool page_drop_column(struct page *page)
{
	unsigned int rank = 0;
	size_t spared = 0;

	for (size_t i = 0; i < page->sheet->column_count; i++) {
		if (page->widths[i] && page->sheet->columns[i].spare_rank > rank) {
			rank = page->sheet->columns[i].spare_rank;
			spared = i;
		}
	}
	if (rank)
		page->widths[spared] = 0;
	return rank;
}

static void page_measure_all(struct page *page)
{
	for (size_t i = 0; i < page->sheet->column_count; i++)
		page->widths[i] = page->sheet->columns[i].title ? page_measure(page, i) : 0;
}

static void page_lay_out(struct page *page)
{
	page->gap = WIDE_GAP;
	page_measure_all(page);
	page->folds = !page_fits(page);
	if (page->folds)
		page_measure_all(page);
	if (!page_fits(page))
		page->gap = 1;
	for (size_t i = 0; i < page->sheet->column_count && !page_fits(page); i++) {
		if (page->sheet->columns[i].type == COLUMN_PATH)
			page->widths[i] = min_u64(page->widths[i], FAIR_PATH_WIDTH);
	}
	for (;;) {
		struct page narrowed = *page;

		if (page_narrow(&narrowed, FAIR_NAME_WIDTH) || !page_drop_column(page))
			break;
	}
	page_narrow(page, LEAST_NAME_WIDTH);
}

static void page_put(struct page *page, size_t index, const char *text, const char *color)
{
	enum column_type type = page->sheet->columns[index].type;
	size_t width = page->widths[index];
	bool is_left = is_name(type) || type == COLUMN_BAR;
	size_t used = is_left ? 0 : width - min_u64(width, strlen(text));
	bool has_color = color && page->style->color;

	if (!*text) {
		page->owed += width + page->gap;
		return;
	}
	output_repeat(page->output, ' ', page->owed + used);
	output_style(page->output, has_color, color);
	used += output_fitted(page->output, text, page->style->width ? width : SIZE_MAX,
			      page->style);
	output_style(page->output, has_color, STYLE_PLAIN);
	page->owed = width - min_u64(width, used) + page->gap;
}

/* Only the first column is the row's own share. */
static const char *cell_color(size_t index, enum column_type type, const struct cell *cell)
{
	if (type == COLUMN_PERCENT && !index && cell->real >= WARM_PERCENT)
		return cell->real >= HOT_PERCENT ? STYLE_RED : STYLE_GREEN;
	if (type == COLUMN_BAR)
		return STYLE_CYAN;
	return type == COLUMN_PATH ? STYLE_DIM : NULL;
}

/* Line 0 has the titles. */
static void page_write_line(struct page *page, size_t line)
{
	const struct sheet *sheet = page->sheet;

	page->owed = 0;
	for (size_t i = 0; i < sheet->column_count; i++) {
		enum column_type type = sheet->columns[i].type;

		if (page->widths[i] && line) {
			struct cell cell = sheet->cell(sheet, line - 1, i);

			page_put(page, i, page_format(page, type, &cell),
				 cell_color(i, type, &cell));
		} else if (page->widths[i]) {
			page_put(page, i, sheet->columns[i].title, STYLE_BOLD);
		}
	}
	output_char(page->output, '\n');
}

void sheet_write_text(struct output *output, const struct sheet *sheet,
		      const struct text_style *style)
{
	struct page page = { .output = output, .sheet = sheet, .style = style };

	page_lay_out(&page);
	for (size_t line = 0; line <= sheet->row_count && !output->errnum; line++)
		page_write_line(&page, line);
	buffer_deinit(&page.text);
}
