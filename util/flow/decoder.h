/*
 * A decoder turns the bytes of one trace stream into calls on a walker. Nothing above this
 * interface knows which format it reads.
 *
 * It starts out looking for a sync point. A stream can therefore be cut at sync points into units
 * that different threads decode: each unit's decoder reads on into the next unit just far enough
 * to stop where the next decoder starts.
 */
#pragma once

#include "util/flow/queue.h"
#include "util/flow/walker.h"

/* The most bytes that a decoder may leave unconsumed for want of more. */
#define DECODER_MAX_CARRY 64

/*
 * With coarse time, the walker need hear of time only once in this many bytes, at interrupts,
 * after long waits, and at walker_context_end(). Each new time ends its batch.
 */
#define DECODER_COARSE_TIME_BYTES 2048

struct decoder_ops;

/* A format embeds this in its own configuration, which does not change while it is decoded. */
struct decoder_config {
	const struct decoder_ops *ops;
	struct flow_rules rules;
	bool has_time, has_cycles; /* its stamps may tell them; see timer.h */
	bool stamps_lead; /* a stamp comes before the packet of the branch that it is about */
};

static inline bool decoder_has_stamps(const struct decoder_config *config)
{
	return config->has_time || config->has_cycles;
}

/* A format embeds this in its own state. */
struct decoder {
	struct walker *walker;

	/* The session sets these before each call of ->decode. */
	uint64_t position;  /* of the first byte, in the stream */
	uint64_t reference; /* the trace's own clock at about this time, or 0 */
	bool coarse_time;   /* fine times are not wanted, and the trace is long */
	/*
	 * The bytes now start with the next unit's sync point. Bring the walker to where a new
	 * decoder would start it, and set ->stopped.
	 */
	bool stop_at_sync;

	bool stopped;
	uint64_t skipped_bytes; /* before its first sync point, not counting padding */
};

struct decoder_ops {
	struct decoder *(*create)(const struct decoder_config *config, struct walker *walker);
	void (*destroy)(struct decoder *decoder);
	/* Returns how many bytes it consumed. The rest come again, with more after them. */
	size_t (*decode)(struct decoder *decoder, const uint8_t *bytes, size_t size);
	/*
	 * The stream breaks off, or ends. Tell the walker what is still held back, forget all state
	 * and look for a sync point again. The session then tells the walker why.
	 */
	void (*reset)(struct decoder *decoder);
	/*
	 * The offset of the first sync point at which a new decoder gives just what one that read
	 * all the stream gives, or @size. NULL if a stream cannot be cut.
	 */
	size_t (*find_sync)(const struct decoder_config *config, const uint8_t *bytes, size_t size);
};
