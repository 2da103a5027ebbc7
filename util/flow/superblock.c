/* The set of superblocks, and their upkeep: one that predicts badly is rebuilt. */
#include <limits.h>

#include "util/flow/walker_parts.h"

/* Each exit may have pushed nodes of its own. The fixed-size copy of call events fits too. */
#define SUPERBLOCK_MAX_SIZE                                                               \
	(CACHE_LINE_SIZE + sizeof(struct superblock_guards) + sizeof(struct superblock) + \
	 SUPERBLOCK_MAX_EXITS *                                                           \
		 (2 * sizeof(struct superblock_exit) + sizeof(struct exit_account)) +     \
	 (SUPERBLOCK_MAX_STEPS + 1) *                                                     \
		 (sizeof(struct superblock_step) + sizeof(struct call_event)))

void superblock_set_init(struct superblock_set *set)
{
	*set = (struct superblock_set){
		.memory = pages_alloc(sizeof(*set->memory)),
		.used = CACHE_LINE_SIZE, /* so that no offset is a link's kind */
		.recent_runs = pages_alloc(RECENT_RUNS * sizeof(*set->recent_runs)),
	};
}

void superblock_set_deinit(struct superblock_set *set)
{
	pages_free(set->memory, sizeof(*set->memory));
	array_deinit(&set->used_exits);
	pages_free(set->recent_runs, RECENT_RUNS * sizeof(*set->recent_runs));
}

bool superblock_set_is_full(const struct superblock_set *set)
{
	return set->used + SUPERBLOCK_MAX_SIZE > SUPERBLOCK_SET_SIZE;
}

uint32_t superblock_set_find_run(struct superblock_set *set, const struct graph *graph,
				 struct hashmap *runs, uint32_t node, bool taken, uint32_t next)
{
	uint64_t key = RUN_KEY_OF_NODE | (uint64_t)(node * 2 + taken) << 32 | next;
	struct recent_run *recent = superblock_set_recent_run(set, key);

	if (recent->key != key) {
		struct flow_event run = { 0 };

		graph_describe_run(graph, &graph->nodes[node], taken, next, &run);
		run.flags |= node_takes_nothing(&graph->nodes[node]) ? FLOW_IMPLIED : 0;
		*recent = (struct recent_run){ key, call_runs_add(runs, &run) };
	}
	return recent->run;
}

bool superblock_adopt_view(const struct superblock_run *run, struct superblock *superblock)
{
	const struct superblock_step *steps = superblock_steps(superblock);
	const uint64_t *address = superblock_guards(superblock)->addresses;

	for (unsigned int i = 0; i < superblock->step_count; i++) {
		if (steps[i].takes_target &&
		    walker_find(run->walker, *address++, run->walker->mode) != steps[i + 1].node)
			return false;
	}
	superblock_guards(superblock)->tag = run->tag;
	return true;
}

/* An exit causes a rebuild only if it takes at least one in so many of its superblock's uses. */
#define WORTHWHILE_PART 12
/* It must also take this share of the uses that get as far as its branch. */
#define WRONG_PERCENT 55
/* After N rebuilds, an exit needs 1 + N * N / REBUILD_BACKOFF budgets of uses to cause another. */
#define REBUILD_BACKOFF 8
/* After this many rebuilds, refusals cause no more. */
#define MOST_FUTILE_REBUILDS 16
/*
 * Guards pay where there is a target for every so many outcomes, and only for code that stays in
 * the processor's cache: an exit needs some refills, and one in so many of all.
 */
#define DENSE_TARGETS 24
#define GUARD_REFILLS 2
#define GUARD_PART 2048

static bool superblock_wants_guards(const struct superblock_run *run, struct superblock *superblock,
				    const struct superblock_exit *exit)
{
	const struct flow_tail *tail = &run->walker->queue.tail;
	uint32_t refills = superblock_accounts(superblock)[exit - superblock->exits].refills;

	return tail->targets * DENSE_TARGETS > tail->outcomes &&
	       (superblock->is_guarded ||
		refills >= GUARD_REFILLS + run->superblocks->refills / GUARD_PART);
}

static bool exit_is_open(const struct superblock_exit *exit)
{
	return exit->next.offset == LINK_POPS || exit->outcomes & EXIT_NEEDS_TARGET;
}

/* Whether the program leaves by this exit so often that the superblock should go that way. */
static bool superblock_misses_exit(const struct superblock_run *run, struct superblock *superblock,
				   const struct superblock_exit *exit)
{
	const struct exit_account *accounts = superblock_accounts(superblock);
	unsigned int index = exit - superblock->exits, end = superblock_end_exit(superblock);
	uint64_t left = superblock_exit_uses(superblock, index) - accounts[index].stops,
		 went_on = 0, total = 0;

	if (!superblock->is_guarded && superblock_wants_guards(run, superblock, exit))
		return true;
	/* Without the backoff, a branch with many targets would cause rebuilds for ever. */
	if (accounts[index].refills <=
	    (uint32_t)superblock->rebuild_count * superblock->rebuild_count / REBUILD_BACKOFF)
		return false;
	if (index == end && (superblock->is_longest || exit_is_open(exit)))
		return false;
	for (unsigned int i = 0; i < superblock->exit_count; i++) {
		uint32_t uses = superblock_exit_uses(superblock, i);

		total += uses;
		went_on += choose(i == end || accounts[i].steps > accounts[index].steps, uses, 0);
	}
	return left >= total / WORTHWHILE_PART &&
	       (index == end || left * 100 > (left + went_on) * WRONG_PERCENT);
}

static void superblock_replace(const struct superblock_run *run, struct superblock *old,
			       const struct superblock_exit *exit)
{
	const struct superblock_link *link = superblock_set_head(run->superblocks, old->head);
	uint32_t old_pattern = link->pattern;

	if (superblock_set_is_full(run->superblocks))
		return;
	superblock_record(run, old->head, UINT_MAX, superblock_wants_guards(run, old, exit));

	struct superblock *fresh = superblock_at(run->superblocks, link->offset);

	if (fresh == old)
		return;
	fresh->rebuild_count = min_u64(old->rebuild_count + 1, UINT8_MAX);
	fresh->is_longest = link->pattern == old_pattern && fresh->step_count == old->step_count &&
			    exit == &old->exits[superblock_end_exit(old)];
	old->is_replaced = true;
}

void superblock_note_refusal(const struct superblock_run *run, struct superblock *superblock,
			     const struct superblock_exit *exit)
{
	if (++superblock->refusals < BUDGET_FULL ||
	    superblock->rebuild_count >= MOST_FUTILE_REBUILDS)
		return;
	superblock->refusals = 0;
	superblock_replace(run, superblock, exit);
}

static void exit_resolve(struct superblock_exit *exit, struct graph *graph)
{
	uint32_t next =
		graph_successor(graph, &graph->nodes[exit->next.node / 2], exit->next.node % 2);

	exit->next = (struct superblock_link){ .node = next, next ? LINK_TO_NODE : LINK_REFUSES };
}

bool superblock_refill(const struct superblock_run *run, struct superblock *superblock,
		       struct superblock_exit *exit)
{
	if (exit->next.offset == LINK_UNRESOLVED)
		exit_resolve(exit, run->graph);
	if (exit->budget != BUDGET_SPENT)
		return exit->next.offset != LINK_REFUSES;
	exit->budget = BUDGET_FULL;
	superblock_accounts(superblock)[exit - superblock->exits].refills++;
	run->superblocks->refills++;
	superblock->refusals = 0;
	if (superblock_misses_exit(run, superblock, exit))
		superblock_replace(run, superblock, exit);
	return true;
}
