/*
 * Undoes the compression of records. The compressed records of a file are pieces of one zstd
 * stream, and a record inside it may straddle them. Only as much is inflated as is asked for.
 */
#pragma once

#include <zstd.h>

#include "util/base/buffer.h"
#include "util/base/cursor.h"
#include "util/base/error.h"

/* A zeroed one is ready for use. */
struct decompressor {
	ZSTD_DStream *stream;
	ZSTD_inBuffer input;
	bool may_have_more; /* without another piece */
	struct buffer output;
	size_t used; /* the part of ->output that has been passed */
};

void decompressor_deinit(struct decompressor *decompressor);

/* Takes the next piece, which must last until a peek comes up short. */
void decompressor_feed(struct decompressor *decompressor, struct cursor piece);
/* The next @size bytes, or all that the pieces so far hold. They last until the next peek. */
MUST_CHECK struct error *decompressor_peek(struct decompressor *decompressor, size_t size,
					   struct cursor *bytes);

static inline void decompressor_advance(struct decompressor *decompressor, size_t size)
{
	decompressor->used += size;
}

/* How many inflated bytes have not been passed. */
static inline size_t decompressor_pending(const struct decompressor *decompressor)
{
	return decompressor->output.size - decompressor->used;
}
