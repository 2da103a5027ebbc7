/* A report table as JSON and CSV, and then as text. */
#include "util/output/table.h"

#include <inttypes.h>
#include <stdio.h>

#include "util/base/escape.h"
#include "util/base/units.h"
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
			     type == COLUMN_PERCENT || type == COLUMN_RATE ? PERCENT_SCALE :
									     REAL_SCALE);
	else if (type == COLUMN_FRAMES)
		(fields_is_json(fields) ? json_frames : csv_frames)(fields, key, cell);
	else if (type == COLUMN_ADDRESS)
		fields_hex(fields, key, cell->number);
	else if (type == COLUMN_FLAG)
		fields_bool(fields, key, cell->number);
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

/* A table for people: aligned, and fitted to the terminal. */

#define BAR_WIDTH 8
#define EIGHTHS 8

static inline bool column_is_name(enum column_type type)
{
	return column_is_text(type) || type == COLUMN_FRAMES || type == COLUMN_PLACE ||
	       type == COLUMN_SOURCE || type == COLUMN_NESTED;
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
		location_format(text, &(struct location){ .address = cell->number,
							  .offset = cell->number,
							  .label = cell->text });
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
	case COLUMN_FLAG:
		buffer_printf(text, "%s", cell->number ? "yes" : "");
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
	case COLUMN_RATE:
		buffer_printf(text, "%.2f", cell->real);
		break;
	case COLUMN_DURATION:
		buffer_printf(text, "%s", format_duration(cell->real).text);
		break;
	default:
		buffer_printf(text, "%" PRIu64, cell->number);
	}
}

/* Adds @cell, which is known, to @text. Names are not escaped yet. */
static void cell_format(struct buffer *text, enum column_type type, const struct cell *cell,
			bool unicode)
{
	if (type == COLUMN_BAR)
		format_bar(text, cell->real, unicode);
	else if (column_is_name(type))
		format_name(text, type, cell);
	else
		format_number(text, type, cell);
}

bool report_table_row_has(const struct report_table *table, size_t row, const char *text,
			  struct buffer *scratch)
{
	for (size_t i = 0; i < table->column_count; i++) {
		enum column_type type = table->columns[i].type;

		if (!table->columns[i].title || !(column_is_name(type) || type == COLUMN_NUMBER))
			continue;

		struct cell cell = table->cell(table, row, i);

		if (!cell.is_known)
			continue;
		scratch->size = 0;
		cell_format(scratch, type, &cell, false);
		if (strcasestr(buffer_string(scratch), text))
			return true;
	}
	return false;
}

#define SCOPE "::"
#define WIDE_GAP 2
/* Names are cut to the first width before a column is given up, and then to the second. */
#define FAIR_NAME_WIDTH 18
#define LEAST_NAME_WIDTH 8
#define FAIR_PATH_WIDTH 12
/* The indentation of one level of a tree; the room that a tree gets for it; the most there is. */
#define INDENT_WIDTH 2
#define FAIR_INDENT 24
#define MAX_INDENT 80
/* In a window the user opens a tree as deep as it goes. */
#define FAIR_WINDOW_INDENT 40
/* Where nothing is cut, a longer name pushes the rest of its own line only. */
#define MAX_PADDED_WIDTH 60
#define HOT_PERCENT 5.0
#define WARM_PERCENT 0.5

struct table_layout {
	struct output *output;
	const struct report_table *table;
	const struct text_style *style;
	struct table_window *window;		 /* or NULL */
	size_t widths[REPORT_TABLE_MAX_COLUMNS]; /* 0 for a column that is left out */
	size_t gap;
	bool folds;  /* template arguments are left out */
	size_t owed; /* spaces, which are written only if something follows them */
	struct buffer text;
};

static void layout_fold_text(struct table_layout *layout)
{
	AUTO_FREE char *folded =
		name_fold(buffer_string(&layout->text), style_ellipsis(layout->style));

	layout->text.size = 0;
	buffer_printf(&layout->text, "%s", folded);
}

static const char *layout_format(struct table_layout *layout, enum column_type type,
				 const struct cell *cell)
{
	if (!cell->is_known)
		return "";
	layout->text.size = 0;
	cell_format(&layout->text, type, cell, layout->style->unicode);
	if (layout->folds && column_is_name(type))
		layout_fold_text(layout);
	return buffer_string(&layout->text);
}

static size_t layout_hidden_depth(const struct table_layout *layout)
{
	return layout->window ? layout->window->hidden_depth : 0;
}

static size_t layout_indent(const struct table_layout *layout, enum column_type type,
			    const struct cell *cell)
{
	return type == COLUMN_NESTED ? INDENT_WIDTH * (cell->number - layout_hidden_depth(layout)) :
				       0;
}

static size_t layout_measure(struct table_layout *layout, size_t index)
{
	const struct report_table *table = layout->table;
	const struct column *column = &table->columns[index];
	bool is_used = !table->row_count && !layout->window;
	size_t width = column->type == COLUMN_BAR ? BAR_WIDTH : strlen(column->title);

	for (size_t row = 0; row < table->row_count; row++) {
		struct cell cell = table->cell(table, row, index);

		is_used |= cell.is_known;
		width = max_u64(width, layout_indent(layout, column->type, &cell) +
					       escape_text_width(
						       layout_format(layout, column->type, &cell)));
	}
	if (!is_used)
		return 0;
	if (layout->style->width)
		return width;
	return min_u64(width, MAX_PADDED_WIDTH + (column->type == COLUMN_NESTED ? MAX_INDENT : 0));
}

static bool layout_fits(const struct table_layout *layout)
{
	size_t width = 0;

	for (size_t i = 0; i < layout->table->column_count; i++)
		width += layout->widths[i] ? layout->widths[i] + layout->gap : 0;
	return !layout->style->width || width <= layout->style->width + layout->gap;
}

/* Narrows the widest names, but not below @least. Returns whether the layout fits then. */
static bool layout_narrow(struct table_layout *layout, size_t least)
{
	while (!layout_fits(layout)) {
		size_t *widest = NULL, excess = 0;

		for (size_t i = layout->table->column_count; i--;) {
			enum column_type type = layout->table->columns[i].type;
			bool spares_indent = type == COLUMN_NESTED && least == FAIR_NAME_WIDTH;
			size_t indent = layout->window ? FAIR_WINDOW_INDENT : FAIR_INDENT;
			size_t floor = least + (spares_indent ? indent : 0);

			if (column_is_name(type) && layout->widths[i] > floor + excess) {
				widest = &layout->widths[i];
				excess = *widest - floor;
			}
		}
		if (!widest)
			return false;
		*widest = max_u64(min_u64(*widest - 1, layout->style->width), *widest - excess);
	}
	return true;
}

static bool layout_marks(const struct table_layout *layout, size_t index)
{
	return layout->window && layout->window->marked == index;
}

/* Returns false if no column can be spared. */
static bool layout_drop_column(struct table_layout *layout)
{
	unsigned int rank = 0;
	size_t spared = 0;

	for (size_t i = 0; i < layout->table->column_count; i++) {
		if (layout->widths[i] && layout->table->columns[i].spare_rank > rank &&
		    !layout_marks(layout, i)) {
			rank = layout->table->columns[i].spare_rank;
			spared = i;
		}
	}
	if (rank)
		layout->widths[spared] = 0;
	return rank;
}

static void layout_measure_all(struct table_layout *layout)
{
	for (size_t i = 0; i < layout->table->column_count; i++) {
		layout->widths[i] = layout->table->columns[i].title ? layout_measure(layout, i) : 0;
		if (layout->window && layout->table->columns[i].title) {
			size_t *so_far = &layout->window->widths[layout->folds][i];

			layout->widths[i] = *so_far = max_u64(*so_far, layout->widths[i]);
		}
	}
}

static void layout_lay_out(struct table_layout *layout)
{
	layout->gap = WIDE_GAP;
	layout_measure_all(layout);
	layout->folds = layout->style->short_names || !layout_fits(layout);
	if (layout->folds)
		layout_measure_all(layout);
	if (!layout_fits(layout))
		layout->gap = 1;
	for (size_t i = 0; i < layout->table->column_count && !layout_fits(layout); i++) {
		if (layout->table->columns[i].type == COLUMN_PATH)
			layout->widths[i] = min_u64(layout->widths[i], FAIR_PATH_WIDTH);
	}
	for (;;) {
		struct table_layout narrowed = *layout;

		if (layout_narrow(&narrowed, FAIR_NAME_WIDTH) || !layout_drop_column(layout))
			break;
	}
	layout_narrow(layout, LEAST_NAME_WIDTH);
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
static size_t layout_write_fitted(struct table_layout *layout, enum column_type type,
				  const char *text, size_t width)
{
	const char *mark = style_ellipsis(layout->style);
	bool is_symbol = type == COLUMN_TEXT || type == COLUMN_PLACE || type == COLUMN_NESTED;
	const char *tail = is_symbol && escape_text_width(text) > width ?
				   qualified_tail(text, width - escape_text_width(mark)) :
				   NULL;

	if (!tail)
		return output_fitted(layout->output, text, width, layout->style);

	size_t written = escape_text(layout->output, mark);

	return written + escape_text(layout->output, tail);
}

/* Where the indentation would leave @text too little room, the level is a number. Returns the
 * width. */
static size_t layout_write_indent(struct table_layout *layout, size_t indent, const char *text,
				  size_t width)
{
	size_t room = min_u64(width - min_u64(width, FAIR_NAME_WIDTH), MAX_INDENT);
	struct short_text level = { "" };

	if (indent <= MAX_INDENT && indent + escape_text_width(text) <= width)
		room = indent;
	if (indent > room && room >= LEAST_NAME_WIDTH)
		snprintf(level.text, sizeof(level.text), "[%zu] ",
			 layout_hidden_depth(layout) + indent / INDENT_WIDTH);
	indent = min_u64(indent, room);
	output_repeat(layout->output, ' ', indent - strlen(level.text));
	output_string(layout->output, level.text);
	return indent;
}

static void layout_put(struct table_layout *layout, size_t index, const char *text, size_t indent,
		       const char *color)
{
	enum column_type type = layout->table->columns[index].type;
	size_t width = layout->widths[index];
	bool is_left = column_is_name(type) || type == COLUMN_BAR;
	size_t used = is_left ? 0 : width - min_u64(width, strlen(text));
	bool has_color = color && layout->style->color;

	if (!*text) {
		layout->owed += width + layout->gap;
		return;
	}
	output_repeat(layout->output, ' ', layout->owed + used);
	if (indent)
		used = indent = layout_write_indent(layout, indent, text, width);
	output_style(layout->output, has_color, color);
	used += layout_write_fitted(
		layout, type, text,
		layout->style->width || layout->style->short_names ? width - indent : SIZE_MAX);
	output_style(layout->output, has_color, STYLE_PLAIN);
	layout->owed = width - min_u64(width, used) + layout->gap;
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
static void layout_write_line(struct table_layout *layout, size_t line)
{
	const struct report_table *table = layout->table;

	layout->owed = 0;
	for (size_t i = 0; i < table->column_count; i++) {
		enum column_type type = table->columns[i].type;

		if (layout->widths[i] && line) {
			struct cell cell = table->cell(table, line - 1, i);

			layout_put(layout, i, layout_format(layout, type, &cell),
				   layout_indent(layout, type, &cell), cell_color(i, type, &cell));
		} else if (layout->widths[i]) {
			layout_put(layout, i, table->columns[i].title, 0,
				   layout_marks(layout, i) ? STYLE_BOLD STYLE_UNDERLINE :
							     STYLE_BOLD);
		}
	}
	output_char(layout->output, '\n');
}

void report_table_write_text(struct output *output, const struct report_table *table,
			     const struct text_style *style)
{
	report_table_write_window(output, table, style, NULL);
}

void report_table_write_window(struct output *output, const struct report_table *table,
			       const struct text_style *style, struct table_window *window)
{
	struct table_layout layout = {
		.output = output, .table = table, .style = style, .window = window
	};

	layout_lay_out(&layout);
	if (window)
		window->is_measured = true;
	for (size_t line = 0; line <= table->row_count && !output->errnum; line++)
		layout_write_line(&layout, line);
	buffer_deinit(&layout.text);
}
