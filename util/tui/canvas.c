#include "util/tui/canvas.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <sys/mman.h>
#include <wchar.h>

#include "util/base/dynamic.h"
#include "util/base/escape.h"
#include "util/base/file.h"

#define NCURSES_MAJOR 6
/* How long the rest of a key's sequence may take to follow its escape. */
#define ESCAPE_DELAY_MS 50
/* It ends a sequence that was only half written. */
#define CANCEL "\030"

/* clang-format off */
#define CURSES_FUNCTIONS(each) \
	each(newterm) each(delscreen) each(endwin) each(tigetstr) each(tiparm) \
	each(newwin) each(delwin) each(resize_term) each(wresize) each(clearok) each(leaveok) \
	each(curs_set) each(start_color) each(use_default_colors) each(init_pair) each(werase) \
	each(wmove) each(wattrset) each(waddnstr) each(wrefresh) each(keypad) each(meta) \
	each(nodelay) each(noecho) each(set_escdelay) each(wgetch) each(ungetch) each(typeahead)
/* clang-format on */

#define AS_MEMBER(name) DYNAMIC_MEMBER(name);
#define AS_FUNCTION(name) DYNAMIC_FUNCTION(curses, name),

struct libcurses {
	CURSES_FUNCTIONS(AS_MEMBER)
};

/* The numbers in STYLE_ sequences. */
enum style_code {
	CODE_PLAIN = 0,
	CODE_BOLD = 1,
	CODE_DIM = 2,
	CODE_UNDERLINE = 4,
	CODE_REVERSE = 7,
	CODE_BLACK = 30,
	CODE_WHITE = 37,
	CODE_CURSOR = 44,
	CODE_TITLE = 100,
};

/* The colour pairs before this one are a colour, from COLOR_BLACK on, on the usual background. */
#define FIRST_PAIR 1
#define CURSOR_PAIR (FIRST_PAIR + COLOR_WHITE + 1)

struct canvas {
	struct libcurses curses;
	FILE *output, *input;
	SCREEN *screen;
	WINDOW *window;
	unsigned int width, height;
	bool has_color, has_unicode;
};

static struct error *libcurses_load(struct libcurses *curses)
{
	const struct dynamic_function functions[] = { CURSES_FUNCTIONS(AS_FUNCTION) };

	return error_hint(
		dynamic_load("libncursesw", NCURSES_MAJOR, functions, ARRAY_SIZE(functions)),
		"a full screen needs ncurses; on Debian, install libncursesw6");
}

/* The user's locale may not be installed, as is common over ssh. */
static bool locale_take_utf8(void)
{
	return (setlocale(LC_CTYPE, "C.UTF-8") || setlocale(LC_CTYPE, "")) &&
	       !strcmp(nl_langinfo(CODESET), "UTF-8");
}

static void ignore_signal(UNUSED int signal)
{
}

/* ncurses takes over each of these signals that has no handler when it starts. */
static void canvas_start_curses(struct canvas *canvas, const char *type)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGTSTP, SIGWINCH };
	struct sigaction actions[ARRAY_SIZE(signals)];
	sigset_t all, mask;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &mask);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &(struct sigaction){ .sa_handler = ignore_signal },
			  &actions[i]);
	canvas->screen = canvas->curses.newterm(type, canvas->output, canvas->input);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &actions[i], NULL);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static bool canvas_start_colors(struct canvas *canvas)
{
	const struct libcurses *curses = &canvas->curses;

	if (curses->start_color() == ERR || curses->use_default_colors() == ERR)
		return false;
	for (short color = COLOR_BLACK; color <= COLOR_WHITE; color++)
		curses->init_pair((short)(FIRST_PAIR + color), color, -1);
	return curses->init_pair(CURSOR_PAIR, COLOR_WHITE, COLOR_BLUE) != ERR;
}

/* Moves what ncurses has written to @bytes, or drops it if that is NULL. */
static void canvas_collect(struct canvas *canvas, struct buffer *bytes)
{
	int fd = fileno(canvas->output);

	fflush(canvas->output);

	off_t size = lseek(fd, 0, SEEK_CUR);

	if (bytes && size > 0) {
		ssize_t got = pread(fd, buffer_extend(bytes, size), size, 0);

		bytes->size -= size - (got > 0 ? got : 0);
	}
	lseek(fd, 0, SEEK_SET);
}

static struct error *canvas_open(struct canvas *canvas, const char *type, int fd)
{
	const struct libcurses *curses = &canvas->curses;

	TRY(libcurses_load(&canvas->curses));
	canvas->output = fdopen(memfd_create("canvas", MFD_CLOEXEC), "w");
	canvas->input = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "r");
	if (!canvas->output || !canvas->input)
		return error_errno(errno, "cannot open the terminal");
	canvas_start_curses(canvas, type);
	if (!canvas->screen || !curses->tigetstr("cup"))
		return error_hint(
			error_create(canvas->screen ?
					     "a terminal of type '%s' cannot move its cursor" :
					     "the type of terminal '%s' is unknown",
				     type),
			"set TERM to the right one; most terminals work as TERM=xterm");
	canvas->window = curses->newwin(0, 0, 0, 0);
	if (!canvas->window)
		memory_exhausted();
	curses->noecho();
	curses->typeahead(-1);
	curses->set_escdelay(ESCAPE_DELAY_MS);
	curses->meta(canvas->window, true);
	curses->nodelay(canvas->window, true);
	curses->leaveok(canvas->window, true);
	return NULL;
}

struct error *canvas_create(const char *type, int fd, struct text_style *style,
			    struct canvas **created)
{
	struct canvas *canvas = xcalloc(1, sizeof(*canvas));

	canvas->has_unicode = style->unicode && locale_take_utf8();

	struct error *error = canvas_open(canvas, type, fd);

	if (error) {
		canvas_destroy(canvas);
		return error;
	}
	canvas->has_color = style->color && canvas_start_colors(canvas);
	canvas->curses.endwin();
	canvas_collect(canvas, NULL);
	style->color = canvas->has_color;
	style->unicode = canvas->has_unicode;
	*created = canvas;
	return NULL;
}

void canvas_destroy(struct canvas *canvas)
{
	if (!canvas)
		return;
	if (canvas->window)
		canvas->curses.delwin(canvas->window);
	if (canvas->screen)
		canvas->curses.delscreen(canvas->screen);
	if (canvas->input)
		fclose(canvas->input);
	if (canvas->output)
		fclose(canvas->output);
	free(canvas);
}

void canvas_enter(struct canvas *canvas, struct buffer *bytes)
{
	const struct libcurses *curses = &canvas->curses;

	curses->werase(canvas->window);
	curses->clearok(canvas->window, true);
	curses->wrefresh(canvas->window);
	curses->curs_set(0);
	curses->keypad(canvas->window, true);
	/* ncurses has just taken its size from LINES and COLUMNS, if those are set. */
	canvas->width = canvas->height = 0;
	canvas_collect(canvas, bytes);
}

/* Without its delay, which comes last and starts with a $. @sequence may be NULL. */
static void append_sequence(struct buffer *bytes, const char *sequence)
{
	if (sequence)
		buffer_append(bytes, sequence, strcspn(sequence, "$"));
}

void canvas_leave(struct canvas *canvas, struct buffer *bytes)
{
	buffer_printf(bytes, CANCEL);
	append_sequence(bytes, canvas->curses.tigetstr("sgr0"));
	canvas->curses.endwin();
	canvas_collect(canvas, bytes);
	/* Without a second screen, the frame stays, and the shell goes on in its last line. */
	if (!canvas->curses.tigetstr("rmcup"))
		append_sequence(bytes, canvas->curses.tigetstr("el"));
}

static void canvas_resize(struct canvas *canvas, unsigned int width, unsigned int height,
			  struct buffer *bytes)
{
	const struct libcurses *curses = &canvas->curses;

	if (width == canvas->width && height == canvas->height)
		return;
	if (curses->resize_term((int)height, (int)width) == ERR ||
	    curses->wresize(canvas->window, (int)height, (int)width) == ERR)
		memory_exhausted();

	/* On entering, ncurses has limited scrolling to the lines that it knew of. */
	const char *scroll_region = curses->tigetstr("csr");

	if (scroll_region)
		append_sequence(bytes, curses->tiparm(scroll_region, 0, (int)height - 1));
	curses->clearok(canvas->window, true);
	canvas->width = width;
	canvas->height = height;
}

/* Where the next character of a line goes, and how it looks. */
struct pen {
	unsigned int column;
	attr_t bar; /* of the whole line; it overrides the colours */
	attr_t emphasis, color;
};

static void pen_take_style(struct pen *pen, const struct canvas *canvas, unsigned long code)
{
	if (code == CODE_PLAIN)
		pen->emphasis = pen->color = A_NORMAL;
	else if (code == CODE_BOLD)
		pen->emphasis |= A_BOLD;
	else if (code == CODE_DIM && !pen->bar)
		pen->emphasis |= A_DIM;
	else if (code == CODE_UNDERLINE)
		pen->emphasis |= A_UNDERLINE;
	else if (code == CODE_REVERSE)
		pen->emphasis |= A_REVERSE;
	else if (code == CODE_CURSOR && canvas->has_color)
		pen->bar = NCURSES_BITS(CURSOR_PAIR, 0) | A_BOLD;
	else if (code == CODE_CURSOR || code == CODE_TITLE)
		pen->bar = A_REVERSE;
	else if (code >= CODE_BLACK && code <= CODE_WHITE && canvas->has_color)
		pen->color = NCURSES_BITS(FIRST_PAIR + code - CODE_BLACK, 0);
}

static void canvas_put(struct canvas *canvas, struct pen *pen, const char *bytes, size_t size,
		       unsigned int width)
{
	pen->column += width;
	if (pen->column > canvas->width || !pen->column)
		return;
	canvas->curses.wattrset(canvas->window, (int)((pen->bar ?: pen->color) | pen->emphasis));
	canvas->curses.waddnstr(canvas->window, bytes, (int)size);
}

/* One that the terminal cannot show becomes question marks. Returns its size. */
static size_t canvas_put_character(struct canvas *canvas, struct pen *pen, const char *text)
{
	char bytes[sizeof(uint32_t) + 1] = { *text };
	size_t size = 1;
	wchar_t character;

	for (; size < sizeof(uint32_t) && continues_character(text[size]); size++)
		bytes[size] = text[size];
	if (size == 1 && *text >= ' ' && *text <= '~') {
		canvas_put(canvas, pen, bytes, size, 1);
	} else if (canvas->has_unicode &&
		   mbrtowc(&character, bytes, size, &(mbstate_t){ 0 }) == size &&
		   wcwidth(character) >= 0) {
		canvas_put(canvas, pen, bytes, size, wcwidth(character));
	} else {
		for (size_t left = escape_text_width(bytes); left; left--)
			canvas_put(canvas, pen, "?", 1, 1);
	}
	return size;
}

static void canvas_put_line(struct canvas *canvas, const char *text, const char *end)
{
	struct pen pen = { 0 };

	while (text < end && pen.column < canvas->width) {
		size_t size = style_size(text);

		if (size)
			pen_take_style(&pen, canvas, strtoul(text + strlen("\033["), NULL, 10));
		text += size ?: canvas_put_character(canvas, &pen, text);
	}
	pen.emphasis = A_NORMAL;
	while (pen.bar && pen.column < canvas->width)
		canvas_put(canvas, &pen, " ", 1, 1);
}

void canvas_draw(struct canvas *canvas, const char *frame, unsigned int width, unsigned int height,
		 struct buffer *bytes)
{
	canvas_resize(canvas, width, height, bytes);
	canvas->curses.werase(canvas->window);
	for (unsigned int row = 0; row < height && *frame; row++) {
		const char *end = strchrnul(frame, '\n');

		canvas->curses.wmove(canvas->window, (int)row, 0);
		canvas_put_line(canvas, frame, end);
		frame = end + !!*end;
	}
	canvas->curses.wrefresh(canvas->window);
	canvas_collect(canvas, bytes);
}

/* After an escape. The sequence of a key that ncurses does not know must not count as its bytes. */
static bool canvas_skip_sequence(struct canvas *canvas)
{
	int next = canvas->curses.wgetch(canvas->window);

	if (next != '[' && next != 'O') {
		if (next != ERR)
			canvas->curses.ungetch(next);
		return false;
	}
	do
		next = canvas->curses.wgetch(canvas->window);
	while (next >= ' ' && next < '@');
	return true;
}

static int key_of_code(int code)
{
	static const int keys[][2] = {
		{ '\r', PRESS_ENTER },	      { KEY_ENTER, PRESS_ENTER },
		{ '\b', PRESS_BACKSPACE },    { KEY_BACKSPACE, PRESS_BACKSPACE },
		{ KEY_UP, PRESS_UP },	      { KEY_DOWN, PRESS_DOWN },
		{ KEY_LEFT, PRESS_LEFT },     { KEY_RIGHT, PRESS_RIGHT },
		{ KEY_PPAGE, PRESS_PAGE_UP }, { KEY_NPAGE, PRESS_PAGE_DOWN },
		{ KEY_HOME, PRESS_HOME },     { KEY_END, PRESS_END },
		{ KEY_BTAB, PRESS_BACK_TAB }, { KEY_F(1), PRESS_F1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (keys[i][0] == code)
			return keys[i][1];
	}
	return code <= UINT8_MAX ? code : PRESS_NONE;
}

int canvas_read_key(struct canvas *canvas)
{
	for (int code; (code = canvas->curses.wgetch(canvas->window)) != ERR;) {
		int key = key_of_code(code);

		if (key && (key != PRESS_ESCAPE || !canvas_skip_sequence(canvas)))
			return key;
	}
	return PRESS_NONE;
}
