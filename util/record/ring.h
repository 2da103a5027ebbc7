/*
 * A ring: a control page, a data area of perf records and, maybe, an AUX area of trace.
 *
 * The layout and the protocol are those of the kernel's perf_event_mmap_page, whoever the producer
 * is. The producer publishes a head after writing the bytes before it, and never in the middle of
 * a record or a packet. The reader stores a tail after it has copied the bytes before it. Position
 * P lies at byte P % size of its area.
 *
 * On a software unit, a program can write over its rings. So the reader keeps sizes and tails here,
 * and reads nothing from the control page but the two heads, which it checks.
 */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "util/base/common.h"

struct ring {
	/* Set by the source, which zeroes the rest. Sizes are powers of two. */
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	uint64_t data_size; /* 0 without a data area */
	const uint8_t *aux;
	uint64_t aux_size; /* 0 without an AUX area */
	/* These go into AUXTRACE records. Decoders take each index as one stream of trace. */
	int index;
	int cpu;   /* or -1 */
	pid_t tid; /* or -1 */

	/* Kept by the reader. */
	uint64_t data_tail;
	uint64_t aux_old;      /* where the last read or snapshot of the AUX area ended */
	uint64_t aux_older;    /* where the read before that one ended */
	uint64_t aux_floor;    /* the trace before this is in an earlier file */
	uint64_t run_end;      /* of the last AUX record that was read, in full mode */
	bool truncated;	       /* an AUX record has said so since the last read_finish() */
	bool was_refused;      /* a start, ever */
	unsigned int refusals; /* starts that the driver has refused since the last trace */
	uint64_t retry_at;     /* the monotonic_ns() before which it is not asked again */
	bool must_rest;	       /* for read_finish(): that time has not come */

	/* For find_snapshot(), where aux_head is not a running total. */
	bool wrapped;
	uint64_t fingerprint;
};

/* The acquire pairs with the producer's release: the bytes before the head are there to read. */
static inline uint64_t ring_data_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

static inline uint64_t ring_aux_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->control->aux_head, __ATOMIC_ACQUIRE);
}
