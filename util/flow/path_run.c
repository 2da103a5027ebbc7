#include "util/flow/paths.h"

/* The queue's read position and the return stack's depth, in registers while paths run. */
struct runner {
	const struct flow_target *target, *targets_end;
	uint32_t position;
	uint32_t limit; /* the position of the next target */
	uint32_t depth;
};

static __attribute__((noinline)) void path_note_counted(const struct path_run *run, uint32_t path,
							const struct path_exit *exit)
{
	struct path_set *set = run->paths;

	set->first[(const union path_slot *)exit - set->slots] = run->tick;
	if (!set->slots[path].head.counted) {
		set->slots[path].head.counted = true;
		array_push(&set->counted, path);
	}
}

/* The first outcome that differs from the pattern, or else the stop bit, picks the exit. */
static inline struct path_exit *path_choose_exit(union path_slot *head, uint64_t outcomes)
{
	uint32_t differing = (uint32_t)(outcomes >> 32) ^ head->head.pattern;

	return &head[1 + __builtin_clz(differing | head->head.stop)].exit;
}

/* These two return the next node, or 0 if the trace is not as the exit needs it. */

static inline uint32_t runner_return(const struct path_run *run, struct runner *runner,
				     uint32_t after)
{
	/* In ETM a return has no target only if another outcome comes first. */
	if (unlikely(after + run->rules->every_branch_has_outcome > runner->limit ||
		     !runner->depth))
		return 0;
	return run->returns->nodes[runner->depth--];
}

static inline uint32_t runner_jump(const struct path_run *run, struct runner *runner,
				   uint32_t source, uint32_t after)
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

/* Copies a whole slot, whatever the count, so as not to branch on it. */
static inline void runner_push(const struct path_run *run, struct runner *runner,
			       const union path_slot *head, const struct path_exit *exit)
{
	memcpy(&run->returns->nodes[runner->depth + 1], head[exit->pushes].pushes,
	       sizeof(head->pushes));
	runner->depth += exit->push_count;
}

/* @instructions is NULL when counting, and that test is compiled away. */
static inline __attribute__((always_inline)) uint32_t
paths_run(const struct path_run *run, uint32_t node, uint64_t *instructions)
{
	union path_slot *slots = run->paths->slots;
	const uint32_t *path_of = run->paths->of_node;
	struct flow_queue *queue = run->queue;
	struct runner runner = {
		.target = &queue->targets[queue->next_target],
		.targets_end = &queue->targets[queue->tail.targets],
		.position = queue->next_outcome,
		.limit = queue->targets[queue->next_target].position,
		.depth = run->returns->depth,
	};

	for (uint32_t path = path_of[node], next; path; path = next) {
		union path_slot *head = &slots[path];
		struct path_exit *exit =
			path_choose_exit(head, flow_queue_peek(queue, runner.position));
		uint32_t after = runner.position + exit->outcomes;

		node = 0;
		if (unlikely(after > runner.limit || runner.depth >= RETURN_STACK_LIMIT)) {
			node = head->head.node;
			break;
		}
		if (exit->kind == EXIT_PATH) {
			next = exit->next;
		} else {
			if (exit->kind == EXIT_RETURN)
				node = runner_return(run, &runner, after);
			else if (exit->kind == EXIT_TARGET)
				node = runner_jump(run, &runner, exit->next, after);
			else if (exit->kind == EXIT_NODE)
				node = exit->next;
			if (unlikely(!node)) {
				node = head->head.node;
				break;
			}
			next = path_of[node];
			if (unlikely(exit->kind == EXIT_NODE) && next) {
				exit->kind = EXIT_PATH;
				exit->next = next;
			}
		}
		runner.position = after;
		if (instructions) {
			*instructions += exit->count;
			continue;
		}
		runner_push(run, &runner, head, exit);
		exit->last = run->tick;
		if (unlikely(!exit->count++))
			path_note_counted(run, path, exit);
	}
	queue->next_outcome = runner.position;
	queue->next_target = runner.target - queue->targets;
	run->returns->depth = runner.depth;
	return node;
}

uint32_t paths_run_counting(const struct path_run *run, uint32_t node)
{
	return paths_run(run, node, NULL);
}

__attribute__((nonnull)) uint32_t paths_run_adding(const struct path_run *run, uint32_t node,
						   uint64_t *instructions)
{
	return paths_run(run, node, instructions);
}

/* Moves an exit's count into @visits, as that of @outcome. */
static void path_take_exit(struct path_set *set, uint32_t slot, bool outcome,
			   struct node_visits *visits)
{
	struct path_exit *exit = &set->slots[slot].exit;

	if (!exit->count)
		return;
	visits->counts[outcome] += exit->count;
	visits->first = min_u64(visits->first, set->first[slot]);
	visits->last = max_u64(visits->last, exit->last);
	exit->count = 0;
}

void path_set_spread(struct path_set *set, const struct graph *graph,
		     void (*add)(void *context, uint32_t node, const struct node_visits *visits),
		     void *context)
{
	array_for_each(path, &set->counted) {
		struct path_head *head = &set->slots[*path].head;
		const uint32_t *steps = &set->steps.items[head->steps];
		uint32_t slot = *path + 1 + __builtin_clz(head->stop);
		struct node_visits visits = { .first = UINT32_MAX };

		/* Backwards: a node ran as often as all the exits at and after it were used. */
		path_take_exit(set, slot, false, &visits);
		for (uint32_t i = steps[0]; i; i--) {
			uint32_t node = steps[i] / 2;
			bool outcome = steps[i] % 2;

			visits.counts[outcome] = visits.counts[0] + visits.counts[1];
			visits.counts[!outcome] = 0;
			if (node_takes_outcome(&graph->nodes[node]))
				path_take_exit(set, --slot, !outcome, &visits);
			if (visits.counts[0] | visits.counts[1])
				add(context, node, &visits);
		}
		head->counted = false;
	}
	set->counted.count = 0;
}
