/*
 * The timer of a walker shares time and cycles among the instructions that ran.
 *
 * A *stamp* is a packet that tells the time, or how many cycles have passed. Each of the two has a
 * meter. What a stamp adds is shared equally among the instructions since the meter's last one. If
 * the thread's trace is off at the stamp, the time is a *wait* instead, and belongs to the
 * instruction at which the trace went off. Cycles are not counted then, and neither is anything in
 * a gap or in filtered code.
 *
 * Every meter is closed at a sync point, so the result does not depend on where units are cut. The
 * counts get the shares through the ledger (ledger.h). Events get them too, so they are held back
 * until their instructions have had a stamp.
 */
#pragma once

#include "util/flow/ledger.h"
#include "util/flow/walker.h"

struct timer_options {
	bool has_meter[METERS];
	bool stamps_lead; /* see struct decoder_config */
	/* A thread may go on in another queue. If switches are recorded, its residency tells. */
	bool threads_migrate, has_switches;
	uint32_t queue;
	uint64_t unit; /* where that begins in the queue */
};

struct meter {
	bool is_due;		  /* a stamp waits for the branch that it is about */
	uint64_t due;		  /* what that adds */
	uint64_t since;		  /* the timer's instructions when it was last closed */
	ARRAY(struct span) spans; /* of the events that are held back */
};

enum timer_state {
	TIMER_STOPPED,
	TIMER_RUNNING,
	TIMER_PAUSED, /* at ->pause */
	TIMER_ASTRAY, /* the thread of ->pause runs on, in code that is missing or not traced */
};

struct timer {
	struct timer_options options;
	struct ledger *ledger; /* NULL unless the walker counts */
	struct meter meters[METERS];
	bool is_due; /* one of them is */
	uint64_t instructions;
	uint64_t time, last_stamp; /* or 0. The first does not go back between sync points */
	struct elapsed thread_sum; /* that the counts do not have yet */

	enum timer_state state;
	bool is_unselected;  /* a thread runs that is not selected */
	bool has_idle_stamp; /* since the trace went off */
	struct wait_mark pause;
	uint64_t pause_residency;
	/* Where stamps follow, the one that ends a wait comes after the first instructions. */
	bool awaits_resume;
	bool goes_on_here; /* that wait began at ->pause */
	size_t wait_event;
	uint32_t marks;
	struct wait_mark last_mark;

	size_t ready; /* so many of the walker's events have their shares */
	ARRAY(struct share) run_shares, call_shares;
};

/* Gives a new @walker a timer, which goes with it. */
void walker_start_timer(struct walker *walker, const struct timer_options *options);
/* Its unit has ended: nothing stays held back. */
void walker_finish_timer(struct walker *walker);

/* For decoders, if the walker has a timer. */

void walker_stamp_time(struct walker *walker, uint64_t time);
void walker_stamp_cycles(struct walker *walker, uint64_t cycles);
/* It has the stamps of a sync point, and stands where a new walker would start. */
void walker_sync_timer(struct walker *walker);

/* For the walker's owner. */

static inline size_t walker_ready_events(const struct walker *walker)
{
	return walker->timer ? walker->timer->ready : walker->events.count;
}

/* Of the ready events. It is zeroed without a timer. */
struct event_shares walker_shares(const struct walker *walker);
/* The ready events have been taken. */
void walker_drop_events(struct walker *walker);

/* For the walker's own files, if it has a timer. */

void timer_destroy(struct timer *timer);
/* The branch has run that the stamps which are due are about. */
void timer_settle(struct walker *walker);
/* The trace goes off at the last instruction of @node, which has run. */
void timer_leave(struct walker *walker, const struct node *node);
/* The trace goes off where the walker stands, with these flags of an interrupt. */
void timer_pause(struct walker *walker, unsigned int flags);
/* The thread runs on in code that is missing, or that a filter keeps out. */
void timer_stray(struct walker *walker);
/* Trace is missing here. */
void timer_break(struct walker *walker);
void timer_resume(struct walker *walker);
/* Comes before the thread or the selection changes. Returns whether timer_resume() is due then. */
bool timer_hand_off(struct walker *walker);

static inline void timer_take_node(struct walker *walker, const struct node *node)
{
	struct timer *timer = walker->timer;

	if (!walker->context.selected)
		return;
	timer->instructions += node->length;
	if (timer->ledger)
		ledger_add_node(timer->ledger, walker->node);
}
