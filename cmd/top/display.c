#include "cmd/top/display.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cmd/common/command.h"
#include "cmd/common/destination.h"
#include "util/base/file.h"
#include "util/base/units.h"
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

#define KEPT_SIZE (64 * KIB)

void transcript_init(struct transcript *transcript)
{
	*transcript = (struct transcript){ .read_fd = -1, .write_fd = -1 };
}

void transcript_deinit(struct transcript *transcript)
{
	file_close(&transcript->read_fd);
	file_close(&transcript->write_fd);
	buffer_deinit(&transcript->text);
}

struct error *transcript_open(struct transcript *transcript)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return error_errno(errno, "cannot make a pipe");
	transcript->read_fd = ends[0];
	transcript->write_fd = ends[1];
	return NULL;
}

/* Drops whole lines where it can. */
static void transcript_trim(struct transcript *transcript)
{
	struct buffer *text = &transcript->text;
	const uint8_t *start = text->bytes + text->size - KEPT_SIZE;
	const uint8_t *line_end = memchr(start, '\n', KEPT_SIZE - 1);
	size_t excess = (line_end ? line_end + 1 : start) - text->bytes;

	buffer_consume(text, excess);
	transcript->dropped += excess;
}

void transcript_read(struct transcript *transcript)
{
	struct buffer *text = &transcript->text;
	int waiting;

	if (transcript->read_fd < 0 || ioctl(transcript->read_fd, FIONREAD, &waiting) || !waiting)
		return;

	ssize_t size = read(transcript->read_fd, buffer_extend(text, waiting), waiting);

	text->size -= waiting - (size > 0 ? size : 0);
	if (text->size > KEPT_SIZE)
		transcript_trim(transcript);
}

static bool ends_line(uint8_t byte)
{
	return byte == '\n' || byte == '\r';
}

char *transcript_last_line(const struct transcript *transcript)
{
	const uint8_t *text = transcript->text.bytes;
	size_t end = transcript->text.size;

	while (end && ends_line(text[end - 1]))
		end--;

	size_t start = end;

	while (start && !ends_line(text[start - 1]))
		start--;
	return xstrndup(end ? (const char *)text + start : "", end - start);
}

void transcript_print(const struct transcript *transcript)
{
	const struct buffer *text = &transcript->text;

	if (transcript->dropped)
		notify(&stderr_notifier, "the first %s of the command's output were not kept",
		       format_size(transcript->dropped).text);
	error_destroy(file_write_all(STDERR_FILENO, "standard error", text->bytes, text->size));
	if (text->size && text->bytes[text->size - 1] != '\n')
		error_destroy(file_write_all(STDERR_FILENO, "standard error", "\n", 1));
}

#define DEFAULT_PLAIN_ROWS 20
#define FALLBACK_TERMINAL "xterm"

static void describe_target(struct buffer *text, const struct top_options *options)
{
	array_for_each(word, &options->recording)
		buffer_printf(text, "%s%s", text->size ? " " : "", *word);
	for (char **word = options->command; word && *word; word++)
		buffer_printf(text, "%s%s", text->size ? " " : "", *word);
}

/* A terminal that ncurses does not know is taken for the commonest. Else frames stay plain. */
static void display_make_full(struct display *display)
{
	const char *const types[] = { getenv("TERM") ?: FALLBACK_TERMINAL, FALLBACK_TERMINAL };

	for (size_t i = 0; i < ARRAY_SIZE(types) && !screen_is_full(&display->screen); i++)
		error_destroy(screen_make_full(&display->screen, types[i],
					       terminal_style(STDOUT_FILENO)));
}

void display_init(struct display *display, const struct top_options *options)
{
	*display = (struct display){ .settings.view = options->view, .rows = options->rows };
	screen_init(&display->screen);
	if (!options->plain && terminal_is_capable(STDOUT_FILENO))
		display_make_full(display);
	transcript_init(&display->transcript);
	ranking_init(&display->shown);
	ranking_init(&display->news);
	describe_target(&display->target, options);
	display->settings.target = buffer_string(&display->target);
	display->is_stale = screen_is_full(&display->screen);
}

void display_deinit(struct display *display)
{
	screen_deinit(&display->screen);
	transcript_deinit(&display->transcript);
	ranking_deinit(&display->shown);
	ranking_deinit(&display->news);
	buffer_deinit(&display->target);
}

void display_advance(struct display *display)
{
	if (display->settings.is_paused)
		return;
	display->settings.is_idle = !display->news.heat.total;
	if (!display->settings.is_idle)
		ranking_cool(&display->shown);
	ranking_merge(&display->shown, &display->news);
	display->is_stale = true;
}

void display_obey(struct display *display, int key)
{
	struct frame_settings *settings = &display->settings;

	switch (key) {
	case 'f':
		settings->view = RANKING_FUNCTION;
		break;
	case 'b':
		settings->view = RANKING_BLOCK;
		break;
	case 'd':
		settings->view = RANKING_DSO;
		break;
	case '\t':
		settings->view = (settings->view + 1) % RANKING_VIEWS;
		break;
	case 's':
		settings->by_total = !settings->by_total;
		break;
	case 'p':
	case ' ':
		settings->is_paused = !settings->is_paused;
		if (display->news.heat.total)
			display_advance(display);
		break;
	case 'r':
		ranking_clear(&display->shown);
		ranking_clear(&display->news);
		break;
	}
	display->is_stale = true;
}

static void display_draw(struct display *display)
{
	struct screen *screen = &display->screen;
	struct frame_settings settings = display->settings;
	CLEANUP(output_close_memory) struct output text;
	AUTO_FREE char *last_output = transcript_last_line(&display->transcript);
	uint64_t room = max_u64(screen_height(screen), FRAME_HEAD_LINES) - FRAME_HEAD_LINES;

	settings.style = terminal_style(STDOUT_FILENO);
	settings.row_limit = display->rows ?: DEFAULT_PLAIN_ROWS;
	if (screen->is_taken) {
		settings.style.unicode = screen->style.unicode;
		settings.row_limit = min_u64(display->rows ?: room, room);
		settings.last_output = settings.is_paused ? "" : last_output;
	} else if (screen_is_full(screen) && !display->rows) {
		settings.row_limit = min_u64(settings.row_limit, room);
	}
	output_open_memory(&text);
	frame_write(&text, &display->shown, &settings);
	screen_show(screen, output_text(&text));
	display->is_stale = false;
}

void display_refresh(struct display *display)
{
	screen_flush(&display->screen, 0);
	if (display->is_stale && screen_is_ready(&display->screen))
		display_draw(display);
}

struct error *display_conclude(struct display *display)
{
	struct screen *screen = &display->screen;

	screen_flush(screen, -1);
	transcript_read(&display->transcript);
	transcript_print(&display->transcript);
	ranking_merge(&display->shown, &display->news);
	display->settings = (struct frame_settings){ .target = display->settings.target,
						     .view = display->settings.view,
						     .by_total = true,
						     .is_last = true };
	if (display->shown.source)
		display_draw(display);
	screen_flush(screen, -1);
	/* A reader that has seen enough, or a terminal that was closed, is no failure. */
	if (screen->errnum && screen->errnum != EPIPE && screen->errnum != EIO)
		return error_errno(screen->errnum, "cannot write standard output");
	return NULL;
}
