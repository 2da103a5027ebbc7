/*
 * The inner loop of counting.
 *
 * Each superblock depends on the exit of the one before, so that chain is kept short: the outcomes
 * alone choose an exit, which takes one load. That no guard before the exit has failed is checked
 * on the side.
 */
#include "util/base/avx2.h"
#include "util/flow/ledger.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define LANES 4
#define CALL_EVENTS_AT_ONCE 8
/*
 * PT defers no target by more outcomes than this, and the low bits of a position that a key holds
 * tell apart any two that are this near.
 */
#define NEAR_OUTCOMES UINT8_MAX
_Static_assert(NEAR_OUTCOMES + SUPERBLOCK_MAX_OUTCOMES < 1U << (32 - KEY_POSITION_SHIFT),
	       "keys must tell");

enum stop {
	STOP_UNLINKED, /* the link is to a node, or to a superblock that has been replaced */
	STOP_NO_BUDGET,
	STOP_REFUSED, /* the trace is not as the exit needs it, or is not all in the queue */
};

/* What changes from superblock to superblock, in registers. */
struct runner {
	uint32_t pattern; /* these two are a link */
	size_t offset;
	uint64_t outcomes; /* the next ones, at the top */
	uint32_t position;
	size_t target;
	uint32_t *top;		      /* of the return stack */
	struct superblock_exit *exit; /* the last one taken, or else the one that it stopped at */
	uint32_t *listed;	      /* the end of the ledger's list */
};

/* A bit for each lane in which @actual equals @expected plus @bias. */
ALWAYS_INLINE unsigned int lanes_equal(const uint32_t *actual, const uint32_t *expected,
				       uint32_t bias)
{
#ifdef __SSE2__
	__m128i wanted =
		_mm_add_epi32(_mm_load_si128((const __m128i *)expected), _mm_set1_epi32((int)bias));

	return _mm_movemask_ps(_mm_castsi128_ps(
		_mm_cmpeq_epi32(_mm_loadu_si128((const __m128i *)actual), wanted)));
#else
	unsigned int equal = 0;

	for (unsigned int i = 0; i < LANES; i++)
		equal |= (actual[i] == expected[i] + bias) << i;
	return equal;
#endif
}

/* A bit for each of the superblock's targets that is not in the queue at its place. */
ALWAYS_INLINE unsigned int runner_wrong_targets(const struct runner *runner,
						const struct flow_queue *queue,
						const struct superblock *superblock)
{
	unsigned int equal = 0;

#pragma GCC unroll 4
	for (unsigned int i = 0; i < SUPERBLOCK_MAX_TARGETS; i += LANES)
		equal |= lanes_equal(&queue->keys[runner->target + i], &superblock->target_keys[i],
				     target_key(0, 0, runner->position))
			 << i;
	return ~equal;
}

/* The same for the return stack, whose top has the highest bit. */
ALWAYS_INLINE unsigned int runner_wrong_pops(const struct runner *runner,
					     const struct superblock *superblock)
{
	_Static_assert(SUPERBLOCK_MAX_POPS == LANES, "they are compared at once");
	return ~lanes_equal(return_stack_recent(runner->top), superblock->return_sites, 0) &
	       superblock->guarded_pops;
}

ALWAYS_INLINE bool exit_is_past_failed_guard(const struct superblock_exit *exit,
					     unsigned int wrong_targets, unsigned int wrong_pops)
{
	return (wrong_targets & ((1U << exit->targets) - 1)) | wrong_pops << exit->pops >> LANES;
}

/* The first outcome that differs from the pattern, or else the stop bit, picks the exit. */
ALWAYS_INLINE struct superblock_exit *runner_choose_exit(const struct runner *runner,
							 struct superblock *superblock)
{
	uint32_t pattern = runner->pattern;
	uint32_t differing = (uint32_t)(runner->outcomes >> 32) ^ pattern;
	struct superblock_exit *first = superblock->exits;

	/* Keeps the compiler from adding this after the clz, which is on the critical path. */
	__asm__("" : "+r"(first));
	return first + __builtin_clz(differing | (pattern & -pattern));
}

/* Chooses without a branch, which could not be predicted. */
ALWAYS_INLINE uint32_t choose(bool first, uint32_t a, uint32_t b)
{
	return b ^ ((a ^ b) & -(uint32_t)first);
}

/* The exit of the first guard that fails, given that one before @later does. */
ALWAYS_INLINE struct superblock_exit *superblock_failed_guard(struct superblock *superblock,
							      const struct superblock_exit *later,
							      unsigned int wrong_targets,
							      unsigned int wrong_pops)
{
	unsigned int targets = __builtin_ctz(wrong_targets);
	unsigned int pops = __builtin_clz((wrong_pops << 1 | 1) << (31 - LANES));
	unsigned int target_exit = superblock->first_target_exit + targets;
	bool is_target = (targets < later->targets) & (superblock->exits[target_exit].pops <= pops);

	return &superblock
			->exits[choose(is_target, target_exit, superblock->first_pop_exit + pops)];
}

/*
 * Whether all of the exit's outcomes come before the next target, and the last target that it takes
 * is near. A key has only the low bits of a position, so one far ahead could have matched.
 */
ALWAYS_INLINE bool runner_is_between_targets(const struct runner *runner,
					     const struct flow_queue *queue,
					     const struct superblock_exit *exit)
{
	const uint32_t *next = &queue->positions[runner->target + exit->targets];
	uint32_t position = runner->position + exit->outcomes;

	return next[0] >= position && next[-1] <= position + NEAR_OUTCOMES;
}

/* Where a guard's branch goes instead, or 0 if the trace does not bear that out. */
ALWAYS_INLINE uint32_t runner_guard_node(const struct runner *runner,
					 const struct flow_queue *queue,
					 const struct flow_rules *rules,
					 const struct superblock_exit *exit)
{
	enum link_kind link = exit->next.offset;
	bool takes_target = link != LINK_POPS;
	size_t target = runner->target + exit->targets - takes_target;
	/* In ETM a return has no target only if another outcome comes first. */
	uint32_t least = rules->every_branch_has_outcome & !takes_target;
	uint32_t deferrable = choose(link == LINK_TAKES_TARGET, rules->max_deferred_outcomes, 0);
	uint32_t most = choose(takes_target, deferrable, INT32_MAX);
	uint32_t spare = queue->positions[target] - runner->position - exit->outcomes;
	enum target_kind kind = choose(link == LINK_ENABLES, TARGET_ENABLE, TARGET_BRANCH);
	uint32_t node = choose(takes_target, target_key_node(queue->keys[target]),
			       runner->top[1 - exit->pops]);
	bool is_other_kind = takes_target & (target_key_kind(queue->keys[target]) != kind);

	/* If the target comes too early, the difference wraps and is huge. */
	return spare - least <= most && !is_other_kind ? node : 0;
}

ALWAYS_INLINE void runner_take_exit(struct runner *runner, const struct flow_queue *queue,
				    uint32_t *floor, struct superblock_exit *exit)
{
	/* Shifting what was there is quicker than loading from the new position. */
	runner->outcomes = flow_queue_peek(queue, runner->position) << exit->outcomes;
	runner->position += exit->outcomes;
	runner->target += exit->targets;
	runner->top -= exit->pops;
	/* A return with a target may find the stack empty. */
	runner->top = runner->top < floor ? floor : runner->top;
	/*
	 * Copies a fixed number of nodes, which spares a branch; ->pushes says how many are real.
	 */
	memcpy(runner->top + 1, exit + exit->pushed, RETURN_STACK_SLACK * sizeof(*runner->top));
	runner->top += exit->pushes;
	exit->budget--;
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

ALWAYS_INLINE const struct superblock_link *superblock_set_link(struct superblock_set *set,
								uint32_t node)
{
	if (unlikely(set->heads[node].offset == LINK_TO_NODE))
		set->heads[node].node = node;
	return &set->heads[node];
}

ALWAYS_INLINE enum stop runner_run(struct runner *runner, struct superblock_run *run,
				   bool is_counting, bool is_reporting, bool is_timed)
{
	uint8_t *bytes = run->superblocks->bytes;
	struct flow_queue *queue = run->queue;
	uint32_t *floor = run->returns->nodes;

	for (;;) {
		struct superblock *superblock = (struct superblock *)(bytes + runner->offset);

		if (unlikely(superblock->pattern != runner->pattern))
			return STOP_UNLINKED;

		struct superblock_exit *exit = runner->exit =
			runner_choose_exit(runner, superblock);
		unsigned int wrong_targets = runner_wrong_targets(runner, queue, superblock);
		unsigned int wrong_pops = runner_wrong_pops(runner, superblock);
		const struct superblock_link *next = &exit->next;
		uint32_t node = 0;

		if (unlikely(exit_is_past_failed_guard(exit, wrong_targets, wrong_pops))) {
			runner->exit = exit = superblock_failed_guard(superblock, exit,
								      wrong_targets, wrong_pops);
			node = runner_guard_node(runner, queue, &run->graph->rules, exit);
			if (unlikely(!node))
				return STOP_REFUSED;
			next = superblock_set_link(run->superblocks, node);
		}
		if (unlikely(!runner_is_between_targets(runner, queue, exit) ||
			     runner->top >= floor + RETURN_STACK_LIMIT))
			return STOP_REFUSED;
		if (unlikely(!exit->budget))
			return STOP_NO_BUDGET;
		if (is_counting && node)
			flow_queue_note_branch(queue, exit->next.node, node);
		runner->pattern = next->pattern;
		runner->offset = next->offset;
		runner_take_exit(runner, queue, floor, exit);
		if (is_timed)
			*runner->listed++ = exit - (struct superblock_exit *)bytes;
		if (!is_reporting)
			exit->last_tick = run->tick;
		else if (is_counting)
			superblock_accounts(superblock)[exit - superblock->exits].last_tick =
				run->tick;
		if (is_reporting)
			superblock_report(superblock, exit, run, node);
	}
}

/* Runs from *@link until it must stop, and leaves there the link that it did not get past. */
ALWAYS_INLINE enum stop superblocks_run_any(struct superblock_run *run,
					    struct superblock_link *link,
					    struct superblock_exit **exit, bool is_timed)
{
	struct flow_queue *queue = run->queue;
	struct runner runner = {
		.pattern = link->pattern,
		.offset = link->offset,
		.outcomes = flow_queue_peek(queue, queue->next_outcome),
		.position = queue->next_outcome,
		.target = queue->next_target,
		.top = &run->returns->nodes[run->returns->depth],
		.exit = superblock_at(run->superblocks, *link)->exits,
		.listed = is_timed ? &run->ledger->list.items[run->ledger->list.count] : NULL,
	};
	enum stop stop = !run->log ? runner_run(&runner, run, true, false, is_timed) :
			 is_timed || run->is_counting ?
				     runner_run(&runner, run, true, true, is_timed) :
				     runner_run(&runner, run, false, true, false);

	if (is_timed)
		run->ledger->list.count = runner.listed - run->ledger->list.items;
	queue->next_outcome = runner.position;
	queue->next_target = runner.target;
	run->returns->depth = runner.top - run->returns->nodes;
	link->pattern = runner.pattern;
	link->offset = runner.offset;
	*exit = runner.exit;
	return stop;
}

static FOR_AVX2 enum stop superblocks_run_avx2(struct superblock_run *run,
					       struct superblock_link *link,
					       struct superblock_exit **exit)
{
	return superblocks_run_any(run, link, exit, false);
}

static FOR_AVX2 enum stop superblocks_run_timed_avx2(struct superblock_run *run,
						     struct superblock_link *link,
						     struct superblock_exit **exit)
{
	return superblocks_run_any(run, link, exit, true);
}

static enum stop superblocks_run_best(struct superblock_run *run, struct superblock_link *link,
				      struct superblock_exit **exit)
{
	if (cpu_has_avx2())
		return run->ledger ? superblocks_run_timed_avx2(run, link, exit) :
				     superblocks_run_avx2(run, link, exit);
	return run->ledger ? superblocks_run_any(run, link, exit, true) :
			     superblocks_run_any(run, link, exit, false);
}

uint32_t superblocks_run(struct superblock_run *run, uint32_t node)
{
	struct superblock_set *set = run->superblocks;

	run->instructions = 0;
	for (struct superblock_link link = set->heads[node]; link.offset; link = set->heads[node]) {
		struct superblock_exit *exit;
		enum stop stop = superblocks_run_best(run, &link, &exit);
		struct superblock *superblock = superblock_at(set, link);

		node = link.offset ? superblock->head : link.node;
		if (stop == STOP_UNLINKED) {
			if (set->heads[node].offset && !memcmp(&exit->next, &link, sizeof(link)))
				exit->next = set->heads[node];
		} else if (stop == STOP_REFUSED || !superblock_refill(run, superblock, exit)) {
			run->plain_until = flow_queue_progress(run->queue) +
					   max_u64(exit->outcomes + exit->targets, 1);
			superblock_note_refusal(run, superblock, exit);
			break;
		}
	}
	return node;
}
