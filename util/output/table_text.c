/* A table for people: aligned, and fitted to the terminal. */
#include "util/base/escape.h"
#include "util/output/cell_text.h"

#define SCOPE "::"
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
	const struct report_table *table;
	const struct text_style *style;
	size_t widths[REPORT_TABLE_MAX_COLUMNS]; /* 0 for a column that is left out */
	size_t gap;
	bool folds;  /* template arguments are left out */
	size_t owed; /* spaces, which are written only if something follows them */
	struct buffer text;
};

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
	cell_format(&page->text, type, cell, page->style->unicode);
	if (page->folds && column_is_name(type))
		page_fold_text(page);
	return buffer_string(&page->text);
}

static size_t page_measure(struct page *page, size_t index)
{
	const struct report_table *table = page->table;
	const struct column *column = &table->columns[index];
	bool is_used = !table->row_count;
	size_t width = column->type == COLUMN_BAR ? BAR_WIDTH : strlen(column->title);

	for (size_t row = 0; row < table->row_count; row++) {
		struct cell cell = table->cell(table, row, index);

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

	for (size_t i = 0; i < page->table->column_count; i++)
		width += page->widths[i] ? page->widths[i] + page->gap : 0;
	return !page->style->width || width <= page->style->width + page->gap;
}

/* Narrows the widest names, but not below @least. Returns whether the page fits then. */
static bool page_narrow(struct page *page, size_t least)
{
	while (!page_fits(page)) {
		size_t *widest = &least;

		for (size_t i = page->table->column_count; i--;) {
			if (column_is_name(page->table->columns[i].type) &&
			    page->widths[i] > *widest)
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

	for (size_t i = 0; i < page->table->column_count; i++) {
		if (page->widths[i] && page->table->columns[i].spare_rank > rank) {
			rank = page->table->columns[i].spare_rank;
			spared = i;
		}
	}
	if (rank)
		page->widths[spared] = 0;
	return rank;
}

static void page_measure_all(struct page *page)
{
	for (size_t i = 0; i < page->table->column_count; i++)
		page->widths[i] = page->table->columns[i].title ? page_measure(page, i) : 0;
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
	for (size_t i = 0; i < page->table->column_count && !page_fits(page); i++) {
		if (page->table->columns[i].type == COLUMN_PATH)
			page->widths[i] = min_u64(page->widths[i], FAIR_PATH_WIDTH);
	}
	for (;;) {
		struct page narrowed = *page;

		if (page_narrow(&narrowed, FAIR_NAME_WIDTH) || !page_drop_column(page))
			break;
	}
	page_narrow(page, LEAST_NAME_WIDTH);
}

/* The longest end of a qualified @name that starts with an identifier and is within @width. */
static const char *qualified_tail(const char *name, size_t width)
{
	for (const char *tail = name; (tail = strstr(tail, SCOPE));) {
		tail += strlen(SCOPE);
		if (!strchr("<{", *tail) && escape_text_width(tail) <= width)
			return tail;
	}
	return NULL;
}

/* A name that is too wide loses its outer scopes, or else its middle. Returns the width written. */
static size_t page_write_fitted(struct page *page, enum column_type type, const char *text,
				size_t width)
{
	const char *mark = style_ellipsis(page->style);
	bool is_symbol = type == COLUMN_TEXT || type == COLUMN_PLACE;
	const char *tail = is_symbol && escape_text_width(text) > width ?
				   qualified_tail(text, width - escape_text_width(mark)) :
				   NULL;

	if (!tail)
		return output_fitted(page->output, text, width, page->style);

	size_t written = escape_text(page->output, mark);

	return written + escape_text(page->output, tail);
}

static void page_put(struct page *page, size_t index, const char *text, const char *color)
{
	enum column_type type = page->table->columns[index].type;
	size_t width = page->widths[index];
	bool is_left = column_is_name(type) || type == COLUMN_BAR;
	size_t used = is_left ? 0 : width - min_u64(width, strlen(text));
	bool has_color = color && page->style->color;

	if (!*text) {
		page->owed += width + page->gap;
		return;
	}
	output_repeat(page->output, ' ', page->owed + used);
	output_style(page->output, has_color, color);
	used += page_write_fitted(page, type, text, page->style->width ? width : SIZE_MAX);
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
	const struct report_table *table = page->table;

	page->owed = 0;
	for (size_t i = 0; i < table->column_count; i++) {
		enum column_type type = table->columns[i].type;

		if (page->widths[i] && line) {
			struct cell cell = table->cell(table, line - 1, i);

			page_put(page, i, page_format(page, type, &cell),
				 cell_color(i, type, &cell));
		} else if (page->widths[i]) {
			page_put(page, i, table->columns[i].title, STYLE_BOLD);
		}
	}
	output_char(page->output, '\n');
}

void report_table_write_text(struct output *output, const struct report_table *table,
			     const struct text_style *style)
{
	struct page page = { .output = output, .table = table, .style = style };

	page_lay_out(&page);
	for (size_t line = 0; line <= table->row_count && !output->errnum; line++)
		page_write_line(&page, line);
	buffer_deinit(&page.text);
}
