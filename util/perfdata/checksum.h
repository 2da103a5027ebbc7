/*
 * The checksums of a recording that itrace writes. Intel PT has no redundancy, and zeros are valid
 * padding in it, so damaged trace may well decode to other counts without an error.
 *
 * A checksum note comes before each AUXTRACE record, and at the end of each round. It has one
 * CRC-32C of the records since the last such note, and one of each block of the trace that follows.
 * Records are checked as they are read. Trace in a file is checked by the thread that decodes it,
 * while it is in the processor's cache.
 */
#pragma once

#include <sys/uio.h>

#include "util/base/arena.h"
#include "util/perfdata/note.h"
#include "util/perfdata/record.h"

/* Of the records since the last checksum note. A zeroed one has none. */
struct record_checksum {
	uint32_t crc;
	bool has_records;
};

/* Appends a checksum note to @records, and empties @sum. The trace is in @count @pieces. */
void checksum_build_note(struct buffer *records, struct record_checksum *sum,
			 const struct iovec *pieces, size_t count);
/* Takes whole records, without payloads. */
void checksum_add_records(struct record_checksum *sum, const uint8_t *records, size_t size);

/* Of the trace in one AUXTRACE record. */
struct trace_checksums {
	uint64_t start; /* the payload's ->offset */
	uint64_t size;	/* of the part that they cover */
	uint32_t block_size;
	bool are_checked; /* a block is then damaged if its entry is not 0 */
	uint32_t crcs[];
};

/* Follows the records of a file. A zeroed one is ready. */
struct checksum_reader {
	struct record_checksum sum;
	bool is_summing;
	bool has_notes;
	uint64_t failures;	      /* of records */
	struct trace_checksums *next; /* for the record that comes next */
	struct arena arena;	      /* has those of all the trace so far */
};

void checksum_reader_deinit(struct checksum_reader *reader);
void checksum_reader_rewind(struct checksum_reader *reader);
/* Takes a whole record, and gives checksums to its @payload, which lacks @missing bytes. */
void checksum_reader_take(struct checksum_reader *reader, const uint8_t *record, size_t size,
			  struct perfdata_payload *payload, uint64_t missing);
/* The file has ended where it should. */
void checksum_reader_finish(struct checksum_reader *reader);

enum trace_damage {
	TRACE_IS_SOUND,
	TRACE_DAMAGE_BEGINS, /* at the start of a block, or of the payload */
	TRACE_DAMAGE_GOES_ON,
};

/*
 * Copies up to *@size bytes from @offset in @data, and sets *@size to how many, at least one. They
 * are all sound, or all in one damaged block.
 */
MUST_CHECK struct error *checksum_read_trace(const struct perfdata_payload *data, uint64_t offset,
					     void *bytes, size_t *size, enum trace_damage *damage);
/* Sets *@is_sound for all of @data, which it copies to @bytes. */
MUST_CHECK struct error *checksum_read_all(const struct perfdata_payload *data, void *bytes,
					   bool *is_sound);
