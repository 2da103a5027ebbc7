/*
 * How long each call of one function took, and what the slowest did differently.
 *
 * The trace is read twice: once for the calls, and once, branch by branch, to compare the paths of
 * the slowest with those of all the others.
 */
#pragma once

#include "util/analysis/lookup.h"
#include "util/profile/call_stack.h"
#include "util/session/session.h"

struct measured_call {
	const struct thread *thread; /* or NULL */
	uint64_t time;		     /* of its entry, or 0 */
	uint64_t duration;
	uint64_t instructions; /* with those of its callees */
	uint64_t start;	       /* the instructions that its thread had run before */
};

struct code_place {
	struct image *image; /* NULL if nothing is mapped there; ->offset is then the address */
	uint64_t offset;
};

/* A branch at which a call left the typical path. */
struct detour {
	struct code_place from, to;
	bool is_taken;
	/* Most calls go this way too, but far less often. Otherwise most go another way here. */
	bool is_repetition;
	uint64_t count;	      /* in this call */
	uint64_t other_calls; /* that went this way */
	double typical_count; /* their mean */
};

/* A function on which a call spent clearly more than is typical. Its callees are included. */
struct callee_excess {
	const struct function *function;
	uint64_t calls, instructions, duration;
	double typical_instructions, typical_duration; /* means over the other calls */
};

struct slow_call {
	struct measured_call call;
	uint64_t other_count;		     /* the calls that it was compared with */
	ARRAY(struct detour) detours;	     /* in the order in which they first happened */
	ARRAY(struct callee_excess) callees; /* direct ones; the greatest excess first */
};

struct latency {
	struct found_functions wanted; /* the owner fills it */
	struct function_table functions;
	ARRAY(uint8_t) matches;		 /* by function: whether it is the one, if that is known */
	const struct function *function; /* the first that matched */

	ARRAY(struct measured_call) calls; /* those that are whole, in the order of their return */
	uint64_t cut_count;		   /* those whose entry or return is not in the trace */
	bool has_time;	     /* all of ->calls have; else they are ranked by instructions */
	uint64_t resolution; /* the median time between timestamps, or 0 */
	ARRAY(struct slow_call) slowest;
};

void latency_init(struct latency *latency);
void latency_deinit(struct latency *latency);

/* Finds the calls in a loaded session, and explains the @slow_count slowest. */
MUST_CHECK struct error *latency_measure(struct latency *latency, struct session *session,
					 size_t slow_count);

/* What calls are ranked by. */
static inline uint64_t latency_cost(const struct latency *latency, const struct measured_call *call)
{
	return latency->has_time ? call->duration : call->instructions;
}

/* How the durations or the instruction counts of calls are spread. */
struct percentile {
	const char *name;
	unsigned int per_mille;
};

#define PERCENTILE_COUNT 6
extern const struct percentile percentiles[PERCENTILE_COUNT];

/* Bucket 0 is for 0, and bucket N for 2^(N-1) up to, not including, 2^N. */
#define BUCKET_COUNT 65

struct spread {
	uint64_t values[PERCENTILE_COUNT]; /* by nearest rank */
	double mean;
	uint64_t buckets[BUCKET_COUNT];
	unsigned int first_bucket, last_bucket; /* that are not empty */
};

/* @latency has at least one call. */
struct spread spread_of(const struct latency *latency, bool of_durations);

static inline uint64_t bucket_least(unsigned int bucket)
{
	return bucket ? low_bits(bucket - 1) + 1 : 0;
}

static inline uint64_t bucket_most(unsigned int bucket)
{
	return low_bits(bucket);
}
