/* One picture of a ranking, as lines of text. */
#pragma once

#include "util/analysis/ranking.h"
#include "util/output/style.h"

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
