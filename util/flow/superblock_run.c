/*
 * The inner loops of counting: one for superblocks without guards, and one for those with them.
 *
 * Each superblock depends on the exit of the one before, so that chain is kept short: the outcomes
 * alone choose an exit. That no guard before the exit has failed is checked on the side.
 */
#include "util/flow/superblock_guards.h"
#include "util/flow/walker_parts.h"

#define CALL_EVENTS_AT_ONCE 8

enum stop {
	STOP_NONE,
	STOP_OTHER_LOOP, /* the link is for that, or to a node */
	STOP_OTHER_VIEW,
	STOP_NO_BUDGET,
	STOP_REFUSED, /* the trace is not as the exit needs it, or is not all in the queue */
};

/* The loops are compiled once for each of these that is used. */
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
	/* A return site without a superblock is still there, above the top. */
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

/* The node that the chosen exit's branch goes to by @target, or 0 if the trace does not bear that
 * out. */
ALWAYS_INLINE uint32_t runner_find_target(const struct runner *runner, size_t target)
{
	enum link_kind link = runner->exit->next.offset;
	uint16_t lateness = runner->walker->queue.marks[target] -
			    target_mark(runner->position + exit_outcomes(runner->exit),
					link == LINK_ENABLES ? TARGET_ENABLE : TARGET_BRANCH);

	if (unlikely(lateness) && lateness & strict_mark_bits(&runner->run->graph->rules, link))
		return 0;
	return walker_find_target(runner->walker, target);
}

/* The branch of the exit that has just been taken went to @node. */
ALWAYS_INLINE void runner_go_to(struct runner *runner, uint32_t node)
{
	struct superblock_link *head = &runner->memory->heads[node];

	if (runner->variant.is_counting)
		flow_queue_note_branch(&runner->walker->queue, runner->exit->next.node, node);
	if (unlikely(head->offset == LINK_TO_NODE))
		head->node = node;
	runner->link = link_load(head);
}

/* The loop for superblocks without guards. */

/* Takes an open end that needs a target. */
ALWAYS_INLINE enum stop runner_take_target(struct runner *runner)
{
	const struct superblock_exit *exit = runner->exit;
	struct flow_queue *queue = &runner->walker->queue;
	uint32_t node = runner_find_target(runner, queue->next_target);

	if (unlikely(!node))
		return STOP_REFUSED;
	if (unlikely(!runner_count(runner, 0)))
		return STOP_NO_BUDGET;
	__builtin_prefetch(
		walker_lookup(runner->walker, queue->addresses[++queue->next_target + 1]));
	runner->position += exit_outcomes(exit);
	runner->top[1] = exit->pushed_node;
	runner->top += exit->rise;
	/* A return with a target may find the stack empty. */
	runner->top += runner->top < return_stack_floor(&runner->walker->returns);
	runner_go_to(runner, node);
	return STOP_NONE;
}

/* Takes any other exit, and follows an open return without a branch, which could not be predicted.
 */
ALWAYS_INLINE void runner_follow_link(struct runner *runner)
{
	const struct superblock_exit *exit = runner->exit;
	ptrdiff_t rise = exit->rise;
	uint64_t onwards = link_load(&exit->next);
	uint64_t back = link_load(&runner->memory->heads[*runner->top]);

	/* The compiler would rather jump over one of the loads. */
	__asm__("" : "+r"(onwards), "+r"(back));
	runner->link = rise < 0 ? back : onwards;
	__asm__("" : "+r"(runner->link));
	runner->top[1] = exit->pushed_node;
	runner->top += rise;
}

/* Goes on up to the next target, and takes that. */
ALWAYS_INLINE enum stop runner_run_to_target(struct runner *runner)
{
	const struct flow_queue *queue = &runner->walker->queue;
	size_t limit = flow_queue_position(queue, queue->next_target);
	uint32_t next_outcomes = flow_queue_peek(queue, runner->position) >> 32;

	for (;;) {
		struct superblock_link link = runner_link(runner);
		struct superblock_exit *first =
			((struct superblock *)(runner->memory->bytes + link.offset -
					       LINK_IS_UNGUARDED))
				->exits;

		/* Keeps the compiler from adding this after the clz, which is on the critical path.
		 */
		__asm__("" : "+r"(first));
		/* The first outcome that differs from the pattern, or else the stop bit, picks it.
		 */
		runner->exit = first + (unsigned int)__builtin_clz((next_outcomes ^ link.pattern) |
								   (link.pattern & -link.pattern));

		/* It is huge at an end that needs a target, so one test finds that too. */
		size_t outcomes = (uint32_t)runner->exit->outcomes;
		size_t position = runner->position + outcomes;

		if (unlikely(position > limit))
			return runner->exit->outcomes < 0 ? runner_take_target(runner) :
							    STOP_REFUSED;
		if (unlikely(!runner_count(runner, 0)))
			return STOP_NO_BUDGET;
		/* Shifting these is quicker than loading from the new position. */
		next_outcomes = flow_queue_peek(queue, runner->position) << outcomes >> 32;
		runner->position = position;
		runner_follow_link(runner);
		if (unlikely(!(runner_link(runner).offset & LINK_IS_UNGUARDED)))
			return STOP_OTHER_LOOP;
	}
}

ALWAYS_INLINE enum stop runner_run_unguarded(struct runner *runner)
{
	enum stop stop;

	do
		stop = runner_run_to_target(runner);
	while (!stop && runner_link(runner).offset & LINK_IS_UNGUARDED);
	return stop ?: STOP_OTHER_LOOP;
}

/* The loop for superblocks with guards. *@target is the index of the next target. */

ALWAYS_INLINE enum stop runner_take_guarded_exit(struct runner *runner, size_t *target,
						 uint32_t node)
{
	const struct superblock_exit *exit = runner->exit;
	struct return_stack *returns = &runner->walker->returns;
	size_t next_target = *target + exit->targets;
	size_t position = runner->position + (uint8_t)exit->outcomes;
	uint32_t *top = runner->top - exit->pops;

	if (unlikely(position << TARGET_KIND_BITS > runner->walker->queue.marks[next_target]) ||
	    unlikely(top >= return_stack_limit(returns)))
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

/* As runner_find_target(), for the guard of a return. */
ALWAYS_INLINE uint32_t runner_find_caller(const struct runner *runner, size_t target)
{
	const struct superblock_exit *exit = runner->exit;
	/* In ETM a return has no target only if another outcome comes first. */
	size_t position = runner->position + exit->outcomes +
			  runner->run->graph->rules.every_branch_has_outcome;

	if (position > flow_queue_position(&runner->walker->queue, target + exit->targets))
		return 0;
	return runner->top[1 - exit->pops];
}

/* A guard has failed that comes before the chosen exit. The first that has is the real one. */
ALWAYS_INLINE enum stop runner_leave_at_guard(struct runner *runner, size_t *target,
					      struct superblock *superblock,
					      struct held_guards held)
{
	const struct superblock_guards *guards = superblock_guards(superblock);
	unsigned int target_exit = guards->first_target_exit + held.targets;
	bool is_target = (held.targets < runner->exit->targets) &
			 (superblock->exits[target_exit].pops <= held.pops);

	runner->exit = &superblock->exits[choose(is_target, target_exit,
						 guards->first_pop_exit + held.pops)];

	uint32_t node = is_target ? runner_find_target(runner, *target + held.targets) :
				    runner_find_caller(runner, *target);
	enum stop stop = node ? runner_take_guarded_exit(runner, target, node) : STOP_REFUSED;

	if (likely(!stop))
		runner_go_to(runner, node);
	return stop;
}

ALWAYS_INLINE enum stop runner_step_guarded(struct runner *runner, size_t *target)
{
	const struct flow_queue *queue = &runner->walker->queue;
	struct superblock *superblock =
		(struct superblock *)(runner->memory->bytes + runner_link(runner).offset -
				      LINK_IS_GUARDED);
	const struct superblock_guards *guards = superblock_guards(superblock);
	uint64_t differing = flow_queue_peek(queue, runner->position) ^ guards->pattern;

	runner->exit =
		superblock->exits +
		(unsigned int)__builtin_clzll(differing | (guards->pattern & -guards->pattern));
	if (unlikely(guards->tag != runner->run->tag))
		return STOP_OTHER_VIEW;

	struct held_guards held =
		guards_check(guards, runner->exit, queue, *target, runner->position, runner->top,
			     runner->variant.has_avx2);

	if (unlikely(held.targets < runner->exit->targets) ||
	    unlikely(held.pops < runner->exit->pops))
		return runner_leave_at_guard(runner, target, superblock, held);

	enum stop stop = runner_take_guarded_exit(runner, target, 0);

	if (likely(!stop))
		runner->link = link_load(&runner->exit->next);
	return stop;
}

ALWAYS_INLINE enum stop runner_run_guarded(struct runner *runner)
{
	size_t target = runner->walker->queue.next_target;
	enum stop stop;

	do
		stop = runner_step_guarded(runner, &target);
	while (likely(!stop) && likely(runner_link(runner).offset & LINK_IS_GUARDED));
	runner->walker->queue.next_target = target;
	return stop ?: STOP_OTHER_LOOP;
}

/* Runs from the link of @halt until it must stop. */
typedef enum stop superblock_loop(struct superblock_run *run, struct halt *halt);

struct superblock_loops {
	superblock_loop *unguarded, *guarded;
};

/* Each loop is a function, so that it has all the registers. The arguments make a struct variant.
 */
#define DEFINE_LOOP(name, attribute, kind, ...)                                                  \
	static attribute __attribute__((flatten)) enum stop name(struct superblock_run *run,     \
								 struct halt *halt)              \
	{                                                                                        \
		struct runner runner = runner_start(run, halt, (struct variant){ __VA_ARGS__ }); \
		enum stop stop = runner_run_##kind(&runner);                                     \
                                                                                                 \
		runner_finish(&runner, halt);                                                    \
		return stop;                                                                     \
	}

/* Defines @name, which has the loops for any processor, and then those for AVX2. */
#define DEFINE_LOOPS(name, ...)                                                                \
	DEFINE_LOOP(name##_unguarded, , unguarded, __VA_ARGS__)                                \
	DEFINE_LOOP(name##_guarded, , guarded, __VA_ARGS__)                                    \
	DEFINE_LOOP(name##_unguarded_avx2, FOR_AVX2, unguarded, .has_avx2 = true, __VA_ARGS__) \
	DEFINE_LOOP(name##_guarded_avx2, FOR_AVX2, guarded, .has_avx2 = true, __VA_ARGS__)     \
	static const struct superblock_loops name[] = {                                        \
		{ name##_unguarded, name##_guarded },                                          \
		{ name##_unguarded_avx2, name##_guarded_avx2 },                                \
	}

DEFINE_LOOPS(run_counts, .is_counting = true);
DEFINE_LOOPS(run_calls, .is_reporting = true);
DEFINE_LOOPS(run_counts_calls, .is_counting = true, .is_reporting = true);
DEFINE_LOOPS(run_counts_times, .is_counting = true, .is_timed = true);
DEFINE_LOOPS(run_counts_calls_times, .is_counting = true, .is_reporting = true, .is_timed = true);

static const struct superblock_loops *superblock_loops_for(const struct superblock_run *run)
{
	if (!run->log)
		return &(run->ledger ? run_counts_times : run_counts)[cpu_has_avx2()];
	if (!run->is_counting)
		return &run_calls[cpu_has_avx2()];
	return &(run->ledger ? run_counts_calls_times : run_counts_calls)[cpu_has_avx2()];
}

/* Fewer are followed more quickly node by node. */
#define LEAST_OUTCOMES_TO_STOP 3

/* Whether the exit at @index can stand for the route as far as its branch. */
static bool superblock_can_stop_at(const struct superblock_run *run, struct superblock *superblock,
				   unsigned int index)
{
	const struct flow_queue *queue = &run->walker->queue;
	const struct exit_account *account = &superblock_accounts(superblock)[index];
	struct superblock_exit *exit = &superblock->exits[index];
	struct superblock_step step = superblock_steps(superblock)[account->steps - 1];
	size_t target = queue->next_target + (superblock->is_guarded ? exit->targets : 0);

	if (queue->next_outcome + exit->outcomes > flow_queue_position(queue, target) ||
	    (run->log && node_is_call_event(&run->graph->nodes[step.node], step.taken)))
		return false;
	return account->stops < UINT16_MAX && superblock_refill(run, superblock, exit);
}

/* The last such exit before @refused, or NULL. */
static struct superblock_exit *superblock_find_stop(const struct superblock_run *run,
						    struct superblock *superblock,
						    const struct superblock_exit *refused)
{
	const struct flow_queue *queue = &run->walker->queue;
	unsigned int matched = min_u64(max_u64(exit_outcomes(refused), 1) - 1,
				       queue->tail.outcomes - queue->next_outcome);

	for (; matched >= LEAST_OUTCOMES_TO_STOP; matched--) {
		if (superblock_can_stop_at(run, superblock, matched - 1))
			return &superblock->exits[matched - 1];
	}
	return NULL;
}

/*
 * The trace has kept to the route for a while, but cannot leave by the exit of @halt, mostly because
 * the queue ends. An earlier exit then counts that part. Returns the node that comes after it.
 */
static uint32_t superblock_stop_early(struct superblock_run *run, struct superblock *superblock,
				      struct halt *halt)
{
	struct runner runner = runner_start(
		run, halt, (struct variant){ false, run->is_counting, run->log, run->ledger });
	size_t target = run->walker->queue.next_target;

	runner.exit = superblock_find_stop(run, superblock, halt->refused);
	if (!runner.exit)
		return superblock->head;
	if (superblock->is_guarded) {
		if (runner_take_guarded_exit(&runner, &target, 0))
			return superblock->head;
	} else {
		runner_count(&runner, 0);
		runner.position += runner.exit->outcomes;
		runner_follow_link(&runner);
	}
	runner_finish(&runner, halt);
	run->walker->queue.next_target = target;

	struct exit_account *account = &superblock_accounts(superblock)[runner.exit - superblock->exits];

	account->stops += run->is_counting;
	return superblock_steps(superblock)[account->steps].node;
}

/* Mends what stopped the run at a superblock. Returns false if that cannot be done. */
static bool superblock_mend(const struct superblock_run *run, struct superblock *superblock,
			    struct superblock_exit *exit, enum stop stop)
{
	if (stop == STOP_OTHER_VIEW)
		return superblock_adopt_view(run, superblock);
	return stop == STOP_NO_BUDGET && superblock_refill(run, superblock, exit);
}

/* The link of @halt is out of date. It becomes that of @node, in the exit that it came from too. */
static void halt_relink(struct halt *halt, const struct superblock_set *set, uint32_t node)
{
	struct superblock_link fresh = *superblock_set_head(set, node);

	if (fresh.offset && halt->taken && link_load(&halt->taken->next) == link_load(&halt->link))
		halt->taken->next = fresh;
	halt->link = fresh;
}

uint32_t superblocks_run(struct superblock_run *run, uint32_t node)
{
	const struct superblock_loops *loops = superblock_loops_for(run);
	struct superblock_set *set = run->superblocks;
	struct halt halt = { .link = *superblock_set_head(set, node) };

	run->instructions = 0;
	array_reserve(&set->used_exits, QUEUE_MAX_ITEMS);
	while (halt.link.offset != LINK_TO_NODE) {
		enum stop stop = halt.link.offset & LINK_IS_GUARDED ? loops->guarded(run, &halt) :
								      loops->unguarded(run, &halt);
		struct superblock *superblock = superblock_at(set, halt.link.offset);

		if (halt.link.offset == LINK_TO_NODE) {
			node = halt.link.node;
			halt_relink(&halt, set, node);
		} else if (stop == STOP_OTHER_LOOP) {
			continue;
		} else if (superblock->is_replaced) {
			halt_relink(&halt, set, superblock->head);
		} else if (!superblock_mend(run, superblock, halt.refused, stop)) {
			run->plain_until =
				flow_queue_progress(&run->walker->queue) +
				max_u64(superblock_exit_reach(superblock, halt.refused), 1);
			superblock_note_refusal(run, superblock, halt.refused);
			return stop == STOP_OTHER_VIEW ? superblock->head :
							 superblock_stop_early(run, superblock, &halt);
		}
	}
	return node;
}
