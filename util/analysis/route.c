#include "util/analysis/route.h"

#include "util/base/bisect.h"

#define MAX_DETOURS 8
#define MAX_EXCESSES 5 /* directly within one callee */
#define MAX_HOT_BRANCHES 3
/* A branch is repeated if it ran this many times as often as is typical, and this much more. */
#define REPETITION_FACTOR 4
#define REPETITION_MARGIN 16
/* A callee's excess is worth telling if it is at least this part of the whole call. */
#define EXCESS_PART 20
/* A call waited if it ran at most so many times the usual instructions in so much more time. */
#define USUAL_FACTOR 2
#define WAITING_FACTOR 8
/* A branch is hot if it is at least this part of a call's instructions. */
#define HOT_PART 400

struct way_key {
	struct code_place from, to;
};

struct branch_direction {
	struct way_key key;
	uint64_t count;
	uint64_t calls;
	bool is_taken;
};

struct site {
	struct code_place place;
	uint64_t calls;
};

struct step_cost {
	uint64_t step;
	uint64_t calls, instructions, duration;
	struct code_place place;
};

void route_init(struct route *route)
{
	*route = (struct route){ 0 };
	hashmap_init(&route->ways, sizeof(struct way_key), sizeof(struct branch_direction));
	hashmap_init(&route->sites, sizeof(struct code_place), sizeof(struct site));
	hashmap_init(&route->costs, sizeof(uint64_t), sizeof(struct step_cost));
}

void route_deinit(struct route *route)
{
	hashmap_deinit(&route->ways);
	hashmap_deinit(&route->sites);
	hashmap_deinit(&route->costs);
}

void route_add_branch(struct route *route, const struct flow_event *run)
{
	struct way_key key = { code_place_of(run->region, run->from),
			       code_place_of(run->to_region, run->to) };
	struct branch_direction *way = hashmap_insert(&route->ways, &key);

	if (way->count++)
		return;
	way->is_taken = run->flags & FLOW_TAKEN;
	hashmap_insert(&route->sites, &key.from);
}

static void route_add_cost(struct route *route, const struct step_cost *cost)
{
	struct step_cost *sum = hashmap_insert(&route->costs, &cost->step);

	sum->calls += cost->calls;
	sum->instructions += cost->instructions;
	sum->duration += cost->duration;
	sum->place = cost->place;
}

void route_add_callee(struct route *route, uint32_t step, uint64_t instructions, uint64_t duration)
{
	route_add_cost(route, &(struct step_cost){ .step = step,
						   .calls = 1,
						   .instructions = instructions,
						   .duration = duration });
}

void route_add_time(struct route *route, uint32_t step, uint64_t duration)
{
	route_add_cost(route, &(struct step_cost){ .step = step, .duration = duration });
}

void route_add_wait(struct route *route, uint32_t step, struct code_place place, uint64_t count,
		    uint64_t duration)
{
	route_add_cost(route, &(struct step_cost){ step, count, 0, duration, place });
}

void route_add_call(struct route *sum, const struct route *call)
{
	sum->call_count++;
	sum->instructions += call->instructions;
	sum->duration += call->duration;
	hashmap_for_each(const struct branch_direction, way, &call->ways) {
		struct branch_direction *total = hashmap_insert(&sum->ways, &way->key);

		total->count += way->count;
		total->calls++;
	}
	hashmap_for_each(const struct site, site, &call->sites)
		((struct site *)hashmap_insert(&sum->sites, &site->place))->calls++;
	hashmap_for_each(const struct step_cost, cost, &call->costs)
		route_add_cost(sum, cost);
}

static void route_compare_way(const struct branch_direction *way, const struct route *all,
			      bool is_included, struct slow_call *slow)
{
	const struct branch_direction *total = hashmap_find(&all->ways, &way->key);
	const struct site *site = hashmap_find(&all->sites, &way->key.from);
	uint64_t other_count = total ? total->count - (is_included ? way->count : 0) : 0;
	struct detour detour = {
		.from = way->key.from,
		.to = way->key.to,
		.is_taken = way->is_taken,
		.count = way->count,
		.other_calls = total ? total->calls - is_included : 0,
	};

	/* A branch that typical calls never get to only follows from an earlier detour. */
	if (!site || 2 * (site->calls - is_included) < slow->other_count)
		return;
	detour.typical_count =
		detour.other_calls ? (double)other_count / (double)detour.other_calls : 0;
	detour.is_repetition = 2 * detour.other_calls >= slow->other_count;
	if (!detour.is_repetition ||
	    (double)way->count >= REPETITION_FACTOR * detour.typical_count + REPETITION_MARGIN)
		array_push(&slow->detours, detour);
}

static int compare_detours(const void *left, const void *right)
{
	const struct detour *a = left, *b = right;

	return compare_u64(b->count, a->count) ?: compare_u64(a->from.offset, b->from.offset);
}

/* With no other call to compare with, the loops that ran most are the best hint. */
static void route_list_hot_branches(const struct route *own, struct slow_call *slow)
{
	hashmap_for_each(const struct branch_direction, way, &own->ways) {
		if (way->count * HOT_PART > slow->call.instructions &&
		    way->count >= REPETITION_MARGIN)
			array_push(&slow->detours, (struct detour){ .from = way->key.from,
								    .to = way->key.to,
								    .is_taken = way->is_taken,
								    .is_repetition = true,
								    .count = way->count });
	}
	array_sort(&slow->detours, compare_detours);
	slow->detours.count = min_u64(slow->detours.count, MAX_HOT_BRANCHES);
}

struct ranked_excess {
	uint32_t parent, step;
	double amount;
	struct excess excess;
};

struct ranked_excesses {
	ARRAY(struct ranked_excess) list; /* by parent, and then the greatest first */
};

static int compare_excesses(const void *left, const void *right)
{
	const struct ranked_excess *a = left, *b = right;

	if (a->parent != b->parent)
		return compare_u64(a->parent, b->parent);
	if (a->amount != b->amount)
		return a->amount < b->amount ? 1 : -1;
	return compare_u64(a->step, b->step);
}

/* The mean over the other calls, of something that sums to @all and is @own in this one. */
static double typical(const struct route_comparison *comparison, uint64_t all, uint64_t own)
{
	uint64_t others = comparison->all->call_count - comparison->is_included;

	return others ? (double)(all - (comparison->is_included ? own : 0)) / (double)others : 0;
}

static const struct route_step *step_at(const struct route_comparison *comparison, uint32_t number)
{
	return hashmap_entry(comparison->steps, number - 1);
}

/* A C library may make all system calls in one helper, whose caller then says which it is. */
static const struct function *waiting_function(const struct route_comparison *comparison,
					       uint32_t number)
{
	while (number != ROUTE_ROOT) {
		const struct route_step *step = step_at(comparison, number);
		const struct symbol *symbol = step->function->symbol;

		if (symbol && *symbol->raw_name && !strstr(symbol->raw_name, "syscall"))
			return step->function;
		number = step->parent;
	}
	return comparison->root;
}

static struct ranked_excess rank_cost(const struct route_comparison *comparison,
				      const struct step_cost *cost)
{
	const struct step_cost *total = hashmap_find(&comparison->all->costs, &cost->step);
	const struct route_step *step = step_at(comparison, cost->step);
	struct excess excess = {
		.function = step->function ?: waiting_function(comparison, step->parent),
		.wait = step->wait,
		.calls = cost->calls,
		.instructions = cost->instructions,
		.duration = cost->duration,
		.place = cost->place,
		.system_call = step->system_call,
	};

	if (total) {
		excess.typical_instructions =
			typical(comparison, total->instructions, cost->instructions);
		excess.typical_duration = typical(comparison, total->duration, cost->duration);
	}
	return (struct ranked_excess){
		.parent = step->parent,
		.step = cost->step,
		.amount = comparison->has_time ?
				  (double)excess.duration - excess.typical_duration :
				  (double)excess.instructions - excess.typical_instructions,
		.excess = excess,
	};
}

/* NOLINTNEXTLINE(misc-no-recursion): routes have a bounded depth */
static void list_excesses(const struct ranked_excesses *ranked, uint32_t parent, unsigned int depth,
			  struct slow_call *slow)
{
	const struct ranked_excess *items = ranked->list.items;
	size_t first = bisect(i, ranked->list.count, items[i].parent < parent);
	size_t end = min_u64(first + MAX_EXCESSES, ranked->list.count);

	for (size_t i = first; i < end && items[i].parent == parent; i++) {
		array_push(&slow->excesses, items[i].excess);
		array_last(&slow->excesses)->depth = depth;
		list_excesses(ranked, items[i].step, depth + 1, slow);
	}
}

static void route_compare_costs(const struct route_comparison *comparison, struct slow_call *slow)
{
	uint64_t whole = comparison->has_time ? slow->call.duration : slow->call.instructions;
	struct ranked_excesses ranked = { 0 };

	hashmap_for_each(const struct step_cost, cost, &comparison->own->costs) {
		struct ranked_excess excess = rank_cost(comparison, cost);

		if (excess.amount * EXCESS_PART > (double)whole)
			array_push(&ranked.list, excess);
	}
	array_sort(&ranked.list, compare_excesses);
	list_excesses(&ranked, ROUTE_ROOT, 0, slow);
	array_deinit(&ranked.list);
}

static bool ran_as_usual(const struct route_comparison *comparison, const struct slow_call *slow)
{
	const struct route *own = comparison->own, *all = comparison->all;
	double instructions = typical(comparison, all->instructions, own->instructions);
	double duration = typical(comparison, all->duration, own->duration);

	return comparison->has_time && slow->other_count && !slow_call_is_partial(slow) &&
	       (double)slow->call.instructions <= USUAL_FACTOR * instructions &&
	       (double)slow_call_duration(slow) > WAITING_FACTOR * duration;
}

void route_compare(const struct route_comparison *comparison, struct slow_call *slow)
{
	slow->other_count = comparison->all->call_count - comparison->is_included;
	if (!slow->other_count)
		route_list_hot_branches(comparison->own, slow);
	hashmap_for_each(const struct branch_direction, way, &comparison->own->ways) {
		if (slow->other_count && slow->detours.count < MAX_DETOURS)
			route_compare_way(way, comparison->all, comparison->is_included, slow);
	}
	route_compare_costs(comparison, slow);
	slow->ran_as_usual = !slow->detours.count && ran_as_usual(comparison, slow);
}
