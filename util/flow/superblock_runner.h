/* What it takes to leave a superblock by an exit. The inner loops and the early stop share this. */
#pragma once

#include "util/flow/walker_parts.h"

#define CALL_EVENTS_AT_ONCE 8

enum stop {
	STOP_NONE,
	STOP_OTHER_LOOP, /* the link is for that, or to a node */
	STOP_OTHER_VIEW,
	STOP_NO_BUDGET,
	STOP_REFUSED, /* the trace is not as the exit needs it, or is not all in the queue */
};

/* The inner loops are compiled once for each of these that is used. */
struct variant {
	bool has_avx2, is_counting, is_reporting, is_timed;
};

/* Where a loop starts, and then where it has stopped. */
struct halt {
	struct superblock_link link;	 /* that it did not get past */
	struct superblock_exit *refused; /* the exit of that link that it could not take */
	struct superblock_exit *taken;	 /* the last one before that, or NULL */
};

/* What a loop keeps in registers. */
struct runner {
	struct variant variant;
	struct superblock_run *run;
	struct walker *walker;
	struct superblock_memory *memory;
	struct superblock_exit *exit, *taken; /* as in struct halt */
	uint64_t link;
	size_t position;
	uint32_t *top;	  /* of the return stack */
	uint32_t *listed; /* the end of the ledger's list */
	uint16_t tick;
};

/* As one word, which takes one load and one register. */
ALWAYS_INLINE uint64_t link_load(const struct superblock_link *link)
{
	uint64_t word;

	memcpy(&word, link, sizeof(word));
	return word;
}

ALWAYS_INLINE struct superblock_link runner_link(const struct runner *runner)
{
	struct superblock_link link;

	memcpy(&link, &runner->link, sizeof(link));
	return link;
}

ALWAYS_INLINE struct runner runner_start(struct superblock_run *run, const struct halt *halt,
					 struct variant variant)
{
	struct walker *walker = run->walker;

	return (struct runner){
		.variant = variant,
		.run = run,
		.walker = walker,
		.memory = run->superblocks->memory,
		.taken = halt->taken,
		.link = link_load(&halt->link),
		.position = walker->queue.next_outcome,
		.top = return_stack_floor(&walker->returns) + walker->returns.depth,
		.listed =
			variant.is_timed ? &run->ledger->list.items[run->ledger->list.count] : NULL,
		.tick = run->tick,
	};
}

ALWAYS_INLINE void runner_finish(const struct runner *runner, struct halt *halt)
{
	struct walker *walker = runner->walker;
	uint32_t *floor = return_stack_floor(&walker->returns);

	*halt = (struct halt){ runner_link(runner), runner->exit, runner->taken };
	/*
	 * An open return has found no superblock. Its site is still there, above the top; from an
	 * empty stack it is node 0, which never has one.
	 */
	if (!runner->link)
		halt->link.node = runner->top[1];
	walker->queue.next_outcome = runner->position;
	walker->returns.depth = runner->top < floor ? 0 : runner->top - floor;
	if (runner->variant.is_timed)
		runner->run->ledger->list.count = runner->listed - runner->run->ledger->list.items;
}

static inline void call_event_redirect(struct call_event *call, const struct superblock_run *run,
				       uint32_t node)
{
	uint64_t key = (uint64_t)call->run << 32 | node;
	struct recent_run *recent = superblock_set_recent_run(run->superblocks, key);

	if (unlikely(recent->key != key)) {
		struct flow_event event = *call_event_run(run->log->runs, call->run);

		event.to = run->graph->nodes[node].address;
		event.to_region = run->graph->nodes[node].region;
		*recent = (struct recent_run){ key, call_runs_add(run->log->runs, &event) };
	}
	call->run = recent->run;
}

/* @node is where a guard's branch went instead, or 0. */
ALWAYS_INLINE void superblock_report(struct superblock *superblock,
				     const struct superblock_exit *exit, struct superblock_run *run,
				     uint32_t node)
{
	struct call_log *log = run->log;
	const struct call_event *known = superblock_call_events(superblock);
	size_t count = exit->calls;

	array_reserve(&log->calls, SUPERBLOCK_MAX_STEPS + CALL_EVENTS_AT_ONCE);

	struct call_event *added = &log->calls.items[log->calls.count];

	/* A copy of fixed size, however many of them count, spares a branch. */
	memcpy(added, known, CALL_EVENTS_AT_ONCE * sizeof(*added));
	if (count > CALL_EVENTS_AT_ONCE)
		memcpy(added, known, count * sizeof(*added));
	added->instructions = known->instructions + run->instructions;
	run->instructions = choose(count, 0, run->instructions) + exit->instructions;
	log->calls.count += count;
	if (node)
		call_event_redirect(&added[count - 1], run, node);
}

/* Gives an exit its first budget. Returns false if it needs superblock_refill() instead. */
ALWAYS_INLINE bool runner_use_first(struct runner *runner)
{
	struct superblock_set *set = runner->run->superblocks;
	struct superblock_exit *exit = runner->exit;
	uint32_t offset = runner_link(runner).offset;

	if (exit->budget != BUDGET_UNUSED || exit->next.offset == LINK_UNRESOLVED ||
	    exit->next.offset == LINK_REFUSES)
		return false;
	exit->budget = BUDGET_FULL;
	if (runner->variant.is_counting)
		set->used_exits.items[set->used_exits.count++] = (struct used_exit){
			.superblock = offset,
			.first_tick = runner->tick,
			.index = exit - superblock_at(set, offset)->exits,
		};
	return true;
}

/*
 * Counts a use of the chosen exit, or returns false if it has no budget. @node is where a guard's
 * branch went instead, or 0.
 */
ALWAYS_INLINE bool runner_count(struct runner *runner, uint32_t node)
{
	struct superblock_exit *exit = runner->exit;
	struct superblock *superblock =
		superblock_at(runner->run->superblocks, runner_link(runner).offset);

	if (unlikely(exit->budget <= BUDGET_SPENT) && !runner_use_first(runner))
		return false;
	exit->budget--;
	runner->taken = exit;
	if (runner->variant.is_timed)
		*runner->listed++ = exit - (struct superblock_exit *)runner->memory->bytes;
	if (!runner->variant.is_reporting)
		exit->last_tick = runner->tick;
	else if (runner->variant.is_counting)
		superblock_accounts(superblock)[exit - superblock->exits].last_tick = runner->tick;
	if (runner->variant.is_reporting)
		superblock_report(superblock, exit, runner->run, node);
	return true;
}

/* Follows the link of the exit that has been counted, in a superblock without guards. */
ALWAYS_INLINE void runner_follow_link(struct runner *runner)
{
	const struct superblock_exit *exit = runner->exit;
	uint64_t onwards = link_load(&exit->next);
	uint64_t back = link_load(&runner->memory->heads[*runner->top]);

	/* An open return cannot be predicted, so this keeps the compiler from branching on it. */
	__asm__("" : "+r"(onwards), "+r"(back));
	runner->link = exit->rise < 0 ? back : onwards;
	__asm__("" : "+r"(runner->link));
	runner->top[1] = exit->pushed_node;
	runner->top += exit->rise;
}

/* Takes the chosen exit of a superblock with guards. *@target is the index of the next target. */
ALWAYS_INLINE enum stop runner_take_guarded_exit(struct runner *runner, size_t *target,
						 uint32_t node)
{
	const struct superblock_exit *exit = runner->exit;
	struct return_stack *returns = &runner->walker->returns;
	size_t next_target = *target + exit->targets;
	size_t position = runner->position + (uint8_t)exit->outcomes;
	uint32_t *top = runner->top - exit->pops;

	if (unlikely(position > flow_queue_position(&runner->walker->queue, next_target)) ||
	    unlikely(runner->top >= return_stack_limit(returns)))
		return STOP_REFUSED;
	if (unlikely(!runner_count(runner, node)))
		return STOP_NO_BUDGET;
	/* A return with a target may find the stack empty. */
	top = top < return_stack_floor(returns) ? return_stack_floor(returns) : top;
	/* Copies a fixed number of nodes, which spares a branch. */
	memcpy(top + 1, exit + exit->pushed, SUPERBLOCK_MAX_PUSHES * sizeof(*top));
	runner->top = top + exit->rise;
	runner->position = position;
	*target = next_target;
	return STOP_NONE;
}

/* Runs from the link of @halt until it must stop. */
typedef enum stop superblock_loop(struct superblock_run *run, struct halt *halt);

struct superblock_loops {
	superblock_loop *unguarded, *guarded;
};

const struct superblock_loops *superblock_loops_for(const struct superblock_run *run);
