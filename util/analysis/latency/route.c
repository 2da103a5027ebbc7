#include "util/analysis/latency/route.h"

#define MAX_DETOURS 8
#define MAX_CALLEES 5
/* A branch is repeated if it ran this many times as often as is typical, and this much more. */
#define REPETITION_FACTOR 4
#define REPETITION_MARGIN 16
/* A callee's excess is worth telling if it is at least this part of the whole call. */
#define EXCESS_PART 20

struct way_key {
	struct code_place from, to;
};

struct way {
	struct way_key key;
	uint64_t count;
	uint64_t calls;
	bool is_taken;
};

struct site {
	struct code_place place;
	uint64_t calls;
};

struct callee {
	const struct function *function;
	uint64_t calls, instructions, duration;
};

void route_init(struct route *route)
{
	route->call_count = 0;
	table_init(&route->ways, sizeof(struct way_key), sizeof(struct way));
	table_init(&route->sites, sizeof(struct code_place), sizeof(struct site));
	table_init(&route->callees, sizeof(struct function *), sizeof(struct callee));
}

void route_deinit(struct route *route)
{
	table_deinit(&route->ways);
	table_deinit(&route->sites);
	table_deinit(&route->callees);
}

static struct code_place place_of(const struct region *region, uint64_t address)
{
	return region ? (struct code_place){ region->image, region_offset(region, address) } :
			(struct code_place){ NULL, address };
}

void route_add_branch(struct route *route, const struct flow_event *run)
{
	struct way_key key = { place_of(run->region, run->from),
			       place_of(run->to_region, run->to) };
	struct way *way = table_insert(&route->ways, &key);

	if (way->count++)
		return;
	way->is_taken = run->flags & FLOW_TAKEN;
	table_insert(&route->sites, &key.from);
}

static void route_sum_callee(struct route *route, const struct callee *callee)
{
	struct callee *sum = table_insert(&route->callees, &callee->function);

	sum->calls += callee->calls;
	sum->instructions += callee->instructions;
	sum->duration += callee->duration;
}

void route_add_callee(struct route *route, const struct function *function, uint64_t instructions,
		      uint64_t duration)
{
	route_sum_callee(route, &(struct callee){ function, 1, instructions, duration });
}

void route_add_call(struct route *sum, const struct route *call)
{
	sum->call_count++;
	table_for_each(const struct way, way, &call->ways) {
		struct way *total = table_insert(&sum->ways, &way->key);

		total->count += way->count;
		total->calls++;
	}
	table_for_each(const struct site, site, &call->sites)
		((struct site *)table_insert(&sum->sites, &site->place))->calls++;
	table_for_each(const struct callee, callee, &call->callees)
		route_sum_callee(sum, callee);
}

static void route_compare_way(const struct way *way, const struct route *all, bool is_included,
			      struct slow_call *slow)
{
	const struct way *total = table_find(&all->ways, &way->key);
	const struct site *site = table_find(&all->sites, &way->key.from);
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

static double excess_of(const struct callee_excess *callee, bool has_time)
{
	return has_time ? (double)callee->duration - callee->typical_duration :
			  (double)callee->instructions - callee->typical_instructions;
}

static void route_compare_callee(const struct callee *callee, const struct route *all,
				 bool is_included, bool has_time, struct slow_call *slow)
{
	const struct callee *total = table_find(&all->callees, &callee->function);
	struct callee_excess excess = {
		callee->function, callee->calls, callee->instructions, callee->duration, 0, 0
	};

	if (total) {
		excess.typical_instructions =
			(double)(total->instructions - (is_included ? callee->instructions : 0)) /
			(double)slow->other_count;
		excess.typical_duration =
			(double)(total->duration - (is_included ? callee->duration : 0)) /
			(double)slow->other_count;
	}
	if (excess_of(&excess, has_time) * EXCESS_PART <=
	    (double)(has_time ? slow->call.duration : slow->call.instructions))
		return;

	array_push(&slow->callees, excess);

	struct callee_excess *place = array_last(&slow->callees);

	for (; place > slow->callees.items &&
	       excess_of(place - 1, has_time) < excess_of(&excess, has_time);
	     place--)
		*place = place[-1];
	*place = excess;
	slow->callees.count = min_u64(slow->callees.count, MAX_CALLEES);
}

void route_compare(const struct route *own, const struct route *all, bool is_included,
		   bool has_time, struct slow_call *slow)
{
	slow->other_count = all->call_count - is_included;
	if (!slow->other_count)
		return;
	table_for_each(const struct way, way, &own->ways) {
		if (slow->detours.count < MAX_DETOURS)
			route_compare_way(way, all, is_included, slow);
	}
	table_for_each(const struct callee, callee, &own->callees)
		route_compare_callee(callee, all, is_included, has_time, slow);
}
