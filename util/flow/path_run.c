/* The inner loop of counting. */
#include "util/flow/paths.h"

#define STEP static inline __attribute__((always_inline))

/* A path is reviewed each time that one of its exits has been used this often. */
#define REVIEW_PERIOD 1024

/* The queue's read position and the return stack's depth, in registers while paths run. */
struct runner {
	const struct flow_target *target, *targets_end;
	uint32_t position;
	uint32_t limit; /* the position of the next target */
	uint32_t depth;
};

/* Returns whether the path is due for review. */
static __attribute__((noinline)) bool path_note_use(struct path_run *run, uint32_t node,
						    const union path_slot *slot)
{
	struct path_set *set = run->paths;

	if (slot->exit.count > 1) {
		run->to_review = node;
		return true;
	}
	set->first[slot - set->slots] = run->tick;
	if (!set->details[node].is_listed) {
		set->details[node].is_listed = true;
		array_push(&set->counted, node);
	}
	return false;
}

/* The first outcome that differs from the pattern, or else the stop bit, picks the exit. */
STEP unsigned int path_choose_exit(uint32_t pattern, uint64_t outcomes)
{
	return __builtin_clz(((uint32_t)(outcomes >> 32) ^ pattern) | (pattern & -pattern));
}

/* These two return the next node, or 0 if the trace is not as the exit needs it. */

STEP uint32_t runner_jump(const struct path_run *run, struct runner *runner, uint32_t source,
			  uint32_t after)
{
	if (unlikely(runner->target == runner->targets_end ||
		     runner->limit - after > run->rules->max_deferred_outcomes))
		return 0;

	struct jump *jump =
		jump_table_find(run->jumps, source, runner->target->address, run->jump_tag);

	if (unlikely(!jump->node))
		return 0;
	jump_table_count(run->jumps, jump);
	runner->limit = (++runner->target)->position;
	return jump->node;
}

/* Returns and other exits alternate at random, so this does not branch on which it is. */
STEP uint32_t runner_go_on(struct runner *runner, const uint32_t *returns,
			   const struct path_exit *exit, uint32_t after, uint32_t look_ahead)
{
	uint32_t is_return = exit->kind;
	uint32_t next = exit->next | (returns[runner->depth] & -is_return);

	if (unlikely(!next || after + (look_ahead & is_return) > runner->limit))
		return 0;
	runner->depth -= is_return;
	return next;
}

/* Copies a whole slot, whatever the count, so as not to branch on it. */
STEP void runner_push(struct runner *runner, uint32_t *returns, const union path_slot *slot)
{
	memcpy(&returns[runner->depth + 1], slot[slot->exit.pushes].pushes, sizeof(slot->pushes));
	runner->depth += slot->exit.push_count;
}

STEP uint32_t paths_follow(struct path_run *run, uint32_t node, bool counts)
{
	const struct path_head *heads = run->paths->heads;
	union path_slot *slots = run->paths->slots;
	struct flow_queue *queue = run->queue;
	uint32_t *returns = run->returns->nodes;
	/* In ETM a return has no target only if another outcome comes first. */
	uint32_t look_ahead = run->rules->every_branch_has_outcome;
	uint32_t tick = run->tick;
	struct runner runner = {
		.target = &queue->targets[queue->next_target],
		.targets_end = &queue->targets[queue->tail.targets],
		.position = queue->next_outcome,
		.limit = queue->targets[queue->next_target].position,
		.depth = run->returns->depth,
	};

	while (heads[node].exits && runner.depth < RETURN_STACK_LIMIT) {
		uint64_t outcomes = flow_queue_peek(queue, runner.position);
		union path_slot *slot =
			&slots[heads[node].exits] + path_choose_exit(heads[node].pattern, outcomes);
		struct path_exit *exit = &slot->exit;
		uint32_t after = runner.position + exit->outcomes;
		uint32_t head = node;
		uint32_t next = 0;

		if (exit->kind <= EXIT_RETURN)
			next = runner_go_on(&runner, returns, exit, after, look_ahead);
		else if (exit->kind == EXIT_TARGET)
			next = runner_jump(run, &runner, exit->next, after);
		if (unlikely(!next))
			break;
		node = next;
		runner.position = after;
		if (counts) {
			runner_push(&runner, returns, slot);
			exit->last = tick;
		} else {
			*run->instructions += exit->last;
		}
		if (unlikely(exit->count++ % REVIEW_PERIOD == 0) && path_note_use(run, head, slot))
			break;
	}
	queue->next_outcome = runner.position;
	queue->next_target = runner.target - queue->targets;
	run->returns->depth = runner.depth;
	return node;
}

STEP uint32_t paths_run_any(struct path_run *run, uint32_t node)
{
	return run->instructions ? paths_follow(run, node, false) : paths_follow(run, node, true);
}

#ifdef __x86_64__
/* The same code; counting zeros and shifting are quicker so. Whatever has BMI2 has LZCNT. */
static __attribute__((target("bmi,bmi2,lzcnt"))) uint32_t paths_run_bmi2(struct path_run *run,
									 uint32_t node)
{
	return paths_run_any(run, node);
}
#endif

uint32_t paths_run(struct path_run *run, uint32_t node)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("bmi2"))
		return paths_run_bmi2(run, node);
#endif
	return paths_run_any(run, node);
}
