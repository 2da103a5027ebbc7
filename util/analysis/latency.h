/*
 * How long each call of one function took, and what the slowest did differently.
 *
 * The trace is read twice: once for the calls, and once, branch by branch, to compare the paths of
 * the slowest with those of all the others.
 *
 * A call that fired a duration trigger has its duration in the recording. So it is ranked and
 * explained even if it outlasted the ring, and the trace has only its last part.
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

enum wait_kind {
	WAIT_NONE,
	WAIT_SYSTEM_CALL,
	WAIT_OFF_CPU, /* or in an interrupt or a page fault: a trace of user code cannot tell */
};

/*
 * A callee, with its own callees, or a wait on which a call spent clearly more than is typical. One
 * function is told apart by the chain of calls that led to it.
 */
struct excess {
	const struct function *function; /* for a wait, the one that waited */
	enum wait_kind wait;
	unsigned int depth; /* 0 for what is directly in the call */
	uint64_t calls, instructions, duration;
	double typical_instructions, typical_duration; /* means over the other calls */
	struct code_place place;		       /* of the last wait */
	const char *system_call; /* the name, where the code shows it; else NULL */
};

/* One of the frames that a thread's trace started within. */
struct outer_frame {
	const struct function *function;
	size_t callee; /* the index of the frame that returned to it, plus one; or 0 */
};

/* A call that fired a duration trigger. */
struct triggered_call {
	const struct timed_hit *hit;
	const struct snapshot_facts *snapshot;
	bool is_found, is_named; /* the second: the trace shows that it is the function's */
	bool follows_gap;
	struct measured_call traced; /* the part that is in the trace */
	size_t whole;		     /* its index in the whole calls, plus one; or 0 */
	size_t outer_frame;	     /* for a call without its entry, likewise */
	uint64_t ring_needed;	     /* an estimate, if the ring was too small for it; else 0 */
};

struct slow_call {
	struct measured_call call;
	const struct triggered_call *trigger; /* or NULL */
	uint64_t other_count;		      /* the calls that it was compared with */
	bool ran_as_usual;		      /* it took far longer on about as many instructions */
	ARRAY(struct detour) detours;	      /* in the order in which they first happened */
	ARRAY(struct excess) excesses;	      /* depth first; the greatest first at each level */
};

struct latency {
	struct found_functions wanted;
	struct function_table functions;
	ARRAY(uint8_t) matches;		 /* by function: whether it is the one, if that is known */
	const struct function *function; /* the first that matched, or NULL */

	ARRAY(struct measured_call) calls; /* those that are whole, in the order of their return */
	uint64_t cut_count;		   /* those whose entry or return is not in the trace */
	unsigned int cut_causes;	   /* a bit for each enum cut_cause */
	uint64_t suspended_count;	   /* those on stacks that have not come back */
	bool has_time;	     /* all of ->calls have; else they are ranked by instructions */
	uint64_t resolution; /* the median time between timestamps, or 0 */
	ARRAY(struct slow_call) slowest;

	ARRAY(struct triggered_call) triggered;
	struct hashmap triggered_threads;
	ARRAY(struct outer_frame) outer_frames;
};

void latency_init(struct latency *latency);
void latency_deinit(struct latency *latency);

/* Looks up the function, and the triggers that it fired. @recording must outlive @latency. */
MUST_CHECK struct error *latency_choose(struct latency *latency, const struct profile *profile,
					const struct recording *recording, const char *name,
					const struct notifier *notifier);
/* Finds the calls in a loaded session, and explains the @slow_count slowest. */
MUST_CHECK struct error *latency_measure(struct latency *latency, struct session *session,
					 size_t slow_count);

static inline bool slow_call_is_partial(const struct slow_call *slow)
{
	return slow->trigger && !slow->trigger->whole;
}

/* A trigger has timed its call more exactly than the trace has. */
static inline uint64_t slow_call_duration(const struct slow_call *slow)
{
	return slow->trigger ? slow->trigger->hit->duration : slow->call.duration;
}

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

/* The calls that have a duration: the whole ones, and those that only a trigger has timed. */
size_t latency_timed_count(const struct latency *latency);
/* @latency has at least one call that is timed, or for instructions one that is whole. */
struct spread spread_of(const struct latency *latency, bool of_durations);

static inline uint64_t bucket_least(unsigned int bucket)
{
	return bucket ? low_bits(bucket - 1) + 1 : 0;
}

static inline uint64_t bucket_most(unsigned int bucket)
{
	return low_bits(bucket);
}
