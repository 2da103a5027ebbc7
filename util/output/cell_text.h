/* A cell of a table as people read it. */
#pragma once

#include "util/base/buffer.h"
#include "util/output/table.h"

#define BAR_WIDTH 8

/* Adds @cell, which is known, to @text. Names are not escaped yet. */
void cell_format(struct buffer *text, enum column_type type, const struct cell *cell, bool unicode);

static inline bool column_is_name(enum column_type type)
{
	return column_is_text(type) || type == COLUMN_FRAMES || type == COLUMN_PLACE ||
	       type == COLUMN_SOURCE;
}
