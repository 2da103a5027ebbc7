/* Cuts the bytes of one file into frames: records that are not parsed yet, with their payloads. */
#pragma once

#include "util/perfdata/decompressor.h"
#include "util/perfdata/record.h"
#include "util/perfdata/source.h"

struct frame {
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

	struct decompressor decompressor;
	uint64_t compressed_position;
	bool ended;
	uint64_t dropped_bytes;
};

void framer_deinit(struct framer *framer);
/* Goes to the first record of a seekable source. */
void framer_rewind(struct framer *framer);
/* Gives the next frame, which lasts until the next call, or else sets ->ended. */
MUST_CHECK struct error *framer_next(struct framer *framer, struct frame *frame);
