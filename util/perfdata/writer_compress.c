#include "util/perfdata/writer_compress.h"

#include <endian.h>
#include <string.h>

#include "util/base/memory.h"

#define SKIPPABLE_HEADER_SIZE 8

void compressor_init(struct compressor *compressor, int level)
{
	*compressor = (struct compressor){ .level = level };
	if (!level)
		return;
	compressor->context = ZSTD_createCCtx();
	if (!compressor->context)
		memory_exhausted();
}

void compressor_deinit(struct compressor *compressor)
{
	ZSTD_freeCCtx(compressor->context);
	buffer_deinit(&compressor->batch);
}

/* perf looks for the records about CoreSight trace in a pass that does not decompress. */
static bool may_compress(const struct perf_event_header *record)
{
	return record->type < PERFDATA_RECORD_FIRST_USER && record->type != PERF_RECORD_AUX &&
	       record->type != PERF_RECORD_AUX_OUTPUT_HW_ID &&
	       record->size <= COMPRESSOR_BATCH_SIZE;
}

bool compressor_take(struct compressor *compressor, const struct perf_event_header *record,
		     struct buffer *records)
{
	if (!compressor->level || !may_compress(record))
		return false;
	if (compressor->batch.size + record->size > COMPRESSOR_BATCH_SIZE)
		compressor_flush(compressor, records);
	buffer_append(&compressor->batch, record, record->size);
	return true;
}

/* The record has no room for padding, so a skippable frame keeps the file aligned. */
static void append_frame(struct buffer *records, const void *frame, size_t size)
{
	static const uint8_t zeros[PERFDATA_ALIGNMENT];
	size_t padding = align_up(size, PERFDATA_ALIGNMENT) - size;
	struct perf_event_header header = {
		.type = PERFDATA_RECORD_COMPRESSED,
		.size = sizeof(header) + SKIPPABLE_HEADER_SIZE + padding + size,
	};

	buffer_append(records, &header, sizeof(header));
	buffer_append_u32(records, htole32(ZSTD_MAGIC_SKIPPABLE_START));
	buffer_append_u32(records, htole32(padding));
	buffer_append(records, zeros, padding);
	buffer_append(records, frame, size);
}

void compressor_flush(struct compressor *compressor, struct buffer *records)
{
	struct buffer *batch = &compressor->batch;

	if (!batch->size)
		return;

	AUTO_FREE void *frame = xmalloc(batch->size);
	size_t size = ZSTD_compressCCtx(compressor->context, frame, batch->size, batch->bytes,
					batch->size, compressor->level);

	/* It fails if the frame would be longer than the records. */
	if (ZSTD_isError(size))
		buffer_append(records, batch->bytes, batch->size);
	else
		append_frame(records, frame, size);
	batch->size = 0;
}
