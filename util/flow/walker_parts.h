/* What the walker's files share. */
#pragma once

#include "util/flow/cache.h"
#include "util/flow/timer.h"

static inline struct node *walker_node(const struct walker *walker)
{
	return &walker->cache->graph.nodes[walker->node];
}

static inline bool walker_counts(const struct walker *walker)
{
	return flow_cache_counts(walker->cache);
}

static inline bool walker_reports(const struct walker *walker)
{
	return walker->cache->detail != FLOW_COUNTS;
}

/* walker.c: threads, views, and the nodes that addresses mean in them. */

/* Comes before anything is counted or reported. It may renumber the nodes. */
void walker_prepare(struct walker *walker);
uint32_t walker_find_slowly(const struct walker *walker, uint64_t address, enum isa_mode mode);

static inline struct node_lookup *walker_lookup(const struct walker *walker, uint64_t address)
{
	return &walker->cache->lookups[lookup_index(address)];
}

static inline uint32_t walker_lookup_tag(const struct walker *walker, enum isa_mode mode)
{
	return walker->context.view.id << 3 | mode;
}

static inline uint32_t walker_find(const struct walker *walker, uint64_t address,
				   enum isa_mode mode)
{
	const struct node_lookup *lookup = walker_lookup(walker, address);

	if (likely(lookup->address == address && lookup->tag == walker_lookup_tag(walker, mode)))
		return lookup->node;
	return walker_find_slowly(walker, address, mode);
}

/* The node of the queue's target at @index. */
static inline uint32_t walker_find_target(const struct walker *walker, size_t index)
{
	return walker_find(walker, walker->queue.addresses[index], walker->mode);
}

/* Takes the queue's next target, and returns its node. */
static inline uint32_t walker_next_target(struct walker *walker)
{
	return walker_find_target(walker, walker->queue.next_target++);
}

/* Takes the queue's next target, at which tracing goes off or on. */
void walker_take_toggle(struct walker *walker);

/* walker_report.c: events and gaps. */

/* For flow_event_stamp(). */
static inline struct flow_event walker_now(const struct walker *walker)
{
	return (struct flow_event){
		.flags = walker->in_transaction ? FLOW_IN_TRANSACTION : 0,
		.time = walker->time,
		.ticks = walker->ticks,
		.thread = walker->context.thread,
	};
}

/* A new event for the caller to complete, from where the walker stands; NULL if none is wanted. */
struct flow_event *walker_report(struct walker *walker, enum flow_event_type type);
/* The node at which the walker stands has run, and @next, which may be 0, comes after it. */
void walker_report_run(struct walker *walker, bool taken, uint32_t next, unsigned int flags);
/* Where the next call event goes. The log is reused once the events have been taken. */
static inline size_t walker_log_end(struct walker *walker)
{
	if (!walker->events.count)
		walker->log.calls.count = 0;
	return walker->log.calls.count;
}

/* Superblocks have added call events to the log, from the @first on. */
void walker_report_call_events(struct walker *walker, size_t first);
void walker_report_unreported(struct walker *walker);
/* Goes on at @node, as where the trace begins. */
void walker_resume_at(struct walker *walker, uint32_t node);
/* Reports a gap where the walker stands. It is then lost or out of sync. */
void walker_fail(struct walker *walker, enum gap_cause cause);

/* Takes the outcomes that need nothing but an event. Returns false if none. */
bool walker_report_outcomes(struct walker *walker);

/* walker_step.c: getting past one node. */

/* Decodes the node at which it stands. If that has no code, reports the gap and returns NULL. */
struct node *walker_enter(struct walker *walker);
/* Runs the node, to the successor that its code names. */
void walker_pass(struct walker *walker, bool taken, unsigned int flags);
/* Runs the node, whose branch goes to @address, which may be FLOW_NO_ADDRESS. */
void walker_jump(struct walker *walker, uint64_t address, unsigned int flags);
/* Runs a node that takes nothing from the trace, unless it is part of an endless loop. */
void walker_pass_freely(struct walker *walker);
/*
 * Follows all of the queue, because what comes next is neither an outcome nor a target. With
 * @breaks_off the rest of the trace is missing. Returns whether the walker is active.
 */
bool walker_catch_up(struct walker *walker, bool breaks_off);

/* walker_probes.c: uprobes. */

/* The thread is interrupted where the walker stands. */
void walker_note_stop(struct walker *walker);
/* The thread has come to @node, which is in [uprobes]. */
void walker_start_detour(struct walker *walker, const struct node *node);
/* The queue has an outcome or a target for a branch in that page. */
void walker_end_detour(struct walker *walker);
/*
 * The kernel lets the thread go on at @address. Returns the address of the probed instruction that
 * it has just run for it, or FLOW_NO_ADDRESS.
 */
uint64_t walker_find_displaced(struct walker *walker, uint64_t address);
/* Standing at that instruction, takes it to @address if it is a branch, as no packet will. */
void walker_pass_displaced(struct walker *walker, uint64_t address);
