/*
 * The inner loops of counting: one for superblocks without guards, and one for those with them.
 *
 * Each superblock depends on the exit of the one before, so that chain is kept short: the outcomes
 * alone choose an exit. That no guard before the exit has failed is checked on the side.
 */
#include "util/flow/superblock_guards.h"
#include "util/flow/superblock_runner.h"

/* The node that the chosen exit's branch goes to by @target; 0 if the trace says otherwise. */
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

/* The superblock of a link that is known to have @flag, which saves masking that. */
ALWAYS_INLINE struct superblock *runner_superblock(const struct runner *runner, uint32_t flag)
{
	return (struct superblock *)(runner->memory->bytes + runner_link(runner).offset - flag);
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
	queue->next_target++;
	__builtin_prefetch(walker_lookup(runner->walker, queue->addresses[queue->next_target + 1]));
	runner->position += exit_outcomes(exit);
	runner->top[1] = exit->pushed_node;
	runner->top += exit->rise;
	/* A return with a target may find the stack empty. */
	if (runner->top < return_stack_floor(&runner->walker->returns))
		runner->top++;
	runner_go_to(runner, node);
	return STOP_NONE;
}

/* The first outcome that differs from the pattern, or else the stop bit, picks the exit. */
ALWAYS_INLINE void runner_choose_exit(struct runner *runner, uint32_t outcomes)
{
	struct superblock_link link = runner_link(runner);
	struct superblock_exit *first = runner_superblock(runner, LINK_IS_UNGUARDED)->exits;
	unsigned int index =
		__builtin_clz((outcomes ^ link.pattern) | (link.pattern & -link.pattern));

	/* Keeps the compiler from adding this after the clz, which is on the critical path. */
	__asm__("" : "+r"(first));
	runner->exit = first + index;
}

/* Goes on up to the next target, and takes that. */
ALWAYS_INLINE enum stop runner_run_to_target(struct runner *runner)
{
	const struct flow_queue *queue = &runner->walker->queue;
	size_t limit = flow_queue_position(queue, queue->next_target);
	uint32_t next_outcomes = flow_queue_peek(queue, runner->position) >> 32;

	for (;;) {
		runner_choose_exit(runner, next_outcomes);
		if (unlikely(runner->top >= return_stack_limit(&runner->walker->returns)))
			return STOP_REFUSED;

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
	struct superblock *superblock = runner_superblock(runner, LINK_IS_GUARDED);
	const struct superblock_guards *guards = superblock_guards(superblock);
	uint64_t differing = flow_queue_peek(queue, runner->position) ^ guards->pattern;
	unsigned int index = __builtin_clzll(differing | (guards->pattern & -guards->pattern));

	runner->exit = &superblock->exits[index];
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

/* Each loop is a function, so that it has all the registers. The rest makes its variant. */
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

const struct superblock_loops *superblock_loops_for(const struct superblock_run *run)
{
	if (!run->log)
		return &(run->ledger ? run_counts_times : run_counts)[cpu_has_avx2()];
	if (!run->is_counting)
		return &run_calls[cpu_has_avx2()];
	return &(run->ledger ? run_counts_calls_times : run_counts_calls)[cpu_has_avx2()];
}
