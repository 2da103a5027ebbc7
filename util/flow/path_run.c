/*
 * The inner loop of counting. Exits to a node, returns and indirect branches alternate at random,
 * so it is written not to branch on which it has met.
 */
#include "util/flow/paths.h"

#define STEP static inline __attribute__((always_inline))

/* A path is reviewed each time that one of its exits has been used this often. */
#define REVIEW_PERIOD 1024
#define SIGN_BIT (1U << 31)

/* What changes from path to path, in registers. */
struct runner {
	uint64_t outcomes; /* the next ones, at the top */
	uint32_t position;
	uint32_t node;
	struct flow_target *target;
	uint32_t *top; /* of the return stack */
};

/* The first outcome that differs from the pattern, or else the stop bit, picks the exit. */
STEP union path_slot *path_choose_exit(union path_slot *slots, struct path_head head,
				       uint64_t outcomes)
{
	uint32_t differing = (uint32_t)(outcomes >> 32) ^ head.pattern;

	union path_slot *first = &slots[head.exits];

	/* Keeps the compiler from putting this sum after the count, which is what all waits for. */
	__asm__("" : "+r"(first));
	return first + __builtin_clz(differing | (head.pattern & -head.pattern));
}

_Static_assert(EXIT_RETURNS == 0 && (int32_t)EXIT_TAKES_TARGET < 0, "one test tells exits apart");

/* A compiler would make branches of this. */
STEP uint32_t exit_choose_next(uint32_t next, uint32_t return_site, uint32_t target)
{
#ifdef __x86_64__
	__asm__("test %0, %0; cmovz %1, %0; cmovs %2, %0"
		: "+&r"(next)
		: "r"(return_site), "r"(target)
		: "cc");
	return next;
#else
	return next == EXIT_RETURNS ? return_site : next & EXIT_TAKES_TARGET ? target : next;
#endif
}

/* Returns false, having changed nothing, if the trace is not as the exit needs it. */
STEP bool runner_take_exit(struct runner *runner, const struct flow_queue *queue,
			   const struct path_exit *exit, uint32_t never_deferred)
{
	uint32_t takes_target = -(exit->next >> 31);
	uint32_t spare = runner->target->position - runner->position - exit->needed;
	uint32_t next = exit_choose_next(exit->next, *runner->top, runner->target->node);

	if (unlikely(next <= EXIT_REFUSES ||
		     (spare & (SIGN_BIT | (never_deferred & takes_target)))))
		return false;
	runner->node = next;
	runner->target->source = exit->next;
	runner->target -= (int32_t)takes_target;
	/* Shifting what was there is quicker than loading from the new position. */
	runner->outcomes = flow_queue_peek(queue, runner->position) << exit->outcomes;
	runner->position += exit->outcomes;
	return true;
}

/* Copies a whole slot, however many of its nodes count. */
STEP void runner_update_returns(struct runner *runner, const union path_slot *slot)
{
	memcpy(runner->top + 1, slot[slot->exit.pushes].pushes, sizeof(slot->pushes));
	runner->top += slot->exit.depth_change;
}

/* Returns a slot whose count has just become 1 or is due for review, and its path in *@path. */
STEP union path_slot *runner_run(struct runner *runner, const struct path_run *run, uint32_t *path,
				 bool counts)
{
	const struct path_head *heads = run->paths->heads;
	union path_slot *slots = run->paths->slots;
	const struct flow_queue *queue = run->queue;
	const uint32_t *ceiling = &run->returns->nodes[RETURN_STACK_LIMIT];
	uint32_t never_deferred = ~(uint32_t)run->rules->max_deferred_outcomes;
	uint32_t tick = run->tick;

	while (heads[runner->node].exits && runner->top < ceiling) {
		union path_slot *slot =
			path_choose_exit(slots, heads[runner->node], runner->outcomes);

		*path = runner->node;
		if (!runner_take_exit(runner, queue, &slot->exit, never_deferred))
			break;
		if (counts) {
			runner_update_returns(runner, slot);
			slot->exit.last = tick;
		} else {
			*run->instructions += slot->exit.last;
		}
		if (unlikely(slot->exit.count++ % REVIEW_PERIOD == 0))
			return slot;
	}
	return NULL;
}

static void path_note_first_use(struct path_run *run, uint32_t node, const union path_slot *slot)
{
	struct path_set *set = run->paths;

	set->first[slot - set->slots] = run->tick;
	if (!set->details[node].is_listed) {
		set->details[node].is_listed = true;
		array_push(&set->counted, node);
	}
}

STEP uint32_t paths_run_any(struct path_run *run, uint32_t node)
{
	struct flow_queue *queue = run->queue;
	struct runner runner = {
		.outcomes = flow_queue_peek(queue, queue->next_outcome),
		.position = queue->next_outcome,
		.node = node,
		.target = &queue->targets[queue->next_target],
		.top = &run->returns->nodes[run->returns->depth],
	};
	uint32_t path = 0;
	const union path_slot *slot = run->instructions ? runner_run(&runner, run, &path, false) :
							  runner_run(&runner, run, &path, true);

	queue->next_outcome = runner.position;
	queue->next_target = runner.target - queue->targets;
	run->returns->depth = runner.top - run->returns->nodes;
	run->may_go_on = slot;
	run->to_review = slot && slot->exit.count > 1 ? path : 0;
	if (slot && !run->to_review)
		path_note_first_use(run, path, slot);
	return runner.node;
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
