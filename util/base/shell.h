/* Commands that a user can paste into a shell. */
#pragma once

#include "util/base/buffer.h"

/* Appends @word, quoted if a shell would not take it as it is. */
void append_shell_word(struct buffer *text, const char *word);
