/*
 * Where frames go: standard output, either as a whole terminal that is drawn over, or as plain
 * text. Showing a frame never waits. What cannot be written at once stays pending.
 */
#pragma once

#include <termios.h>

#include "util/base/buffer.h"
#include "util/base/error.h"

struct screen {
	int fd;
	bool is_full;  /* the whole terminal, rather than plain text */
	bool is_taken; /* the terminal is in our mode, and ->saved has its own */
	struct termios saved;
	struct buffer pending;
	int errnum; /* of the first write that failed */
};

/* It is full if standard output is a capable terminal, unless @plain. It does not move. */
void screen_init(struct screen *screen, bool plain);
void screen_deinit(struct screen *screen);

/* Takes a full screen's terminal, again if it has it, unless this is a job in the background. */
void screen_take(struct screen *screen);
/* Leaves the terminal as it was found. It waits a little for one that is blocked. */
void screen_give_back(struct screen *screen);

unsigned int screen_height(const struct screen *screen);
/* A key that was pressed, or 0. -1 if the terminal is gone. */
int screen_read_key(const struct screen *screen);

/* @frame is lines of text. */
void screen_show(struct screen *screen, const char *frame);
/* Writes as much as can be written within @timeout_ms, which may be -1 for no limit. */
void screen_flush(struct screen *screen, int timeout_ms);
/* Whether a write would have to wait. */
bool screen_is_blocked(const struct screen *screen);

static inline bool screen_is_ready(const struct screen *screen)
{
	return !screen->pending.size && screen->is_full == screen->is_taken;
}
