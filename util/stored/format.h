/*
 * The constants of the profile file, which Documentation/profile-format.md describes.
 *
 * Every later release must open today's files. So a new fact is a field at the end of a record or
 * a new kind of record, and no value here is ever changed.
 */
#pragma once

#include <zlib.h>

#include "util/flow/event.h"
#include "util/session/recording.h"

#define PROFILE_MAGIC "\x89ITRPROF"
#define PROFILE_MAGIC_SIZE 8
#define PROFILE_VERSION 1

/* Little-endian. One zstd frame of records follows. */
struct profile_header {
	char magic[PROFILE_MAGIC_SIZE];
	uint32_t version;
	uint32_t checksum; /* the CRC-32 of the frame */
	uint64_t frame_size;
	uint64_t body_size; /* of the records */
};

#define PROFILE_MAX_BODY_SIZE GIB
#define PROFILE_MAX_TEXT_SIZE MIB

enum profile_record {
	PROFILE_RECORDING = 1,
	PROFILE_SHARD = 2,
	PROFILE_SNAPSHOT = 3,
	PROFILE_COUNTER = 4,
	PROFILE_THREAD = 5,
	PROFILE_IMAGE = 6,
	PROFILE_EXTENT = 7,
	PROFILE_SYMBOL = 8,
	PROFILE_RUN = 9,
	PROFILE_EDGE = 10,
	PROFILE_GAPS = 11,
	PROFILE_NO_CODE = 12,
	PROFILE_BOUNDARY = 13,
	PROFILE_INTERVAL = 14,
	PROFILE_VISIT = 15,
	/* A reader skips a kind from here on if it does not know it, and refuses a lower one. */
	PROFILE_FIRST_OPTIONAL = 64,
};

/* These enums are stored by value, so they may only grow at their ends. */
_Static_assert(ISA_T32 == 5 && BRANCH_WAYPOINT == 8 && TRAIT_TRANSACTION_START == 13 &&
		       RECORDING_SAMPLE == 2,
	       "the profile format stores these values");

static inline uint32_t profile_checksum(const void *frame, size_t size)
{
	return crc32_z(0, frame, size);
}
