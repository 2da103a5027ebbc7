/*
 * An origin is a recording that a stored profile has counts from, and which of its shards those
 * are. It holds what must not be summed over shards, or must be kept apart from other recordings.
 */
#pragma once

#include "util/flow/counts.h"
#include "util/session/count.h"

#define MAX_SHARDS 65536

struct origin {
	uint64_t identity;  /* a hash that is the same for every copy of the recording */
	uint64_t selection; /* a hash of what was selected from it */
	char *source;
	bool has_flow;
	struct recording facts;
	uint32_t shard_count;
	ARRAY(uint32_t) shards;		    /* from 0, ascending */
	ARRAY(struct thread_count) threads; /* one may be there once for each shard */
};

/* For what was counted of @session with @options. The origin needs its deinit if this fails too. */
MUST_CHECK struct error *origin_init(struct origin *origin, const struct session *session,
				     const struct count_options *options);
void origin_deinit(struct origin *origin);

/* Whether --time, --pid or the like chose a part of the recording. */
bool origin_is_selection(const struct origin *origin);
/* Takes the shards of @other, which is of the same recording, unless they overlap with its own. */
MUST_CHECK struct error *origin_absorb(struct origin *origin, const struct origin *other);

/* Whether two of different identities are parts of one recording that may have trace in common. */
bool origin_may_overlap(const struct origin *origin, const struct origin *other);
