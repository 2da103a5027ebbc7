/*
 * A canvas turns frames into the bytes that make a terminal show them, and the terminal's bytes
 * into keys. It is the only user of ncurses, which is loaded when the first one is made.
 *
 * A frame is lines of escaped text with the STYLE_ sequences of style.h, as the writers of reports
 * make it. What lies beyond the right or the lower edge is left out.
 *
 * ncurses would wait for a terminal that takes no output, so it writes to memory here, and never
 * touches the terminal's mode or the process's signals. Those are the screen's (screen.h).
 */
#pragma once

#include "util/base/buffer.h"
#include "util/output/style.h"

/* A line that starts with one of these is a bar from edge to edge. */
#define LINE_TITLE "\033[100m"
#define LINE_CURSOR "\033[44m"

/* Other keys are their bytes. */
enum key {
	PRESS_NONE = 0,
	PRESS_ENTER = '\n',
	PRESS_ESCAPE = 033,
	PRESS_BACKSPACE = 0177,
	PRESS_UP = 256,
	PRESS_DOWN,
	PRESS_LEFT,
	PRESS_RIGHT,
	PRESS_PAGE_UP,
	PRESS_PAGE_DOWN,
	PRESS_HOME,
	PRESS_END,
	PRESS_BACK_TAB,
	PRESS_F1,
};

#define PRESS_CONTROL(letter) ((letter) - 'A' + 1)

struct canvas;

/*
 * For a terminal of @type, whose keys come from @fd. @style says whether colours and Unicode are
 * wanted, and then whether they can be had.
 */
MUST_CHECK struct error *canvas_create(const char *type, int fd, struct text_style *style,
				       struct canvas **created);
void canvas_destroy(struct canvas *canvas);

/* These append to @bytes what the terminal is to get. */

/* Starts to use the terminal. The next frame is drawn whole. */
void canvas_enter(struct canvas *canvas, struct buffer *bytes);
/* Leaves it as it was, even if it has got only a part of the earlier bytes. */
void canvas_leave(struct canvas *canvas, struct buffer *bytes);
void canvas_draw(struct canvas *canvas, const char *frame, unsigned int width, unsigned int height,
		 struct buffer *bytes);

/* An enum key. It does not wait. */
int canvas_read_key(struct canvas *canvas);

/* The size of the STYLE_ sequence at @text, or 0. */
static inline size_t style_size(const char *text)
{
	if (text[0] != '\033' || text[1] != '[')
		return 0;

	size_t size = 2 + strspn(text + 2, "0123456789");

	return text[size] == 'm' ? size + 1 : 0;
}
