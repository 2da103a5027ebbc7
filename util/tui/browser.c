/* The browser's frames, and its main loop. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "util/base/escape.h"
#include "util/base/file.h"
#include "util/base/units.h"
#include "util/output/summary.h"
#include "util/tui/state.h"

/* A screen with fewer lines has no title, or no tabs. */
#define LEAST_HEIGHT_FOR_TITLE 5
#define LEAST_HEIGHT_FOR_TABS 8
#define LEAST_COMMAND_WIDTH 12
#define GAP "  "
#define CURRENT_TAB STYLE_YELLOW STYLE_BOLD STYLE_UNDERLINE
/* No signal tells a job in the background that it has been brought back. */
#define BACKGROUND_POLL_MS 100

const enum view_kind browser_tabs[VIEW_KINDS] = { VIEW_FUNCTION, VIEW_TREE, VIEW_CALLER,
						  VIEW_BLOCK,	 VIEW_LINE, VIEW_LOOP,
						  VIEW_EDGE,	 VIEW_DSO,  VIEW_THREAD };

/* Without colours, the canvas still shows what is bold. */
struct text_style browser_style(const struct browser *browser)
{
	return (struct text_style){ .color = true,
				    .unicode = browser->screen->style.unicode,
				    .width = screen_width(browser->screen) };
}

void browser_tell(struct browser *browser, struct error *error)
{
	if (!error)
		return;
	free(browser->message);
	browser->message =
		xasprintf("%s%s%s", error->message, error->hint ? "; " : "", error->hint ?: "");
	error_destroy(error);
}

struct table_pane *browser_table(struct browser *browser)
{
	struct table_pane *table = &browser->tables[browser->view];

	if (!table->view && !table->problem)
		browser_announce(browser, "Ranking");
	table_pane_update(table, &browser->scope.filter);
	return table;
}

/* The head of a frame. */

static void describe_total(struct buffer *text, const struct profile *profile)
{
	AUTO_FREE char *total = weight_text(profile, profile_weight(profile));

	buffer_printf(text, "%s, ", total);
	if (profile_has_gaps(profile))
		buffer_printf(text, "not exact (i)");
	else if (!profile_is_exact(profile))
		buffer_printf(text, "an estimate");
	else if (weight_is_timed(profile->weight_kind))
		buffer_printf(text, "by the trace's clock (i)");
	else if (profile->calls.forms && !profile_has_exact_stacks(profile))
		buffer_printf(text, "exact but for stacks (i)");
	else
		buffer_printf(text, "exact");
}

static void describe_scope(struct buffer *text, const struct browser *browser)
{
	const struct scope *scope = &browser->scope;
	double limit = browser->tables[browser->view].options.percent_limit;

	if (scope->tid != ALL_THREADS)
		buffer_printf(text, " [thread %d]", scope->tid);
	if (scope->snapshot)
		buffer_printf(text, " [snapshot %u]", scope->snapshot);
	if (scope->filter.image)
		buffer_printf(text, " [%s]", scope->image_name);
	if (*scope->filter.text)
		buffer_printf(text, " [/%s]", scope->filter.text);
	if (limit > 0)
		buffer_printf(text, " [from %g%%]", limit);
	if (browser->choice.shows_inlined)
		buffer_printf(text, " [inlined]");
}

static void write_title(struct output *output, const struct browser *browser,
			const struct text_style *style)
{
	const struct profile *profile = browser->source->profile;
	AUTO_FREE char *command = xstrdup(profile->recording->command ?: "");
	CLEANUP(buffer_deinit) struct buffer text = { 0 };

	buffer_printf(&text, " ");
	describe_total(&text, profile);
	describe_scope(&text, browser);
	output_string(output, LINE_TITLE STYLE_BOLD);

	size_t used = escape_text(output, buffer_string(&text)) + strlen(GAP " ");
	size_t room = style->width - min_u64(style->width, used);

	for (char *next = command; (next = strpbrk(next, "\n\t"));)
		*next = ' ';
	if (room >= LEAST_COMMAND_WIDTH) {
		output_string(output, STYLE_PLAIN GAP);
		output_repeat(output, ' ', room - min_u64(room, escape_text_width(command)));
		output_fitted(output, command, room, style);
	}
	output_char(output, '\n');
}

/* Where they do not fit, only the current one has its name. */
static void write_tabs(struct output *output, const struct browser *browser, size_t width)
{
	size_t needed = 0;

	for (size_t tab = 0; tab < VIEW_KINDS; tab++)
		needed += strlen(" 1 ") + strlen(view_names[tab]) + strlen(" ");
	for (size_t tab = 0; tab < VIEW_KINDS; tab++) {
		bool is_current = browser_tabs[tab] == browser->view;

		output_printf(output, " %s%zu", is_current ? CURRENT_TAB : STYLE_CYAN, tab + 1);
		if (is_current || needed <= width)
			output_printf(output, "%s %s" STYLE_PLAIN " ",
				      is_current ? "" : STYLE_PLAIN, view_names[browser_tabs[tab]]);
		output_string(output, STYLE_PLAIN);
	}
	output_char(output, '\n');
}

/* The foot of a frame. */

struct key_hint {
	const char *key, *action;
};

/* The most needed come first, and a zeroed one is last. */
static const struct key_hint *browser_hints(const struct browser *browser)
{
	static const struct key_hint table[] = {
		{ "?", "keys" },   { "q", "quit" },   { "Enter", "code" },
		{ "/", "filter" }, { "Tab", "view" }, { "< >", "sort" },
		{ "t", "thread" }, { "w", "weight" }, { 0 },
	};
	static const struct key_hint functions[] = {
		{ "?", "keys" },     { "q", "quit" },	{ "Enter", "code" }, { "+", "callees" },
		{ "c", "callers" },  { "/", "filter" }, { "Tab", "view" },   { "< >", "sort" },
		{ "x", "children" }, { "t", "thread" }, { "w", "weight" },   { 0 },
	};
	static const struct key_hint tree[] = {
		{ "?", "keys" },	{ "q", "quit" },   { "Enter", "code" },
		{ "+", "open" },	{ "/", "filter" }, { "Tab", "view" },
		{ "E C", "all, none" }, { "< >", "sort" }, { 0 },
	};
	static const struct key_hint zoom[] = {
		{ "?", "keys" },
		{ "q", "quit" },
		{ "Enter", "zoom in" },
		{ "/", "filter" },
		{ "Tab", "view" },
		{ "< >", "sort" },
		{ 0 },
	};
	static const struct key_hint code[] = {
		{ "?", "keys" },       { "Esc", "back" },
		{ "Enter", "follow" }, { "Tab", "next hottest" },
		{ "/", "search" },     { "s", "source" },
		{ "q", "table" },      { 0 },
	};
	static const struct key_hint menu[] = {
		{ "Enter", "choose" }, { "Esc", "back" }, { "/", "search" }, { 0 }
	};
	static const struct key_hint *const views[VIEW_KINDS] = {
		[VIEW_FUNCTION] = functions, [VIEW_CALLER] = functions, [VIEW_TREE] = tree,
		[VIEW_DSO] = zoom,	     [VIEW_THREAD] = zoom,
	};

	if (browser->page.kind)
		return browser->page.choices.count ? menu : menu + 1;
	return browser->code.is_open ? code : views[browser->view] ?: table;
}

static const struct scroll *browser_scroll(const struct browser *browser)
{
	if (browser->page.kind)
		return &browser->page.pager.scroll;
	return browser->code.is_open ? &browser->code.pager.scroll :
				       &browser->tables[browser->view].scroll;
}

static void write_hints(struct output *output, const struct browser *browser, size_t width)
{
	const struct scroll *scroll = browser_scroll(browser);
	AUTO_FREE char *place =
		xasprintf(" %s/%s ", format_count(min_u64(scroll->cursor + 1, scroll->count)).text,
			  format_count(scroll->count).text);
	size_t used = strlen(place);

	for (const struct key_hint *hint = browser_hints(browser); hint->key; hint++) {
		size_t size = strlen(hint->key) + strlen(hint->action) + strlen(GAP " ");

		if (used + size > width)
			break;
		output_printf(output, " " STYLE_BOLD STYLE_CYAN "%s" STYLE_PLAIN " %s ", hint->key,
			      hint->action);
		used += size;
	}
	output_repeat(output, ' ', width - min_u64(width, used));
	output_printf(output, "%s\n", place);
}

/* If it is too long, its end is shown. */
static void write_prompt(struct output *output, const struct browser *browser, size_t width)
{
	static const char *const labels[] = { [PROMPT_FILTER] = "Filter: ",
					      [PROMPT_SEARCH] = "Search: ",
					      [PROMPT_LIMIT] = "Least share, in percent: " };
	const char *label = labels[browser->prompt], *typed = browser->typed;

	while (*typed &&
	       (continues_character(*typed) || strlen(label) + escape_text_width(typed) >= width))
		typed++;
	output_printf(output, STYLE_BOLD "%s" STYLE_PLAIN, label);
	escape_text(output, typed);
	output_string(output, STYLE_REVERSE " \n");
}

/* Frames. */

/* The @footer, of @footer_lines, takes the last lines of the screen, over the picture. */
static void browser_show(struct browser *browser, const char *footer, size_t footer_lines)
{
	size_t height = screen_height(browser->screen);
	const char *rest = output_text(&browser->picture);
	CLEANUP(output_close_memory) struct output frame;

	output_open_memory(&frame);
	for (size_t left = height - min_u64(footer_lines, height - 1); left; left--) {
		const char *end = strchrnul(rest, '\n');

		output_bytes(&frame, rest, end - rest);
		output_char(&frame, '\n');
		rest = end + !!*end;
	}
	output_string(&frame, footer);
	screen_show(browser->screen, output_text(&frame));
}

void browser_announce(struct browser *browser, const char *activity)
{
	AUTO_FREE char *footer =
		xasprintf(STYLE_DIM " %s%s\n", activity, style_ellipsis(&browser->screen->style));

	if (screen_is_ready(browser->screen))
		browser_show(browser, footer, 1);
}

static void browser_paint(struct browser *browser)
{
	const struct text_style style = browser_style(browser);
	size_t screen_lines = screen_height(browser->screen);
	bool is_covered = browser->page.kind || browser->code.is_open;
	struct table_pane *table = is_covered ? NULL : browser_table(browser);
	bool has_title = screen_lines >= LEAST_HEIGHT_FOR_TITLE;
	bool has_tabs = screen_lines >= LEAST_HEIGHT_FOR_TABS && table;
	size_t height = screen_lines - has_title - has_tabs - (screen_lines > 1);
	struct output *picture = &browser->picture;

	picture->used = 0;
	if (has_title)
		write_title(picture, browser, &style);
	if (has_tabs)
		write_tabs(picture, browser, style.width);
	if (table)
		table_pane_write(picture, table, &style, height);
	else if (browser->page.kind)
		pager_write(picture, &browser->page.pager, height, NULL, NULL);
	else
		code_pane_write(picture, &browser->code, height);
}

static void browser_draw(struct browser *browser)
{
	size_t width = screen_width(browser->screen), lines = 1;
	CLEANUP(output_close_memory) struct output footer;

	browser_paint(browser);

	AUTO_FREE char *notices = screen_read_notices(browser->screen);

	if (notices && !browser->message)
		browser->message = xstrdup(notices);
	output_open_memory(&footer);
	if (browser->prompt)
		write_prompt(&footer, browser, width);
	else if (browser->message)
		lines = output_wrapped(&footer, STYLE_YELLOW STYLE_BOLD, browser->message, width);
	else
		write_hints(&footer, browser, width);
	browser_show(browser, output_text(&footer), lines);
}

/* The main loop. Signals that end the process are not its concern: the screen sees to them. */

static void browser_init(struct browser *browser, struct screen *screen,
			 struct profile_source *source, const struct view_options *options)
{
	const struct profile *profile = source->profile;

	*browser = (struct browser){
		.screen = screen,
		.source = source,
		.choice = { ALL_THREADS, 0, profile->weight_kind, profile->shows_inlined },
		.scope.tid = ALL_THREADS,
		.view = options->kind,
	};
	browser->code.style = browser_style(browser);
	output_open_memory(&browser->picture);
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++) {
		struct view_options own = *options;

		own.kind = kind;
		own.sort = kind == options->kind ? own.sort : NULL;
		own.children &= kind == VIEW_FUNCTION || kind == VIEW_CALLER;
		if (kind == VIEW_THREAD)
			own.dsos = own.symbols = NULL;
		table_pane_init(&browser->tables[kind], source, &own);
	}
}

static void browser_deinit(struct browser *browser)
{
	browser_page_close(&browser->page);
	code_pane_deinit(&browser->code);
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++)
		table_pane_deinit(&browser->tables[kind]);
	array_deinit(&browser->earlier);
	output_close_memory(&browser->picture);
	free(browser->message);
}

/* Keys that have piled up are obeyed without a frame for each. */
static void browser_obey_keys(struct browser *browser)
{
	for (int key; !browser->has_quit && (key = screen_read_key(browser->screen));) {
		if (key < 0)
			browser->has_quit = true;
		else
			browser_obey(browser, key);
	}
}

/* Returns whether the screen needs another frame. */
static bool browser_wait(struct browser *browser, int signal_fd)
{
	struct screen *screen = browser->screen;
	short events = (screen->is_taken ? POLLIN : 0) | (screen->pending.size ? POLLOUT : 0);
	struct pollfd sources[] = { { signal_fd, POLLIN, 0 }, { screen->fd, events, 0 } };
	struct signalfd_siginfo info;

	poll(sources, ARRAY_SIZE(sources), screen->is_taken ? -1 : BACKGROUND_POLL_MS);
	if (sources[0].revents && read(signal_fd, &info, sizeof(info)) > 0) {
		if (info.ssi_signo == SIGTSTP)
			screen_suspend(screen);
		else if (info.ssi_signo == SIGCONT)
			screen_take(screen);
		return true;
	}
	browser->has_quit = sources[1].revents & (POLLHUP | POLLERR);
	browser_obey_keys(browser);
	return sources[1].revents & POLLIN;
}

static void browser_loop(struct browser *browser, int signal_fd)
{
	struct screen *screen = browser->screen;

	for (bool is_stale = true; !browser->has_quit && !screen->errnum;) {
		if (!screen->is_taken) {
			screen_take(screen);
			is_stale = true;
		}
		screen_flush(screen, 0);
		if (is_stale && screen_is_ready(screen)) {
			browser_draw(browser);
			is_stale = false;
		}
		is_stale |= browser_wait(browser, signal_fd);
	}
	screen_give_back(screen);
}

static struct error *browser_serve(struct browser *browser)
{
	struct sigaction stop;
	sigset_t set, mask;

	sigemptyset(&set);
	sigaddset(&set, SIGWINCH);
	sigaddset(&set, SIGCONT);
	if (!sigaction(SIGTSTP, NULL, &stop) && stop.sa_handler != SIG_IGN)
		sigaddset(&set, SIGTSTP);

	AUTO_CLOSE int signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

	if (signal_fd < 0)
		return error_errno(errno, "cannot receive signals");
	sigaddset(&set, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &set, &mask);
	browser_loop(browser, signal_fd);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	/* A terminal that was closed is no failure. */
	if (browser->screen->errnum && browser->screen->errnum != EIO)
		return error_errno(browser->screen->errnum, "cannot write to the terminal");
	return NULL;
}

struct error *browser_run(struct screen *screen, struct profile_source *source,
			  const struct view_options *options)
{
	CLEANUP(browser_deinit) struct browser browser;

	browser_init(&browser, screen, source, options);
	/* What is wrong with the command line is said as without --tui. */
	TRY(table_pane_prepare(&browser.tables[options->kind]));
	return browser_serve(&browser);
}
