/*
 * The recording side of a trace format.
 *
 * A format embeds this in its own struct, which also remembers the plan and the source that it
 * was created for. A hook that it does not need may be NULL.
 *
 * A full-mode read copies [old, head) from a ring, stores the tail and calls read_finish(). A
 * snapshot calls snapshot_start(); lets find_snapshot() settle each ring's head and old, and copies
 * the newest bytes between them up to the snapshot size; then calls snapshot_finish(), also after
 * an error. It never stores a tail or calls read_finish().
 */
#pragma once

#include "util/record/plan.h"
#include "util/record/ring.h"

struct itrace_record {
	uint32_t auxtrace_type; /* of the AUXTRACE_INFO record */

	/* Takes what follows -S. Called only with -S, before recording_options(). */
	struct error *(*parse_snapshot_options)(struct itrace_record *format,
						struct record_plan *plan, const char *text);
	/*
	 * Checks and completes the plan's events and sizes. A format without the kernel's AUX
	 * sampling turns RECORD_AUX_SAMPLES into RECORD_PERIODIC; the recorder does the rest.
	 */
	struct error *(*recording_options)(struct itrace_record *format, struct record_plan *plan);

	/*
	 * The private words of AUXTRACE_INFO: their size in bytes, and their values, into zeroed
	 * memory. Called once the rings are mapped. When a file is finished they are filled again
	 * and replace the first ones, for what is only learnt from the rings.
	 */
	size_t (*info_priv_size)(struct itrace_record *format);
	struct error *(*info_fill)(struct itrace_record *format, uint64_t *words);

	/* Stops the producers, so that heads are current and the rings hold still. */
	struct error *(*snapshot_start)(struct itrace_record *format);
	/* Restarts those that snapshot_start() stopped. */
	struct error *(*snapshot_finish)(struct itrace_record *format);
	/*
	 * *@head comes as the ring's aux_head, and *@old as the head that the last snapshot settled
	 * on, at first 0. They leave as positions, old <= head, with the trace worth saving between
	 * them. Without this hook, aux_head is a running total and they stay as they are.
	 */
	struct error *(*find_snapshot)(struct itrace_record *format, struct ring *ring,
				       uint64_t *head, uint64_t *old);

	/* The trace's clock now, for an AUXTRACE record. */
	uint64_t (*reference)(struct itrace_record *format);
	/* After a full-mode read that found trace and, in any mode, when ring->truncated is set. */
	struct error *(*read_finish)(struct itrace_record *format, struct ring *ring);

	void (*free)(struct itrace_record *format);
};
