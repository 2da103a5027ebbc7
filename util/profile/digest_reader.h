/* Reads call digests, checks every index in them, and replays them on a shadow stack. */
#pragma once

#include "util/base/arena.h"
#include "util/base/cursor.h"
#include "util/profile/call_digest.h"

struct read_site {
	struct frame frame;
	uint32_t cookie; /* for the caller; 0 at first */
};

/* The tables of one digest, with the functions that the images have now. */
struct read_digest {
	ARRAY(const struct function *) functions; /* by place; NULL until it is asked for */
	ARRAY(struct read_site) sites;
	ARRAY(struct transition) transitions;
	const struct call_digest *digest;
};

struct read_stretch {
	struct digest_stretch facts;
	struct read_digest *digest;
	struct cursor log;
};

struct digest_reader {
	const struct join_input *input;
	struct read_digest *digests;
	ARRAY(struct read_stretch) stretches; /* by thread, and then in order */
	/* By the index of a function, the place that stands for it. */
	ARRAY(struct call_place) places;
	struct arena regions;
	struct wait_finder waits;
	uint32_t thread; /* that is being replayed, as in a stretch */
	bool may_share; /* as in struct call_stacks; a replay starts with what the last one found */
	bool is_damaged;
};

void digest_reader_init(struct digest_reader *reader, const struct join_input *input);
void digest_reader_deinit(struct digest_reader *reader);

/* The function at @place, which gets its entry in ->places. */
const struct function *digest_reader_function_at(struct digest_reader *reader,
						 const struct call_place *place);
/* The function at the place whose number comes next. A bad number makes it that of no image. */
const struct function *digest_read_function(struct digest_reader *reader,
					    struct read_digest *digest, struct cursor *cursor);

struct elapsed digest_read_elapsed(struct cursor *cursor);

/* Takes what a shadow stack does not need. Each gets the observer's context. */
struct sums_taker {
	/* The content of a DIGEST_ADD, but for the instructions that it covers. */
	void (*take_sums)(void *context, struct call_stack *stack, struct read_digest *digest,
			  struct cursor *sums, uint64_t instructions);
	void (*take_elapsed)(void *context, struct call_stack *stack, struct elapsed elapsed);
};

/* @taker may be NULL. Adds to @faults, which may be NULL. */
void digest_reader_replay(struct digest_reader *reader, const struct call_observer *observer,
			  const struct sums_taker *taker, uint64_t *faults);
