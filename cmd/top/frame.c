#include "cmd/top/frame.h"

#include "util/output/table.h"

#define LEAST_WIDTH 8
#define KEYS "q quit  p pause  r reset  s sort  f functions  b blocks  d images"

enum frame_column {
	RECENT,
	OVERALL,
	BAR,
	TOTAL,
	PLACE,
	FUNCTION,
	IMAGE,
	COLUMNS
};

struct top_frame {
	const struct ranking *ranking;
	const struct frame_settings *settings;
	const struct ranking_row *rows;
};

static double frame_rank(const struct top_frame *frame, const struct ranking_row *row)
{
	return frame->settings->by_total ? (double)row->heat.total : row->heat.recent;
}

static struct cell frame_cell(const struct report_table *table, size_t index, size_t column)
{
	const struct top_frame *frame = table->context;
	const struct ranking_row *row = &frame->rows[index];
	const struct heat *whole = &frame->ranking->heat;

	switch (column) {
	case RECENT:
		return cell_real(100 * row->heat.recent / whole->recent);
	case OVERALL:
		return cell_ratio(100 * (double)row->heat.total, whole->total);
	case BAR:
		return cell_real(frame_rank(frame, row) / frame_rank(frame, frame->rows));
	case TOTAL:
		return cell_number(row->heat.total);
	case PLACE:
		return (struct cell){ .is_known = true,
				      .text = row->symbol,
				      .number = row->offset };
	case FUNCTION:
		return cell_text(row->symbol ?: UNKNOWN_NAME);
	default:
		return cell_text(row->dso ?: UNKNOWN_NAME);
	}
}

static void write_rows(struct output *output, const struct ranking *ranking,
		       const struct frame_settings *settings)
{
	static const char *const units[WEIGHT_KINDS] = { "Instructions", "Samples", "Events" };
	enum ranking_view view = settings->view;
	AUTO_FREE struct ranking_row *rows = ranking_sorted(ranking, view, settings->by_total);
	struct top_frame frame = { ranking, settings, rows };
	const char *place = ranking->is_sampled ? "Address" : "Block";
	struct report_table table = {
		.columns = {
			[RECENT] = { NULL, settings->is_last ? NULL : "Recent", COLUMN_PERCENT, 0 },
			[OVERALL] = { NULL, "Overall", COLUMN_PERCENT, settings->by_total ? 0 : 2 },
			[BAR] = { NULL, "", COLUMN_BAR, 4 },
			[TOTAL] = { NULL, units[ranking->weight_kind], COLUMN_COUNT, 3 },
			[PLACE] = { NULL, view == RANKING_BLOCK ? place : NULL, COLUMN_PLACE, 0 },
			[FUNCTION] = { NULL, view == RANKING_FUNCTION ? "Function" : NULL,
				       COLUMN_TEXT, 0 },
			[IMAGE] = { NULL, "Image", COLUMN_PATH, view != RANKING_DSO },
		},
		.column_count = COLUMNS,
		.row_count = min_u64(settings->row_limit, ranking->rows[view].count),
		.cell = frame_cell,
		.context = &frame,
	};

	report_table_write_text(output, &table, &settings->style);
}

static void write_line(struct output *output, const struct text_style *style, const char *color,
		       const char *text)
{
	output_style(output, style->color, color);
	output_fitted(output, text, style->width ? max_u64(style->width, LEAST_WIDTH) : SIZE_MAX,
		      style);
	output_style(output, style->color, STYLE_PLAIN);
	output_char(output, '\n');
}

static void describe_source(struct buffer *text, const struct ranking *ranking)
{
	if (!ranking->source) {
		buffer_printf(text, "no samples or snapshots yet");
		return;
	}

	uint64_t count = ranking->is_sampled ? ranking->samples : ranking->snapshots;

	buffer_printf(text, "an estimate from %s %s%s of %s%s%s", format_count(count).text,
		      ranking->is_sampled ? "sample" : "snapshot", plural(count),
		      ranking->unit_label ?: "", ranking->unit_label ? " " : "", ranking->source);
	if (ranking->losses)
		buffer_printf(text, "; %s %s%s", format_count(ranking->losses).text,
			      ranking->is_sampled ? "lost sample" : "gap", plural(ranking->losses));
}

static void write_head(struct output *output, const struct ranking *ranking,
		       const struct frame_settings *settings)
{
	const struct text_style *style = &settings->style;
	const char *state = settings->is_paused ? " [paused]" : settings->is_idle ? " [idle]" : "";
	AUTO_FREE char *title =
		xasprintf("itrace top%s, %s: %s", state, settings->by_total ? "overall" : "recent",
			  settings->target);
	CLEANUP(buffer_deinit) struct buffer source = { 0 };

	describe_source(&source, ranking);
	write_line(output, style, STYLE_BOLD, title);
	write_line(output, style, STYLE_PLAIN, buffer_string(&source));
	if (settings->last_output) {
		write_line(output, style, STYLE_DIM, KEYS);
		write_line(output, style, STYLE_YELLOW, settings->last_output);
	}
}

void frame_write(struct output *output, const struct ranking *ranking,
		 const struct frame_settings *settings)
{
	write_head(output, ranking, settings);
	if (ranking->heat.total)
		write_rows(output, ranking, settings);
	if (!settings->last_output && !settings->is_last)
		output_char(output, '\n');
}
