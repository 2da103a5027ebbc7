/*
 * A profile is the one result that every view, export and the library read: what ran, how often,
 * and how complete that knowledge is. It has three stages:
 *
 * 1. It is filled, from a trace, from samples or from a stored file. It then has counts, named by
 *    image and offset.
 * 2. It may be detached from its recording, after which it can be merged and written (stored.h).
 * 3. Otherwise it is resolved, which gives it blocks (blocks.h). Calls are found on demand
 *    (calls.h).
 */
#pragma once

#include "util/image/stub.h"
#include "util/profile/blocks.h"
#include "util/profile/calls.h"
#include "util/session/count.h"

/* Which part of a cost the views rank by. */
enum weight_kind {
	WEIGHT_INSTRUCTIONS,
	WEIGHT_SAMPLES,
	WEIGHT_PERIOD,
	WEIGHT_TIME, /* these two take a timer; see times.h */
	WEIGHT_CYCLES,
	WEIGHT_KINDS,
	WEIGHT_DEFAULT = WEIGHT_KINDS, /* the first that the profile has */
};

/* As in --weight and in JSON. */
extern const char *const weight_names[WEIGHT_KINDS];

static inline bool weight_is_timed(enum weight_kind kind)
{
	return kind == WEIGHT_TIME || kind == WEIGHT_CYCLES;
}

#define CONTEXT_NO_CALLER UINT32_MAX

struct context_key {
	uint64_t offset; /* for a caller, within its call instruction */
	uint32_t image;	 /* an index, or NO_IMAGE; ->offset is then the address */
	uint32_t caller; /* the index of an earlier context, or CONTEXT_NO_CALLER */
};

/* An instruction with the chain of calls that led to it. Chains that start alike share contexts. */
struct call_context {
	struct context_key key;
	struct cost cost; /* of the samples that fell here; zero if it is only a caller */
};

static inline void contexts_init(struct hashmap *contexts)
{
	hashmap_init(contexts, sizeof(struct context_key), sizeof(struct call_context));
}

/* What is known about the samples of an event, besides where they fell. */
struct sampling {
	uint64_t asleep; /* samples of the idle task, which are in no count */
	uint64_t least_period, most_period;
	/* Unwound chains without their outer callers: for want of saved stack, and of rules. */
	uint64_t cut_chains, broken_chains;
	bool has_chains;
	bool lacks_user_chains;	     /* they were left to branch records, or not unwound */
	bool follows_frame_pointers; /* in user space, where many functions have none */
	bool has_switches;	     /* without them, the time off the CPU is unknown */
};

struct origin;

/* It does not move once it is initialised. */
struct profile {
	/* What was recorded. */
	const char *source; /* the trace format, or the sampled event */
	bool is_sampled;
	bool has_flow; /* it comes from a trace that tells what ran */
	const struct recording *recording;
	struct sampling sampling;
	const struct selection *selection; /* what was counted; NULL for all */
	const char *filter;	 /* the options that leave rows out, if the owner has any */
	uint64_t missing_shards; /* parts of the trace that were not counted */

	/* What was counted. */
	struct image_set *images;
	struct counts counts;
	struct hashmap contexts; /* of samples */
	/* A trace's calls: those that are joined, and those that are not yet. */
	struct call_sums call_sums;
	struct call_digests digests;
	struct cost total;
	bool is_timed; /* it was counted with a timer, though that may have found nothing */
	struct joined_waits joined_waits; /* of the count that the digests are from */

	/* Where it came from: a session, which the caller owns, or else stored recordings. */
	struct session *session;
	ARRAY(struct origin) origins;
	ARRAY(struct image_stub) stubs; /* without ->images, counts name images by these */
	struct hashmap stub_indices;	/* by identity */
	struct recording summed;	/* over the origins */

	/* Once it is resolved. */
	enum weight_kind weight_kind;
	uint32_t *image_ranks;	       /* by index, in the order of image_compare(), from 1 */
	ARRAY(struct block) blocks;    /* by image, mode and offset */
	ARRAY(uint8_t) sizes;	       /* of each instruction that ran, block by block */
	ARRAY(uint64_t) weights;       /* the same; for a trace, how often it ran */
	ARRAY(struct elapsed) elapsed; /* the same, if it is timed */
	struct coverage coverage;

	/* On demand. */
	bool shows_inlined;	  /* as functions; the owner sets it before any calls are found */
	ARRAY(struct edge) edges; /* by ->from, then by target. Returns are left out */
	bool has_edges;
	struct function_table functions;
	struct calls calls;
};

void profile_init(struct profile *profile);
void profile_deinit(struct profile *profile);

/* What to fill a profile from. The options outlive the profile. */
struct profile_input {
	const struct session_options *options;
	struct count_options count;
	const char *event; /* NULL for the trace, or else the first event that has samples */
};

/*
 * Fills @profile from a recording or a stored profile. An input that has nothing to count is an
 * error. A recording is opened as *@session, which the caller closes even after a failure.
 */
MUST_CHECK struct error *profile_load(struct profile *profile, const struct profile_input *input,
				      struct session **session);
/* Fills it by decoding the trace of an open session. */
MUST_CHECK struct error *profile_from_trace(struct profile *profile, struct session *session,
					    const struct count_options *options);
/*
 * Loads @session, which has not been fed yet, and fills @profile with the samples of @event. It
 * stays empty if the trace is what @event asks for, or if there are no samples.
 */
MUST_CHECK struct error *profile_from_samples(struct profile *profile, struct session *session,
					      const char *event);

/* Whether the trace of its session has every call since its processes started. */
bool profile_has_every_call(const struct profile *profile);
/* Makes ->call_sums have all calls, with what @forms take. @options are for a second count. */
MUST_CHECK struct error *profile_sum_calls(struct profile *profile, unsigned int forms,
					   const struct count_options *options);

/* Makes the counts final, and finds the blocks. @options say where a stored profile's files are. */
MUST_CHECK struct error *profile_resolve(struct profile *profile,
					 const struct session_options *options,
					 enum weight_kind weight_kind);
/* So that they can be found again in another way, as with ->shows_inlined changed. */
void profile_forget_calls(struct profile *profile);
/*
 * Whether it has that weight. For a trace that is not yet timed, whether its recording says that it
 * has stamps for it; profile_add_times() then tells.
 */
bool profile_can_weigh(const struct profile *profile, enum weight_kind kind);
/* An error unless it has that weight. @path names it. */
MUST_CHECK struct error *profile_expect_weight(const struct profile *profile, const char *path,
					       enum weight_kind kind);
/* Counts a resolved trace again with a timer, unless it is timed. Calls have to be found again. */
MUST_CHECK struct error *profile_add_times(struct profile *profile,
					   const struct count_options *options);
/* Gives a resolved profile another weight that it has, and for which it is timed. */
void profile_reweigh(struct profile *profile, enum weight_kind weight_kind);

enum recording_mode profile_mode(const struct profile *profile);
/* See note_unit_name(). NULL for samples, and for a merge of different units. */
const char *profile_unit_name(const struct profile *profile);
/* What one of its weights counts: "instruction", "sample", "nanosecond" and so on. */
const char *profile_weight_noun(const struct profile *profile);
/* Whether some trace could not be decoded, or is missing. */
bool profile_has_gaps(const struct profile *profile);
/* Whether it is of a trace in which nothing ran, and neither a gap nor a selection explains that.
 */
bool profile_is_empty(const struct profile *profile);
bool profile_is_exact(const struct profile *profile);
/* The sum over the threads, in nanoseconds. */
uint64_t profile_off_cpu(const struct profile *profile);
/* Whether both are samples of one event, apart from the modifiers that perf adds by itself. */
bool profiles_share_event(const struct profile *a, const struct profile *b);

/* These return a sorted copy of that part of the counts, for the caller to free. */

/* By snapshot, then by tid. */
struct thread_count *profile_threads(const struct profile *profile, size_t *count);

static inline uint64_t profile_weigh(const struct profile *profile, struct cost cost)
{
	if (profile->weight_kind == WEIGHT_TIME)
		return elapsed_time(cost.elapsed);
	if (profile->weight_kind == WEIGHT_CYCLES)
		return cost.elapsed.parts[ELAPSED_CYCLES];
	return profile->weight_kind == WEIGHT_PERIOD ? cost.period : cost.count;
}

/* Of a trace's instruction at @index, as in a block. */
static inline struct cost profile_instruction_cost(const struct profile *profile, size_t index)
{
	struct cost cost = { .count = profile->weights.items[index] };

	if (profile->is_timed)
		cost.elapsed = profile->elapsed.items[index];
	return cost;
}

/* The same for samples too, as a weight. */
static inline uint64_t profile_instruction_weight(const struct profile *profile, size_t index)
{
	return weight_is_timed(profile->weight_kind) ?
		       profile_weigh(profile, profile_instruction_cost(profile, index)) :
		       profile->weights.items[index];
}

/* What the weights of a view add up to. */
static inline uint64_t profile_weight(const struct profile *profile)
{
	return profile_weigh(profile, profile->total);
}

/* Whether the time or the cycles have been counted, and are there. */
static inline bool profile_has_weight(const struct profile *profile, enum weight_kind kind)
{
	return profile->is_timed && profile_can_weigh(profile, kind);
}

static inline uint64_t profile_instructions(const struct profile *profile)
{
	return profile->is_sampled ? 0 : profile->total.count;
}

static inline bool profile_periods_differ(const struct profile *profile)
{
	return profile->sampling.least_period < profile->sampling.most_period;
}

/* NULL for NO_IMAGE. */
static inline struct image *profile_image(const struct profile *profile, uint32_t index)
{
	return index == NO_IMAGE ? NULL : image_set_at(profile->images, index);
}

static inline struct call_context *profile_context(const struct profile *profile, size_t index)
{
	return hashmap_entry(&profile->contexts, index);
}

static inline uint64_t block_last_offset(const struct profile *profile, const struct block *block)
{
	return block->offset + block->size - profile->sizes.items[block->first + block->length - 1];
}

/* How often its last instruction ran. */
static inline uint64_t block_last_count(const struct profile *profile, const struct block *block)
{
	return profile->weights.items[block->first + block->length - 1];
}
