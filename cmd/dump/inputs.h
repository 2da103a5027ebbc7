/* The three kinds of input that dump lists. */
#pragma once

#include "cmd/dump/listing.h"

MUST_CHECK struct error *dump_recording(struct listing *listing, const char *path);
MUST_CHECK struct error *dump_raw_pt(struct listing *listing, const char *path);
MUST_CHECK struct error *dump_arm_snapshot(struct listing *listing, const char *path);

/* Trace is read in pieces of this size. */
#define DUMP_PIECE_SIZE (64 * KIB)
