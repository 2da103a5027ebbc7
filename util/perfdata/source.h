/* Buffered reading of a file or a pipe, which looks at bytes before it moves past them. */
#pragma once

#include "util/base/buffer.h"
#include "util/base/cursor.h"
#include "util/base/error.h"
#include "util/base/output.h"

struct source {
	char *name;
	int fd;
	bool seekable;
	bool big_endian;
	uint64_t size;	       /* of a seekable file */
	uint64_t position;     /* of the next byte */
	uint64_t end;	       /* where reading stops; UINT64_MAX in a pipe */
	struct output *output; /* to flush before waiting for a pipe, or NULL */
	struct buffer buffer;
	size_t used;	  /* the part of ->buffer that lies before ->position */
	size_t read_size; /* of the next read */
};

/* "-" is stdin. source_deinit() is due after a failure too. */
MUST_CHECK struct error *source_open(struct source *source, const char *path);
MUST_CHECK struct error *source_open_regular(struct source *source, const char *path);
void source_deinit(struct source *source);

/* The next @size bytes, or all that are left. They last until the next peek. */
MUST_CHECK struct error *source_peek(struct source *source, uint64_t size, struct cursor *bytes);
/* In a pipe, only over bytes that have been peeked at. */
void source_advance(struct source *source, uint64_t size);

/* Makes a pipe that is still at its start seekable, by copying it to a temporary file. */
MUST_CHECK struct error *source_spool(struct source *source);
/* Goes on reading a seekable source at @offset, for @size bytes or to the end of the file. */
void source_select(struct source *source, uint64_t offset, uint64_t size);

static inline bool source_contains(const struct source *source, uint64_t offset, uint64_t size)
{
	return offset <= source->size && size <= source->size - offset;
}
