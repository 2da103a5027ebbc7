/*
 * The text of source files, each read once. Their paths come from debug information, which is
 * input: only a regular file is read, and only as many bytes as it claims to have.
 */
#pragma once

#include <string.h>

#include "util/base/buffer.h"
#include "util/base/hashmap.h"
#include "util/image/image.h"

struct sources {
	struct hashmap files;
	struct buffer line;
	bool is_enabled;
};

void sources_init(struct sources *sources, bool is_enabled);
void sources_deinit(struct sources *sources);

/*
 * With spaces for tabs, and cut if it is very long; NULL if unknown. It lasts until the
 * next call.
 */
const char *sources_line(struct sources *sources, const struct source_line *place);
/* Why @path cannot be read, or NULL. */
const struct error *sources_problem(struct sources *sources, const char *path);

static inline bool source_line_equals(const struct source_line *a, const struct source_line *b)
{
	return a->line == b->line &&
	       (a->file == b->file || (a->file && b->file && !strcmp(a->file, b->file)));
}
