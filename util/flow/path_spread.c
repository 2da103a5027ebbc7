#include "util/flow/paths.h"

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

void path_spread(struct path_set *set, const struct graph *graph, uint32_t node,
		 const struct visit_sink *sink)
{
	const uint32_t *steps = &set->steps.items[set->details[node].steps];
	uint32_t slot = set->heads[node].exits + path_outcome_count(&set->heads[node]);
	struct node_visits visits = { .first = UINT32_MAX };

	/* Backwards: a node ran as often as all the exits at and after it were used. */
	path_take_exit(set, slot, false, &visits);
	for (uint32_t i = steps[0]; i; i--) {
		uint32_t passed = steps[i] / 2;
		bool outcome = steps[i] % 2;

		visits.counts[outcome] = visits.counts[0] + visits.counts[1];
		visits.counts[!outcome] = 0;
		if (node_takes_outcome(&graph->nodes[passed]))
			path_take_exit(set, --slot, !outcome, &visits);
		if (sink && (visits.counts[0] | visits.counts[1]))
			sink->add(sink->context, passed, &visits);
	}
}

void path_set_spread(struct path_set *set, const struct graph *graph, const struct visit_sink *sink)
{
	array_for_each(node, &set->counted) {
		path_spread(set, graph, *node, sink);
		set->details[*node].is_listed = false;
	}
	set->counted.count = 0;
}
