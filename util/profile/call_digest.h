/*
 * A call digest is what one worker makes of the call events of its units, without knowing the
 * stacks that the threads had when those began.
 *
 * Nearly every call returns within the unit, and what it costs does not depend on what lies below
 * it. So the digester (digester.c) follows such calls on a stack of its own, and keeps only their
 * sums. The few transitions that do depend on older frames, or on other stacks, are written down
 * between those sums: a return past the start of the unit, longjmp, a signal, a stack switch.
 *
 * The join (call_join.c) takes each thread's part of all digests in order, follows those
 * transitions on the shadow stack, and adds the sums under the frames that it then has. Each rule
 * of the digester is one of call_stack.c, so the result is that of one pass over the whole trace,
 * wherever that was cut. Documentation/profile-format.md has the encoding.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/flow/waits.h"
#include "util/profile/call_sums.h"
#include "util/session/count.h"

/* An operation of a digest's log starts with a varint: its argument above these bits. */
#define DIGEST_OPERATION_BITS 2

enum digest_operation {
	DIGEST_FOLLOW, /* this transition; then come the instructions of its run */
	DIGEST_ADD,    /* the sums in the next so many bytes, under the innermost frame */
	DIGEST_PUSH,   /* a frame from this site: the sums have its call, which is still open */
	DIGEST_TIME,   /* of this enum digest_time, which the innermost frame gets */
};

enum digest_time {
	TIME_ELAPSED,	/* its parts follow */
	TIME_OF_RESUME, /* this follows. It may end a wait that began elsewhere */
};

/* A part of the log during which one thread stayed in one queue. */
struct digest_stretch {
	uint32_t thread; /* its index plus one, or 0 */
	uint32_t queue;
	uint64_t unit; /* where that begins in the queue */
	uint64_t time; /* or 0 */
	uint64_t size; /* it follows the one before it in the log */
};

struct call_digest {
	uint64_t recording; /* the identity of its origin, in a stored profile */
	bool is_timed;	    /* its sums have what elapsed too */
	struct hashmap places;
	struct buffer sites, transitions, log;
	ARRAY(struct digest_stretch) stretches;
};

void call_digest_init(struct call_digest *digest);
void call_digest_deinit(struct call_digest *digest);

struct call_digests {
	ARRAY(struct call_digest) list;
};

void call_digests_deinit(struct call_digests *digests);

/*
 * Code that is in no function is split by the calls that a count finds. Up to so many instructions
 * of it, a digest names each place in it, and leaves the split to the join.
 */
#define MAX_UNSPLIT_INSTRUCTIONS 100000

struct digest_options {
	bool with_chains;
	bool is_split; /* the trace has been counted before */
	bool is_timed;
};

/* Makes a digester for each worker of session_count(). It does not move. */
struct digesters {
	struct call_listener listener;
	struct digest_options options;
	ARRAY(struct digester *) list;
};

void digesters_init(struct digesters *digesters, struct digest_options options);
/* Adds their digests to @digests, or returns false: there is too much unsplit code. */
bool digesters_finish(struct digesters *digesters, struct call_digests *digests);

struct join_input {
	const struct call_digests *digests;
	uint64_t identity; /* only the digests of this recording are joined */
	const struct recording *recording;
	const struct session *session; /* NULL for a stored profile */
	bool is_whole;		       /* every call that the threads ever made is in the digests */
	bool with_chains;
	const struct joined_waits *waits;
	const struct image_set *images;
	struct function_table *functions;
};

/* Adds to @sums. Only a stored digest can be damaged. */
MUST_CHECK struct error *call_digests_join(const struct join_input *input, struct call_sums *sums);
