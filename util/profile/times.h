/*
 * Time and cycles in a profile. A timer (util/flow/timer.h) has given them to runs and threads, and
 * waits to single instructions. Here they go to the instructions of the blocks, and are rounded.
 */
#pragma once

#include "util/profile/profile.h"

static inline enum elapsed_part weight_meter(enum weight_kind kind)
{
	return kind == WEIGHT_CYCLES ? ELAPSED_CYCLES : ELAPSED_RUNNING;
}

/* Pairs the marks of @counts, which are the profile's or those of a second count of its trace. */
void profile_join_waits(struct profile *profile, struct counts *counts);
/* Sets what elapsed in its total, from its threads. */
void profile_sum_elapsed(struct profile *profile);
/* Gives the blocks and their instructions what elapsed in @counts, which are as above. */
void profile_time_blocks(struct profile *profile, const struct counts *counts);

/* See profile_can_weigh() and profile_expect_weight(). */
bool profile_has_meter(const struct profile *profile, enum elapsed_part meter);
MUST_CHECK struct error *profile_expect_meter(const struct profile *profile, const char *path,
					      enum elapsed_part meter);
