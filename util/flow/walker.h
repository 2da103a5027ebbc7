/*
 * The walker follows a program through its code, as a decoder tells it what the trace says.
 *
 * A format's decoder is written once, against this. The walker's cache decides whether that
 * yields counts, ordered events or both.
 *
 * Outcomes and targets are queued. Every other call first follows what is queued. The walker is
 * lazy: it stands just after the last branch that the trace reported, and an instruction has run
 * only when later trace proves it.
 *
 * Missing code, and trace that contradicts the code, become gaps without the decoder's help. After
 * a bad_packet gap the walker ignores everything until walker_sync().
 */
#pragma once

#include "util/base/array.h"
#include "util/flow/call_log.h"
#include "util/flow/context.h"
#include "util/flow/queue.h"
#include "util/flow/return_stack.h"

struct flow_cache;
struct timer;

enum walker_state {
	WALKER_OFF,	   /* tracing is off */
	WALKER_ACTIVE,	   /* it stands at ->node */
	WALKER_LOST,	   /* it resumes at the next address */
	WALKER_IN_UPROBES, /* it resumes when the thread leaves that page; see walker_probes.c */
	WALKER_OUT_OF_SYNC /* it resumes after the next sync point */
};

/* Where a thread's user code was interrupted, until it goes on. */
struct walker_stop {
	const struct thread *thread;
	uint64_t address; /* or 0 */
};

struct walker {
	struct flow_cache *cache;
	const struct flow_scope *scope;
	struct timer *timer; /* or NULL; see timer.h */
	enum walker_state state;
	uint32_t node;
	enum isa_mode mode; /* of the addresses that the decoder gives from now on */
	uint64_t time;
	uint64_t ticks; /* see struct flow_event; a decoder may set it after the time */
	int32_t tid;
	bool in_transaction;

	struct flow_context context;
	bool context_is_stale;

	/* Calls were missed in the code of ->missed_region, so the return stack is too short. */
	bool missed_calls;
	const struct region *missed_region;
	uint64_t missed_address; /* where the flow came to it, or 0 */

	/* The decoder's: tracing may really be off while the walker stands at this address. */
	uint64_t doubtful_address;

	struct walker_stop stop;
	bool is_in_trampoline; /* while WALKER_IN_UPROBES */

	/* Finds a cycle among the nodes that take nothing from the trace, by Brent's method. */
	uint32_t cycle_mark;
	uint64_t idle_steps;

	uint64_t unreported;		 /* instructions, under FLOW_CALLS */
	ARRAY(struct flow_event) events; /* for the owner to take and clear */
	struct call_log log;		 /* it is cleared when they have been */

	struct return_stack returns;
	struct flow_queue queue;
};

/* Instructions that another decoder has already followed. */
struct flow_range {
	uint64_t start, end; /* ->end is not included */
	uint64_t to;	     /* where a taken branch went, or FLOW_NO_ADDRESS */
	enum isa_mode mode;
	enum branch_kind kind; /* of the last instruction */
	bool taken;
};

/* A walker does not move between these two calls. */
void walker_init(struct walker *walker, struct flow_cache *cache, const struct flow_scope *scope);
void walker_deinit(struct walker *walker);

/* Follows what is queued, as far as that goes. */
void walker_drain(struct walker *walker);

/* Up to QUEUE_MAX_APPEND outcomes, as for flow_queue_add_outcomes(). */
static inline void walker_add_outcomes(struct walker *walker, uint64_t outcomes, unsigned int count)
{
	flow_queue_add_outcomes(&walker->queue, &walker->queue.tail, outcomes, count);
	if (flow_tail_is_full(&walker->queue.tail))
		walker_drain(walker);
}

static inline void walker_add(struct walker *walker, enum target_kind kind, uint64_t address)
{
	flow_queue_add_target(&walker->queue, &walker->queue.tail, kind, address);
	if (flow_tail_is_full(&walker->queue.tail))
		walker_drain(walker);
}

static inline void walker_add_target(struct walker *walker, uint64_t address)
{
	walker_add(walker, TARGET_BRANCH, address);
}

/* What holds for the trace from here on. */
void walker_set_time(struct walker *walker, uint64_t time);
void walker_set_mode(struct walker *walker, enum isa_mode mode);
void walker_set_thread(struct walker *walker, int32_t tid);
void walker_set_transaction(struct walker *walker, bool active);
/* The scope would now answer differently. */
void walker_refresh_context(struct walker *walker);

/* The time at which the thread, its code or the selection may next change, or UINT64_MAX. */
static inline uint64_t walker_context_end(struct walker *walker)
{
	if (walker->context_is_stale)
		walker_refresh_context(walker);
	return walker->context.until;
}

/* Where it stands once all that is queued is followed, or FLOW_NO_ADDRESS. */
uint64_t walker_address(struct walker *walker);
/* Whether it can get to @address with no more trace. */
bool walker_can_reach(struct walker *walker, uint64_t address);
/* The trait of the instruction at which it stands, if that is a branch. */
enum instruction_trait walker_next_trait(struct walker *walker);

/* A sync point: it empties the return stack, and ends being out of sync. */
void walker_sync(struct walker *walker);
/* As walker_sync(), at a place where no other walker can take over. */
void walker_restart(struct walker *walker);
/* Tracing is on, and the next instruction is at @address. */
void walker_begin(struct walker *walker, uint64_t address);
/* As walker_begin(), where tracing was off until now: the kernel may have run a probe. */
void walker_enable(struct walker *walker, uint64_t address);
/* Runs up to, not including, @address. Returns whether it now stands there. */
bool walker_run_to(struct walker *walker, uint64_t address);
/* The thread is seen where the walker stands. In a cycle, that may be after any number of turns. */
void walker_doubt_turns(struct walker *walker);
/* Runs the instruction at which it stands if that is a direct branch to @to. Returns whether. */
bool walker_take_turn(struct walker *walker, uint64_t to);
/* Runs through the next instruction with @trait; returns its address, or FLOW_NO_ADDRESS. */
uint64_t walker_run_through(struct walker *walker, enum instruction_trait trait);
/* Queues "not taken" for every branch before the one at @address, and "taken" for that. */
void walker_take_branch_at(struct walker *walker, uint64_t address);
/*
 * Control leaves, from where the walker stands, for @to. With FLOW_ENDS_TRACE in @flags tracing is
 * then off. Otherwise, if @to is FLOW_NO_ADDRESS, the next target says where it goes on.
 */
void walker_interrupt(struct walker *walker, uint64_t to, unsigned int flags);
/* Runs through the branch that turns tracing off by going to @to, which may be FLOW_NO_ADDRESS. */
void walker_leave(struct walker *walker, uint64_t to);
/* The trace stops here, and what comes next has nothing to do with it. */
void walker_cut(struct walker *walker);
/*
 * The trace stops, but nothing is missing: the thread goes on in this queue, or if it @may_migrate,
 * in any.
 */
void walker_pause(struct walker *walker, bool may_migrate);
/* Another walker goes on from exactly here. To a call stack, that is tracing off and on again. */
void walker_hand_over(struct walker *walker);
/* Trace is missing or bad. */
void walker_gap(struct walker *walker, enum gap_cause cause);
/* @address is where it happened; FLOW_NO_ADDRESS means where the walker stands. */
void walker_notice(struct walker *walker, enum flow_notice notice, uint64_t address,
		   uint64_t payload, bool has_own_address);

/* Runs all of @range, without looking at the branches in it, and then stands at its successor. */
void walker_run_range(struct walker *walker, const struct flow_range *range);
