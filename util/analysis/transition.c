#include "util/analysis/transition.h"

static bool trait_returns(enum instruction_trait trait)
{
	return trait == TRAIT_SYSRET || trait == TRAIT_INTERRUPT_RETURN ||
	       trait == TRAIT_FAR_RETURN;
}

struct transition transition_to(struct function_table *functions, const struct flow_event *event,
				const struct region *region, uint64_t address)
{
	const struct function *function = function_at(functions, region, address);
	const struct symbol *symbol = function->symbol;

	return (struct transition){
		.function = function,
		.region = event->region,
		.from = event->from,
		.to = address,
		.size = event->size,
		.to_entry = symbol && region && region_offset(region, address) == symbol->start &&
			    !function->is_part,
		.to_stub = function->is_stub || region_is_uprobes(region),
		.to_uprobes = region_is_uprobes(region),
		.is_nameless = !symbol,
	};
}

struct transition transition_of_run(struct function_table *functions, const struct flow_event *run)
{
	if (run->to == FLOW_NO_ADDRESS || !(run->flags & FLOW_TAKEN))
		return (struct transition){ .kind = TRANSITION_NONE };

	struct transition transition = transition_to(functions, run, run->to_region, run->to);
	bool is_far = run->kind == BRANCH_FAR;

	if (run->kind == BRANCH_RETURN || (is_far && trait_returns(run->trait)))
		transition.kind = TRANSITION_RETURN;
	else if (is_far ? run->trait != TRAIT_FAR_JUMP :
			  branch_is_call(run->kind) &&
				  (run->to != run->from + run->size || transition.to_entry))
		transition.kind = TRANSITION_CALL;
	else
		transition.kind = TRANSITION_JUMP;
	return transition;
}

void transitions_make_room(struct transitions *transitions, const struct table *runs)
{
	size_t known = transitions->count;

	if (runs->count <= known)
		return;
	transitions->items = array_grow(transitions->items, &transitions->count, runs->count,
					sizeof(*transitions->items));
	memset(transitions->items + known, 0,
	       (transitions->count - known) * sizeof(*transitions->items));
}
