#include "util/analysis/crossing.h"

static bool trait_returns(enum instruction_trait trait)
{
	return trait == TRAIT_SYSRET || trait == TRAIT_INTERRUPT_RETURN ||
	       trait == TRAIT_FAR_RETURN;
}

struct crossing crossing_to(struct function_table *functions, const struct flow_event *event,
			    const struct region *region, uint64_t address)
{
	const struct function *function = function_at(functions, region, address);
	const struct symbol *symbol = function->symbol;

	return (struct crossing){
		.function = function,
		.region = event->region,
		.from = event->from,
		.to = address,
		.size = event->size,
		.to_entry = symbol && region && region_offset(region, address) == symbol->start &&
			    !function->is_part,
		.to_stub = function->is_stub,
		.is_nameless = !symbol,
	};
}

struct crossing crossing_of_run(struct function_table *functions, const struct flow_event *run)
{
	if (run->to == FLOW_NO_ADDRESS || !(run->flags & FLOW_TAKEN))
		return (struct crossing){ .kind = CROSSING_NONE };

	struct crossing crossing = crossing_to(functions, run, run->to_region, run->to);
	bool is_far = run->kind == BRANCH_FAR;

	if (run->kind == BRANCH_RETURN || (is_far && trait_returns(run->trait)))
		crossing.kind = CROSSING_RETURN;
	else if (is_far ? run->trait != TRAIT_FAR_JUMP :
			  branch_is_call(run->kind) &&
				  (run->to != run->from + run->size || crossing.to_entry))
		crossing.kind = CROSSING_CALL;
	else
		crossing.kind = CROSSING_JUMP;
	return crossing;
}

void crossings_make_room(struct crossings *crossings, const struct table *runs)
{
	size_t known = crossings->count;

	if (runs->count <= known)
		return;
	crossings->items = array_grow(crossings->items, &crossings->count, runs->count,
				      sizeof(*crossings->items));
	memset(crossings->items + known, 0, (crossings->count - known) * sizeof(*crossings->items));
}
