#include "cmd/top/display.h"

#include <errno.h>
#include <unistd.h>

#include "cmd/common/terminal.h"

#define DEFAULT_PLAIN_ROWS 20

static void describe_target(struct buffer *text, const struct top_options *options)
{
	array_for_each(word, &options->recording)
		buffer_printf(text, "%s%s", text->size ? " " : "", *word);
	for (char **word = options->command; word && *word; word++)
		buffer_printf(text, "%s%s", text->size ? " " : "", *word);
}

void display_init(struct display *display, const struct top_options *options)
{
	*display = (struct display){ .settings.view = options->view, .rows = options->rows };
	screen_init(&display->screen, options->plain);
	transcript_init(&display->transcript);
	ranking_init(&display->shown);
	ranking_init(&display->news);
	describe_target(&display->target, options);
	display->settings.target = buffer_string(&display->target);
	display->is_stale = display->screen.is_full;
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
		settings.row_limit = min_u64(display->rows ?: room, room);
		settings.last_output = settings.is_paused ? "" : last_output;
	} else if (screen->is_full && !display->rows) {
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
