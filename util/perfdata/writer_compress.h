/*
 * Packs runs of records into COMPRESSED records.
 *
 * Each holds whole records in a zstd frame of its own, so a cut costs no more than one of them.
 */
#pragma once

#include <zstd.h>

#include "util/base/buffer.h"
#include "util/perfdata/format.h"

/* The most that one COMPRESSED record holds. */
#define COMPRESSOR_BATCH_SIZE (60 * KIB)

/* A zeroed one, with level 0, takes no record. */
struct compressor {
	int level;
	ZSTD_CCtx *context;
	struct buffer batch;
};

void compressor_init(struct compressor *compressor, int level);
void compressor_deinit(struct compressor *compressor);

/* Takes @record if it may be compressed. A batch that is full goes to @records. */
bool compressor_take(struct compressor *compressor, const struct perf_event_header *record,
		     struct buffer *records);
/* Appends all that has been taken to @records. */
void compressor_flush(struct compressor *compressor, struct buffer *records);
