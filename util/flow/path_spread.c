#include "util/flow/paths.h"

/* Moves an exit's count into @visits, as that of @outcome. */
static void path_take_exit(struct path *path, unsigned int index, bool outcome,
			   struct node_visits *visits)
{
	struct exit_account *account = &path_accounts(path)[index];
	struct path_exit *exit = &path->exits[index];

	if (!account->granted)
		return;
	visits->counts[outcome] += path_exit_count(path, index);
	visits->first = min_u64(visits->first, account->first_tick);
	visits->last = max_u64(visits->last, exit->last_tick);
	account->granted = 0;
	exit->credit = 0;
}

static void path_spread(struct path *path, const struct visit_sink *sink)
{
	const struct path_step *steps = path_steps(path);
	unsigned int outcome_exit = path_end_exit(path);
	unsigned int target_exit = path->first_pop_exit;
	unsigned int pop_exit = path->exit_count;
	struct node_visits visits = { .first = UINT16_MAX };

	/* Backwards: a node ran as often as all the exits at and after it were used. */
	path_take_exit(path, outcome_exit, false, &visits);
	for (unsigned int i = path->step_count; i--;) {
		struct path_step step = steps[i];
		uint32_t went_on = visits.counts[0] + visits.counts[1];

		visits.counts[step.taken] = went_on;
		visits.counts[!step.taken] = 0;
		if (step.takes_target && went_on)
			sink->add_edge(sink->context, step.node, steps[i + 1].node, went_on);
		if (step.takes_target || step.pops)
			path_take_exit(path, step.pops ? --pop_exit : --target_exit, true, &visits);
		if (step.takes_outcome)
			path_take_exit(path, --outcome_exit, !step.taken, &visits);
		if (visits.counts[0] | visits.counts[1])
			sink->add(sink->context, step.node, &visits);
	}
}

void path_set_spread(struct path_set *set, const struct visit_sink *sink)
{
	array_for_each(path, &set->counted) {
		path_spread(*path, sink);
		(*path)->is_listed = false;
	}
	set->counted.count = 0;
}
