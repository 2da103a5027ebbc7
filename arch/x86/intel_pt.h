/* Recording Intel Processor Trace through the kernel source: terms, samples and snapshots. */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/ring.h"
#include "util/record/source.h"

/*
 * Finding a snapshot in an Intel PT ring.
 *
 * In overwrite mode PT's aux_head is an offset in the ring, so it does not tell whether the
 * trace has gone once round since the last snapshot. The bytes before the last head do: if they
 * have changed, it has.
 */

/*
 * Does the work of find_snapshot(). A snapshot that continues the last one repeats its end, back
 * past a sync point, from which a decoder can join the two. @sync_period is in bytes.
 */
void pt_find_snapshot(struct ring *ring, uint64_t sync_period, uint64_t *head, uint64_t *old);

/* For a plan whose trace event is of the intel_pt PMU. */
MUST_CHECK struct error *intel_pt_record_create(struct record_plan *plan,
						struct event_source *source,
						struct itrace_record **format);

bool intel_pt_is_present(const char *root);
/* For 'itrace doctor': describes the trace unit, or says why it cannot be used. */
MUST_CHECK struct error *intel_pt_check(struct buffer *found);
