/* What the user sees, and what the keys do to it. */
#pragma once

#include "cmd/top/frame.h"
#include "cmd/top/options.h"
#include "cmd/top/screen.h"
#include "cmd/top/transcript.h"

struct display {
	struct screen screen;
	struct transcript transcript;
	struct ranking shown;
	struct ranking news; /* not yet in ->shown, as during a pause */
	struct frame_settings settings;
	struct buffer target;
	uint64_t rows; /* as in the options */
	bool is_stale; /* the screen lacks the latest state */
};

void display_init(struct display *display, const struct top_options *options);
void display_deinit(struct display *display);

/* A period has ended, and what ran in it has been added to ->news. */
void display_advance(struct display *display);
void display_obey(struct display *display, int key);
/* Draws a frame if one is due and the screen can take it. It does not wait. */
void display_refresh(struct display *display);
/* Once the terminal is given back: the command's output, and a frame of the whole run. */
MUST_CHECK struct error *display_conclude(struct display *display);
