/*
 * Names from a recording or an image may hold any bytes. These write one so that it stays plain,
 * valid UTF-8 text in each format. Control characters and invalid bytes show as \xNN.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/base/output.h"

/* For a terminal or a line of text. Returns the number of columns that it takes. */
size_t escape_text(struct output *output, const char *name);
/* The number of columns that escape_text() would take. */
size_t escape_text_width(const char *name);
/* A JSON string with its quotes, or null for NULL. It is also safe inside an HTML script. */
void escape_json(struct output *output, const char *name);
/* A CSV field, quoted if need be. What a spreadsheet would run as a formula gets a leading '. */
void escape_csv(struct output *output, const char *name);
/* The inside of a quoted Graphviz string. */
void escape_dot(struct output *output, const char *name);

/* Commands that a user can paste into a shell. */

/* Appends @word, quoted if a shell would not take it as it is. */
void append_shell_word(struct buffer *text, const char *word);
