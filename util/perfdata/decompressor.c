#include "util/perfdata/decompressor.h"

#include "util/base/memory.h"

#define STEP_SIZE (128 * KIB)

void decompressor_deinit(struct decompressor *decompressor)
{
	ZSTD_freeDStream(decompressor->stream);
	buffer_deinit(&decompressor->output);
	*decompressor = (struct decompressor){ 0 };
}

void decompressor_feed(struct decompressor *decompressor, struct cursor piece)
{
	if (!decompressor->stream)
		decompressor->stream = ZSTD_createDStream();
	if (!decompressor->stream)
		memory_exhausted();
	decompressor->input = (ZSTD_inBuffer){ .src = piece.next, .size = cursor_left(&piece) };
	decompressor->may_have_more = cursor_left(&piece);
}

static struct error *inflate_step(struct decompressor *decompressor)
{
	struct buffer *output = &decompressor->output;
	ZSTD_inBuffer *input = &decompressor->input;

	buffer_consume(output, decompressor->used);
	decompressor->used = 0;

	ZSTD_outBuffer space = { .dst = buffer_extend(output, STEP_SIZE), .size = STEP_SIZE };
	size_t result = ZSTD_decompressStream(decompressor->stream, &space, input);

	output->size -= space.size - space.pos;
	if (ZSTD_isError(result))
		return error_create("bad compressed record: %s", ZSTD_getErrorName(result));
	decompressor->may_have_more = input->pos < input->size || space.pos == space.size;
	return NULL;
}

struct error *decompressor_peek(struct decompressor *decompressor, size_t size,
				struct cursor *bytes)
{
	while (decompressor->may_have_more && decompressor_pending(decompressor) < size)
		TRY(inflate_step(decompressor));
	size = min_u64(size, decompressor_pending(decompressor));
	*bytes = cursor_over(size ? decompressor->output.bytes + decompressor->used : NULL, size);
	return NULL;
}
