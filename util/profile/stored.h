/*
 * A stored profile has the counts of any number of recordings, or of shards of them, without their
 * trace. Stored profiles add up in any order and grouping, and without their images' files.
 *
 * Its counts name images by their index in the profile's ->stubs. Threads are kept in the origins,
 * since their ids and snapshot numbers mean something only within one recording.
 *
 * The file is described in Documentation/profile-format.md. Every later release must open today's
 * files, so a new fact is a field at the end of a record or a new kind of record, and no constant
 * here is ever changed.
 */
#pragma once

#include <zlib.h>

#include "util/base/output.h"
#include "util/image/kinds.h"
#include "util/profile/profile.h"

#define MAX_SHARDS 65536

/* A recording that a stored profile has counts from, and which of its shards those are. */
struct origin {
	uint64_t identity;  /* a hash that is the same for every copy of the recording */
	uint64_t selection; /* a hash of what was selected from it */
	char *source;
	bool has_flow;
	bool has_calls; /* in the profile's sums, or for shards in its digests */
	bool has_every_call;
	bool is_timed;
	uint32_t snapshots_before; /* in the sum of all origins */
	struct recording facts;
	struct sampling sampling;
	uint32_t shard_count;
	ARRAY(uint32_t) shards;		    /* from 0, ascending */
	ARRAY(struct thread_count) threads; /* one may be there once for each shard */
};

void origin_deinit(struct origin *origin);

struct stub_index {
	struct image_identity identity;
	uint32_t number; /* the index plus one */
};

/* Takes over @stub, and returns its index. A known image absorbs it. */
uint32_t profile_add_stub(struct profile *profile, struct image_stub *stub);

/*
 * Turns a profile that was filled from a session, with @options, into a stored one. It can then be
 * merged and written, but not resolved.
 */
MUST_CHECK struct error *profile_detach(struct profile *profile,
					const struct count_options *options);
/* Adds @other, which is then good only for its deinit. After a failure that goes for both. */
MUST_CHECK struct error *profile_merge(struct profile *profile, struct profile *other);

/* Whether every origin of a trace's profile was stored with its calls. */
bool profile_has_stored_calls(const struct profile *profile);
/* Says what is missing from the counts, and whether trace may be counted twice. */
void profile_warn_of_origins(const struct profile *profile, const struct notifier *notifier);
/* After the last merge: gives the profile the facts and the threads of all its origins. */
void profile_sum_origins(struct profile *profile);
/* Makes ->images, in the order of the stubs, and tells of the files that are not found. */
MUST_CHECK struct error *profile_find_images(struct profile *profile,
					     const struct image_search *search,
					     const struct notifier *notifier);

/* A @path of "-" is the standard input. This takes nothing out of a pipe. */
bool profile_is_stored_at(const char *path);
/* Into an empty @profile. */
MUST_CHECK struct error *profile_read(struct profile *profile, const char *path);
/* The same from its unpacked records. */
MUST_CHECK struct error *profile_parse(struct profile *profile, const void *body, size_t size);
MUST_CHECK struct error *profile_write(const struct profile *profile, struct output *output);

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
	PROFILE_SAMPLING = 16,
	PROFILE_CONTEXT = 17,
	PROFILE_UNCOUNTED_LOOP = 18,
	/* A reader skips a kind from here on if it does not know it, and refuses a lower one. */
	PROFILE_FIRST_OPTIONAL = 64,
	PROFILE_FATE = 80,
	PROFILE_LOSS = 81,
	PROFILE_DAMAGE = 82,
	PROFILE_CALLS = 96,
	PROFILE_STACK_FAULTS = 97,
	PROFILE_PLACE = 98,
	PROFILE_SITE = 99,
	PROFILE_CHAIN = 100,
	PROFILE_DIGEST = 101,
	PROFILE_STRETCH = 102,
	PROFILE_TIMED = 112,
	PROFILE_STAMPS = 113,
	PROFILE_WAIT = 114,
	PROFILE_MARK = 115,
};

/* These enums are stored by value, so they may only grow at their ends. */
_Static_assert(ISA_T32 == 5 && BRANCH_WAYPOINT == 8 && TRAIT_TRANSACTION_START == 13 &&
		       RECORDING_SAMPLE == 2,
	       "the profile format stores these values");

static inline uint32_t profile_checksum(const void *frame, size_t size)
{
	return crc32_z(0, frame, size);
}
