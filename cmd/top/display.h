/* What the user sees, and what the keys do to it. */
#pragma once

#include "cmd/top/options.h"
#include "util/analysis/ranking.h"
#include "util/base/buffer.h"
#include "util/base/error.h"
#include "util/output/style.h"
#include "util/tui/screen.h"

/* One picture of a ranking, as lines of text. */

/* The lines of a frame for a full screen that are no rows. */
#define FRAME_HEAD_LINES 5

struct frame_settings {
	const char *target;
	enum ranking_view view;
	bool by_total;
	bool is_paused;
	bool is_idle; /* nothing ran in the latest period */
	bool is_last;
	uint64_t row_limit;
	const char *last_output; /* of the command. Only a full screen has it, and names the keys */
	struct text_style style;
};

void frame_write(struct output *output, const struct ranking *ranking,
		 const struct frame_settings *settings);

/* The latest of what the command and the recorder wrote while the terminal was not theirs. */
struct transcript {
	int read_fd, write_fd; /* -1 unless it is open */
	struct buffer text;
	uint64_t dropped; /* bytes, from the start */
};

void transcript_init(struct transcript *transcript);
void transcript_deinit(struct transcript *transcript);

MUST_CHECK struct error *transcript_open(struct transcript *transcript);
/* Takes in what is waiting, and no more. */
void transcript_read(struct transcript *transcript);
/* For the caller to free. */
char *transcript_last_line(const struct transcript *transcript);
/* To stderr. */
void transcript_print(const struct transcript *transcript);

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
