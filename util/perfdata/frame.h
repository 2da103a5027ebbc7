/* Cuts the bytes of one file into frames: records that are not parsed yet, with their payloads. */
#pragma once

#include <zstd.h>

#include "util/base/buffer.h"
#include "util/base/cursor.h"
#include "util/base/error.h"
#include "util/perfdata/checksum.h"
#include "util/perfdata/source.h"

/*
 * Undoes the compression of records. The compressed records of a file are pieces of one zstd
 * stream, and a record inside it may straddle them. Only as much is inflated as is asked for.
 */

/* A zeroed one is ready for use. */
struct decompressor {
	ZSTD_DStream *stream;
	ZSTD_inBuffer input;
	bool may_have_more; /* without another piece */
	struct buffer output;
	size_t used; /* the part of ->output that has been passed */
};

struct record_frame {
	struct perf_event_header header;
	struct cursor body;
	uint64_t position;
	int fd;				 /* in which the record lies plainly at ->position, or -1 */
	struct perfdata_payload payload; /* after AUXTRACE and TRACING_DATA */
	uint64_t missing;		 /* of the payload */
};

struct framer {
	struct source source;
	struct perfdata_section data; /* where the records are, in a seekable source */
	bool unfinished;	      /* the end of the records is not known */
	bool cut;		      /* the file ends before they do */

	struct checksum_reader checksums;
	struct decompressor decompressor;
	uint64_t compressed_position;
	bool ended;
	uint64_t dropped_bytes;
};

void framer_deinit(struct framer *framer);
/* Goes to the first record of a seekable source. */
void framer_rewind(struct framer *framer);
/* Gives the next frame, which lasts until the next call, or else sets ->ended. */
MUST_CHECK struct error *framer_next(struct framer *framer, struct record_frame *frame);
