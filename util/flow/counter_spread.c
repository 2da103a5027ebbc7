/* Spreading the counts of exits over the nodes. What was used and what not cannot be predicted. */
#include "util/flow/counter.h"

#define USUAL_PATH_SIZE 640

/* Moves an exit's count into @visits, as that of @outcome. */
static inline void path_take_exit(struct path *path, unsigned int index, bool outcome,
				  struct node_visits *visits)
{
	struct exit_account *account = &path_accounts(path)[index];
	struct path_exit *exit = &path->exits[index];
	uint16_t unused = account->granted ? 0 : UINT16_MAX;

	visits->counts[outcome] += path_exit_count(path, index);
	visits->first = min_u64(visits->first, account->first_tick | unused);
	visits->last = max_u64(visits->last, exit->last_tick & ~unused);
	account->granted = 0;
	exit->credit = 0;
}

/* The list of counted nodes has room for one more. */
static inline void counter_add_visits(struct counter *counter, uint32_t id,
				      const struct node_visits *visits)
{
	struct node_visits *sum = &counter->graph->nodes[id].visits;
	bool is_new = !(sum->counts[0] | sum->counts[1]);

	counter->counted.items[counter->counted.count] = id;
	counter->counted.count += is_new;
	sum->counts[0] += visits->counts[0];
	sum->counts[1] += visits->counts[1];
	sum->first = min_u64(sum->first | (uint16_t)-is_new, visits->first);
	sum->last = max_u64(sum->last, visits->last);
}

static void counter_spread_path(struct counter *counter, struct path *path)
{
	const struct path_step *steps = path_steps(path);
	unsigned int outcome_exit = path_end_exit(path);
	unsigned int target_exit = path->first_pop_exit;
	unsigned int pop_exit = path->exit_count;
	struct node_visits visits = { .first = UINT16_MAX };

	array_reserve(&counter->counted, path->step_count);
	/* Backwards: a node ran as often as all the exits at and after it were used. */
	path_take_exit(path, outcome_exit, false, &visits);
	for (unsigned int i = path->step_count; i--;) {
		struct path_step step = steps[i];
		uint32_t went_on = visits.counts[0] + visits.counts[1];

		visits.counts[step.taken] = went_on;
		visits.counts[!step.taken] = 0;
		if (step.takes_target && went_on)
			edge_table_count(counter->edges, step.node, steps[i + 1].node, went_on);
		if (step.takes_target || step.pops)
			path_take_exit(path, step.pops ? --pop_exit : --target_exit, true, &visits);
		if (step.takes_outcome)
			path_take_exit(path, --outcome_exit, !step.taken, &visits);
		if (visits.counts[0] | visits.counts[1])
			counter_add_visits(counter, step.node, &visits);
	}
	path->is_listed = false;
}

void counter_spread_paths(struct counter *counter)
{
	struct path **paths = counter->paths->counted.items;
	size_t count = counter->paths->counted.count;

	for (size_t i = 0; i < count; i++) {
		struct path *next = paths[min_u64(i + 1, count - 1)];

		fetch_soon(paths[min_u64(i + FETCH_AHEAD, count - 1)], USUAL_PATH_SIZE);
		for (unsigned int step = 0; step < next->step_count; step++)
			__builtin_prefetch(
				&counter->graph->nodes[path_steps(next)[step].node].visits);
		counter_spread_path(counter, paths[i]);
	}
	counter->paths->counted.count = 0;
}
