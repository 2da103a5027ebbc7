/*
 * Finding a snapshot in an Intel PT ring.
 *
 * In overwrite mode PT's aux_head is an offset in the ring, so it does not tell whether the
 * trace has gone once round since the last snapshot. The bytes before the last head do: if they
 * have changed, it has.
 */
#pragma once

#include "util/record/ring.h"

/*
 * Does the work of find_snapshot(). A snapshot that continues the last one repeats its end, back
 * past a sync point, from which a decoder can join the two. @sync_period is in bytes.
 */
void pt_find_snapshot(struct ring *ring, uint64_t sync_period, uint64_t *head, uint64_t *old);
