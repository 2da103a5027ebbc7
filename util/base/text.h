/* Text files as editors and other systems save them: with any line ends, padding, or as UTF-16. */
#pragma once

#include "util/base/buffer.h"
#include "util/base/error.h"

/* As file_read_all(), but leaves UTF-8 without a byte order mark. */
MUST_CHECK struct error *text_read_file(const char *path, size_t limit, struct buffer *content);

/* Cuts off the white space around @text, in place. */
char *text_trim(char *text);
/* Takes the next line that is not blank from *@rest, trimmed in place. NULL at the end. */
char *text_next_line(char **rest);
