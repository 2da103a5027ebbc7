/*
 * Where frames go: standard output, either as a whole terminal that is drawn over, or as plain
 * text. Showing a frame never waits. What cannot be written at once stays pending.
 *
 * A terminal that is taken is also given back if a signal or a lack of memory ends the process.
 * Notices on standard error are held until then, so that they do not spoil the picture.
 */
#pragma once

#include <termios.h>

#include "util/tui/canvas.h"

struct screen {
	int fd;
	struct canvas *canvas;	 /* of a full screen; NULL for plain text */
	struct text_style style; /* what a full screen can show, without a width */
	bool is_taken;		 /* the terminal is in our mode, and ->saved has its own */
	struct termios saved;
	struct buffer pending;
	int errnum; /* of the first write that failed */

	struct buffer farewell; /* what leaves the canvas, ready for a signal handler */
	int stderr_fd;		/* the real one while notices are held, or else -1 */
	uint64_t notices_seen;	/* in bytes */
};

/* It shows plain text, and does not move. */
void screen_init(struct screen *screen);
void screen_deinit(struct screen *screen);
/* Makes it a full screen, on a terminal of @type. */
MUST_CHECK struct error *screen_make_full(struct screen *screen, const char *type,
					  struct text_style style);

/* Takes a full screen's terminal, again if it has it, unless this is a job in the background. */
void screen_take(struct screen *screen);
/* Leaves the terminal as it was found. It waits a little for one that is blocked. */
void screen_give_back(struct screen *screen);
/* Gives it back and stops the process, for a caller that blocks SIGTSTP and has received it. */
void screen_suspend(struct screen *screen);

unsigned int screen_width(const struct screen *screen);
unsigned int screen_height(const struct screen *screen);
/* An enum key; call it until that is PRESS_NONE. -1 if the terminal is gone. */
int screen_read_key(struct screen *screen);
/* The notices that were held since the last call, or NULL. The caller frees them. */
char *screen_read_notices(struct screen *screen);

/* @frame is lines of text; see canvas.h. */
void screen_show(struct screen *screen, const char *frame);
/* Writes as much as can be written within @timeout_ms, which may be -1 for no limit. */
void screen_flush(struct screen *screen, int timeout_ms);
/* Whether a write would have to wait. */
bool screen_is_blocked(const struct screen *screen);

static inline bool screen_is_full(const struct screen *screen)
{
	return screen->canvas;
}

static inline bool screen_is_ready(const struct screen *screen)
{
	return !screen->pending.size && screen_is_full(screen) == screen->is_taken;
}
