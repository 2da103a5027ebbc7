/*
 * Buffered output to a descriptor or into memory, fast enough for millions of lines a second.
 *
 * Writing never fails. The first failure is kept in ->errnum, later output is dropped, and
 * output_close() reports it. A long loop looks at ->errnum to stop early.
 */
#pragma once

#include <string.h>

#include "util/base/error.h"

#define OUTPUT_BUFFER_SIZE (64 * KIB)

struct output {
	char *buffer;
	size_t used, capacity;
	int fd;
	int errnum;
	const char *name;    /* for errors; NULL in memory */
	struct relay *relay; /* or NULL */
};

void output_open(struct output *output, int fd, const char *name);
/* For a lot of output: from now on another thread does the writing. */
void output_use_thread(struct output *output);
/* Flushes and frees the buffer. The descriptor stays open. */
MUST_CHECK struct error *output_close(struct output *output);
/* The first failure so far, for a writer that cannot stop without one. */
MUST_CHECK struct error *output_error(const struct output *output);
void output_flush(struct output *output);

/* All that is written stays in ->buffer, which grows. Setting ->used to 0 empties it. */
void output_open_memory(struct output *output);
void output_close_memory(struct output *output);
/* The content with a NUL after it, valid until more is written. */
char *output_text(struct output *output);

void output_bytes_slowly(struct output *output, const void *bytes, size_t size);
void output_printf(struct output *output, const char *format, ...) PRINTF_LIKE(2, 3);
void output_repeat(struct output *output, char character, size_t count);
/* Numbers, padded on the left with spaces to @width. Hexadecimal ones have no prefix. */
void output_decimal(struct output *output, uint64_t value, unsigned int width);
void output_hex(struct output *output, uint64_t value, unsigned int width);

static inline void output_bytes(struct output *output, const void *bytes, size_t size)
{
	if (unlikely(size > output->capacity - output->used)) {
		output_bytes_slowly(output, bytes, size);
		return;
	}
	memcpy(output->buffer + output->used, bytes, size);
	output->used += size;
}

static inline void output_char(struct output *output, char character)
{
	output_bytes(output, &character, 1);
}

static inline void output_string(struct output *output, const char *string)
{
	output_bytes(output, string, strlen(string));
}
