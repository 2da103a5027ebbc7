/*
 * What the digester's files share. digester.c takes a worker's events, digester_steps.c turns them
 * into steps, digester_stack.c follows those, and digester_log.c writes the digest (call_digest.h).
 * Functions are named by the index of their place in that.
 */
#pragma once

#include "util/profile/call_digest.h"

#define DIGESTER_DEPTH 4096

/* Where a frame comes from, and all else that the shadow stack would know of it. */
struct digest_site_key {
	const struct region *region;
	uint64_t address;
	uint32_t caller, callee;
	uint16_t size; /* of the branch */
	uint16_t origin, at_entry, is_stub;
};

/* The sums are those since the last flush. See struct site_sums. */
struct digest_site {
	struct digest_site_key key;
	uint64_t frames, self, callee_total, arc_total;
	uint32_t arc;	/* a number for its caller and callee */
	uint32_t chain; /* that it last led to */
	/* When its stub last jumped on: by which transition, plus one, and the site it became. */
	uint32_t passed_by, passed;
	const struct function *function;
};

struct digest_chain {
	struct chain_key key;
	uint64_t self, calls;
	uint32_t position; /* among those with sums, from 1; or 0 */
};

struct digest_frame {
	uint64_t return_address; /* of its chain of tail calls */
	uint64_t start, self;
	uint32_t function, site, chain;
	bool is_jump, is_stub;
};

/* With a timer, these lie beside the sites and the frames. */
struct digest_site_times {
	struct share leaves; /* is part of the next two as well */
	struct elapsed self, callee_total;
	struct elapsed arc_only; /* what the total of the arc has beyond that of the callee */
};

struct digest_frame_times {
	struct elapsed start, in_callees;
};

enum digest_action {
	ACTION_UNKNOWN,
	ACTION_STAY,
	ACTION_CALL,
	ACTION_RETURN,
	ACTION_TAIL_CALL,
	ACTION_JUMP,
	ACTION_WRITE, /* it is left to the join */
};

/* What the inner loop needs of a transition. */
struct digest_step {
	uint64_t address; /* that a call will return to, or that a return goes to */
	uint32_t source;
	uint32_t site;	/* that it enters; 0 until that is known */
	uint32_t index; /* in ->transitions */
	uint32_t action;
};

struct digest_transition {
	struct transition transition;
	/* Part of the key, since functions do not tell places in unsplit code apart. */
	uint32_t source, target;
	struct digest_step step;
	uint32_t number; /* in the digest, plus one; 0 until it is written there */
};

struct digester {
	struct call_sink sink;
	struct digest_options options;
	const struct session *session;
	struct function_table functions;
	struct transition_finder finder;
	ARRAY(uint32_t) function_places; /* by index, plus one */
	uint64_t unsplit_instructions;

	struct hashmap transitions, sites, arcs, chains; /* the first site and chain are none */
	ARRAY(struct digest_step) steps;		 /* by the run that a call event names */
	ARRAY(uint32_t) function_depths, arc_depths;	 /* how often each is in ->frames */
	ARRAY(uint32_t) summed_sites, summed_chains;

	const struct trace_queue *queue;
	uint64_t unit;
	const struct thread *thread;
	bool is_in_stretch;
	uint32_t window;
	uint64_t resident_since; /* on its CPU; UINT64_MAX if that is not known */
	uint32_t pause;		 /* the transition that turned tracing off, plus one; or 0 */

	uint64_t instructions; /* since the last flush */
	struct digest_frame *top;
	/* The first stands for the innermost frame of the shadow stack at the last flush. */
	struct digest_frame frames[DIGESTER_DEPTH];

	/* With a timer. */
	struct elapsed elapsed; /* since the last flush */
	ARRAY(struct digest_site_times) site_times;
	ARRAY(struct elapsed) chain_times;
	ARRAY(struct share) no_shares; /* zeros */
	struct digest_frame_times frame_times[DIGESTER_DEPTH];

	struct call_digest digest;
	uint32_t written_transitions;
	size_t stretch_start;
	struct buffer sums;
};

static inline struct digest_site *digester_site(const struct digester *digester, uint32_t index)
{
	return (struct digest_site *)digester->sites.entries + index;
}

static inline struct digest_chain *digester_chain(const struct digester *digester, uint32_t index)
{
	return (struct digest_chain *)digester->chains.entries + index;
}

static inline struct digest_transition *digester_transition(const struct digester *digester,
							    uint32_t index)
{
	return (struct digest_transition *)digester->transitions.entries + index;
}

static inline bool digester_is_unsplit(const struct digester *digester,
				       const struct function *function)
{
	return !digester->options.is_split && !function->symbol && function->image;
}

struct digest_step digester_step_of(struct digester *digester, const struct flow_event *event);
struct digest_step digester_add_transition(struct digester *digester,
					   const struct digest_transition *key);
/* The site of the frame that @known enters from @caller. */
uint32_t digester_site_of(struct digester *digester, const struct digest_transition *known,
			  uint32_t caller);

void digester_clear_chains(struct digester *digester);
/* Writes down all that has been followed. The frames that are open go to the shadow stack. */
void digester_flush(struct digester *digester);
/* @step ends a run of so many @instructions, which have @share. */
void digester_take_step(struct digester *digester, const struct digest_step *step,
			uint64_t instructions, struct share share);
/* Returns whether the run of @step is in unsplit code. */
bool digester_count_unsplit(struct digester *digester, const struct digest_step *step,
			    uint64_t instructions);
/* @shares are those of the log's call events, or NULL. */
void digester_take_series(struct digester *digester, const struct flow_event *series,
			  const struct share *shares);

/* Finds or makes a site. @function is the callee. */
uint32_t digester_find_site(struct digester *digester, const struct digest_site_key *key,
			    const struct function *function);
void digester_write_operation(struct digester *digester, enum digest_operation operation,
			      uint64_t argument);
void digester_write_transition(struct digester *digester, uint32_t index, uint64_t instructions);
void digester_write_elapsed(struct digester *digester, struct elapsed elapsed);
/* Writes the sums of the sites and chains, and clears them. They cover @instructions and @elapsed.
 */
void digester_write_sums(struct digester *digester, uint64_t instructions, struct elapsed elapsed);
void digester_begin_stretch(struct digester *digester, uint64_t time);
void digester_end_stretch(struct digester *digester);
