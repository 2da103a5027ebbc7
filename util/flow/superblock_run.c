/* Drives the inner loops, and deals with whatever stops them. */
#include "util/flow/superblock_runner.h"

/* Fewer are followed more quickly node by node. */
#define LEAST_OUTCOMES_TO_STOP 3

/*
 * Readies the exit at @index to stand for the route as far as its branch, so that it has budget.
 * Returns false if it cannot.
 */
static bool superblock_ready_stop(const struct superblock_run *run, struct superblock *superblock,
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
		if (superblock_ready_stop(run, superblock, matched - 1))
			return &superblock->exits[matched - 1];
	}
	return NULL;
}

/*
 * The trace has kept to the route for a while, but cannot leave by the exit of @halt, mostly
 * because the queue ends. An earlier exit then counts that part, and its account notes that its
 * branch did not go the other way. Returns the node that comes next.
 */
static uint32_t superblock_stop_early(struct superblock_run *run, struct superblock *superblock,
				      struct halt *halt)
{
	const struct variant variant = { .is_counting = run->is_counting,
					 .is_reporting = run->log,
					 .is_timed = run->ledger };
	struct runner runner = runner_start(run, halt, variant);
	size_t target = run->walker->queue.next_target;

	if (runner.top >= return_stack_limit(&run->walker->returns))
		return superblock->head;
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

	struct exit_account *account =
		&superblock_accounts(superblock)[runner.exit - superblock->exits];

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
			return stop == STOP_OTHER_VIEW ?
				       superblock->head :
				       superblock_stop_early(run, superblock, &halt);
		}
	}
	return node;
}
