#include "util/analysis/latency.h"

#include "util/base/sort.h"
#include "util/profile/call_stack.h"

/* Whether the trace has both ends of a frame that is being left. */
static inline bool frame_is_whole(const struct frame *frame, bool is_cut)
{
	return !is_cut && frame->at_entry && frame->origin != FRAME_INFERRED;
}

enum match {
	MATCH_UNKNOWN,
	MATCH_NO,
	MATCH_YES,
};

static bool latency_wants(const struct latency *latency, const struct function *function)
{
	array_for_each(wanted, &latency->wanted.list) {
		if (wanted->symbol == function->symbol)
			return true;
	}
	return false;
}

/* Whether a frame is the function's. */
static bool latency_matches(struct latency *latency, const struct frame *frame)
{
	const struct function *function = frame->function;
	uint8_t *match = array_reach(&latency->matches, function->index);

	if (*match == MATCH_UNKNOWN)
		*match = latency_wants(latency, function) ? MATCH_YES : MATCH_NO;
	if (*match == MATCH_YES && !latency->function)
		latency->function = function;
	return *match == MATCH_YES;
}

/* A route is what one call did, or the sum of what several did: its branches and its callees. */
struct route {
	uint64_t call_count;
	struct hashmap ways;  /* of a branch; in the order of their first use */
	struct hashmap sites; /* the branches, whichever way they went */
	struct hashmap callees;
};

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

struct callee {
	const struct function *function;
	uint64_t calls, instructions, duration;
};

static void route_init(struct route *route)
{
	route->call_count = 0;
	hashmap_init(&route->ways, sizeof(struct way_key), sizeof(struct branch_direction));
	hashmap_init(&route->sites, sizeof(struct code_place), sizeof(struct site));
	hashmap_init(&route->callees, sizeof(struct function *), sizeof(struct callee));
}

static void route_deinit(struct route *route)
{
	hashmap_deinit(&route->ways);
	hashmap_deinit(&route->sites);
	hashmap_deinit(&route->callees);
}

static struct code_place place_of(const struct region *region, uint64_t address)
{
	return region ? (struct code_place){ region->image, region_offset(region, address) } :
			(struct code_place){ NULL, address };
}

/* These two make the route of one call. @run ends in a branch. */
static void route_add_branch(struct route *route, const struct flow_event *run)
{
	struct way_key key = { place_of(run->region, run->from),
			       place_of(run->to_region, run->to) };
	struct branch_direction *way = hashmap_insert(&route->ways, &key);

	if (way->count++)
		return;
	way->is_taken = run->flags & FLOW_TAKEN;
	hashmap_insert(&route->sites, &key.from);
}

static void route_sum_callee(struct route *route, const struct callee *callee)
{
	struct callee *sum = hashmap_insert(&route->callees, &callee->function);

	sum->calls += callee->calls;
	sum->instructions += callee->instructions;
	sum->duration += callee->duration;
}

static void route_add_callee(struct route *route, const struct function *function,
			     uint64_t instructions, uint64_t duration)
{
	route_sum_callee(route, &(struct callee){ function, 1, instructions, duration });
}

static void route_add_call(struct route *sum, const struct route *call)
{
	sum->call_count++;
	hashmap_for_each(const struct branch_direction, way, &call->ways) {
		struct branch_direction *total = hashmap_insert(&sum->ways, &way->key);

		total->count += way->count;
		total->calls++;
	}
	hashmap_for_each(const struct site, site, &call->sites)
		((struct site *)hashmap_insert(&sum->sites, &site->place))->calls++;
	hashmap_for_each(const struct callee, callee, &call->callees)
		route_sum_callee(sum, callee);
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

static double excess_of(const struct callee_excess *callee, bool has_time)
{
	return has_time ? (double)callee->duration - callee->typical_duration :
			  (double)callee->instructions - callee->typical_instructions;
}

static void route_compare_callee(const struct callee *callee, const struct route *all,
				 bool is_included, bool has_time, struct slow_call *slow)
{
	const struct callee *total = hashmap_find(&all->callees, &callee->function);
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

/* Fills in how @own differs from @all, which includes it if @is_included. */
static void route_compare(const struct route *own, const struct route *all, bool is_included,
			  bool has_time, struct slow_call *slow)
{
	slow->other_count = all->call_count - is_included;
	if (!slow->other_count)
		return;
	hashmap_for_each(const struct branch_direction, way, &own->ways) {
		if (slow->detours.count < MAX_DETOURS)
			route_compare_way(way, all, is_included, slow);
	}
	hashmap_for_each(const struct callee, callee, &own->callees)
		route_compare_callee(callee, all, is_included, has_time, slow);
}

/* The second pass: how the paths of the slowest calls differ from the typical one. */

#define MAX_INTERVALS (1U << 20)

/* One of the slowest calls. */
struct suspect {
	const struct thread *thread;
	uint64_t start;
	struct route route;
	bool is_outermost;
};

/*
 * A call whose route is being written down. Those are the suspects, and, to learn what is typical,
 * the calls that are not within another.
 */
struct followed_call {
	size_t depth;
	struct route route;
	struct suspect *suspect; /* or NULL */
};

struct open_calls {
	ARRAY(struct followed_call) list; /* of one thread, outermost first */
};

struct search {
	struct latency *latency;
	struct hashmap suspects;
	struct route typical;
	ARRAY(struct open_calls) threads; /* a stack's cookie is its index here, plus one */
	ARRAY(struct sort_item) intervals;
};

static struct open_calls *search_open_calls(struct search *search, struct call_stack *stack)
{
	if (!stack->cookie) {
		array_push(&search->threads, (struct open_calls){ 0 });
		stack->cookie = search->threads.count;
	}
	return &search->threads.items[stack->cookie - 1];
}

static void search_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct search *search = context;

	if (!latency_matches(search->latency, frame) || !frame_is_whole(frame, false))
		return;

	struct open_calls *open = search_open_calls(search, stack);
	struct suspect key = { .thread = stack->thread, .start = frame->instructions };
	struct followed_call call = { .depth = stack->frames.count,
				      .suspect = hashmap_find(&search->suspects, &key) };

	route_init(&call.route);
	if (call.suspect || !open->list.count)
		array_push(&open->list, call);
}

static void search_close_call(struct search *search, struct open_calls *open, bool is_cut)
{
	struct followed_call *call = &open->list.items[--open->list.count];

	if (!is_cut && !open->list.count)
		route_add_call(&search->typical, &call->route);
	if (!call->suspect) {
		route_deinit(&call->route);
		return;
	}
	route_deinit(&call->suspect->route);
	call->suspect->route = call->route;
	call->suspect->is_outermost = !is_cut && !open->list.count;
}

static void search_leave(void *context, struct call_stack *stack, struct frame *frame, bool is_cut)
{
	struct search *search = context;
	struct open_calls *open = search_open_calls(search, stack);

	if (open->list.count && array_last(&open->list)->depth == stack->frames.count)
		search_close_call(search, open, is_cut);
	if (open->list.count && array_last(&open->list)->depth + 1 == stack->frames.count)
		route_add_callee(&array_last(&open->list)->route, frame->function,
				 stack->instructions - frame->instructions,
				 stack->time - frame->time);
}

static bool run_has_choice(const struct flow_event *event)
{
	return event->type == FLOW_RUN && event->to != FLOW_NO_ADDRESS &&
	       (event->kind == BRANCH_CONDITIONAL || event->kind == BRANCH_INDIRECT_JUMP ||
		event->kind == BRANCH_INDIRECT_CALL);
}

static void search_take(void *context, struct call_stack *stack, const struct flow_event *event)
{
	struct search *search = context;

	if (event->type == FLOW_RUN && stack->time && event->time > stack->time &&
	    search->intervals.count < MAX_INTERVALS)
		array_push(&search->intervals, (struct sort_item){ event->time - stack->time, 0 });
	if (!run_has_choice(event))
		return;

	struct open_calls *open = search_open_calls(search, stack);

	array_for_each(call, &open->list)
		route_add_branch(&call->route, event);
}

static struct suspect *search_suspect(struct search *search, const struct measured_call *call)
{
	return hashmap_insert(&search->suspects,
			      &(struct suspect){ .thread = call->thread, .start = call->start });
}

static void search_init(struct search *search, struct latency *latency)
{
	*search = (struct search){ .latency = latency };
	hashmap_init(&search->suspects, offsetof(struct suspect, route), sizeof(struct suspect));
	route_init(&search->typical);
	array_for_each(slow, &latency->slowest)
		route_init(&search_suspect(search, &slow->call)->route);
}

static void search_deinit(struct search *search)
{
	hashmap_for_each(struct suspect, suspect, &search->suspects)
		route_deinit(&suspect->route);
	hashmap_deinit(&search->suspects);
	route_deinit(&search->typical);
	array_for_each(open, &search->threads)
		array_deinit(&open->list);
	array_deinit(&search->threads);
	array_deinit(&search->intervals);
}

/* Completes ->slowest, and sets ->resolution. */
static struct error *latency_find_detours(struct latency *latency, struct session *session)
{
	CLEANUP(search_deinit) struct search search;
	const struct call_walk walk = {
		.functions = &latency->functions,
		.observer = { search_enter, search_leave, &search },
		.before = search_take,
		.every_branch = true,
	};

	search_init(&search, latency);
	TRY(call_walk(session, &walk));
	array_for_each(slow, &latency->slowest) {
		const struct suspect *suspect = search_suspect(&search, &slow->call);

		route_compare(&suspect->route, &search.typical, suspect->is_outermost,
			      latency->has_time, slow);
	}
	sort_items(search.intervals.items, search.intervals.count);
	if (search.intervals.count)
		latency->resolution = search.intervals.items[search.intervals.count / 2].key;
	return NULL;
}

/* The first pass over the trace finds the calls; latency_find_detours() makes the second. */

void latency_init(struct latency *latency)
{
	*latency = (struct latency){ .has_time = true };
	function_table_init(&latency->functions);
}

void latency_deinit(struct latency *latency)
{
	function_table_deinit(&latency->functions);
	found_functions_deinit(&latency->wanted);
	array_deinit(&latency->matches);
	array_deinit(&latency->calls);
	array_for_each(slow, &latency->slowest) {
		array_deinit(&slow->detours);
		array_deinit(&slow->callees);
	}
	array_deinit(&latency->slowest);
}

static void latency_leave(void *context, struct call_stack *stack, struct frame *frame, bool is_cut)
{
	struct latency *latency = context;

	if (!latency_matches(latency, frame))
		return;
	/* One implementation of an IFUNC may go on in another. */
	if (frame->origin == FRAME_JUMP && frame->caller && frame->caller != frame->function &&
	    latency_wants(latency, frame->caller) && latency->wanted.list.items->is_implementation)
		return;
	if (!frame_is_whole(frame, is_cut)) {
		latency->cut_count++;
		return;
	}
	latency->has_time &= frame->time != 0;
	array_push(&latency->calls,
		   (struct measured_call){
			   .thread = stack->thread,
			   .time = frame->time,
			   .duration = stack->time - frame->time,
			   .instructions = stack->instructions - frame->instructions,
			   .start = frame->instructions,
		   });
}

static void latency_pick_slowest(struct latency *latency, size_t count)
{
	const struct measured_call *calls = latency->calls.items;
	AUTO_FREE struct sort_item *order = xcalloc(latency->calls.count, sizeof(*order));

	for (size_t i = 0; i < latency->calls.count; i++)
		order[i] = (struct sort_item){ ~calls[i].instructions, i };
	sort_items(order, latency->calls.count);
	for (size_t i = 0; i < latency->calls.count; i++)
		order[i].key = ~latency_cost(latency, &calls[order[i].index]);
	sort_items(order, latency->calls.count);
	for (size_t i = 0; i < min_u64(count, latency->calls.count); i++)
		array_push(&latency->slowest, (struct slow_call){ .call = calls[order[i].index] });
}

struct error *latency_measure(struct latency *latency, struct session *session, size_t slow_count)
{
	const struct call_walk walk = {
		.functions = &latency->functions,
		.observer = { .leave = latency_leave, .context = latency },
	};

	TRY(call_walk(session, &walk));
	if (!latency->function)
		return error_create("%s ran in the trace, but nothing called it or jumped to it",
				    symbol_name(latency->wanted.list.items->symbol));
	latency_pick_slowest(latency, slow_count);
	return latency->calls.count ? latency_find_detours(latency, session) : NULL;
}

const struct percentile percentiles[PERCENTILE_COUNT] = {
	{ "min", 0 },	{ "p50", 500 },	  { "p90", 900 },
	{ "p99", 990 }, { "p99.9", 999 }, { "max", 1000 },
};

static unsigned int bucket_of(uint64_t value)
{
	return value ? 64 - __builtin_clzll(value) : 0;
}

struct spread spread_of(const struct latency *latency, bool of_durations)
{
	size_t count = latency->calls.count;
	AUTO_FREE struct sort_item *sorted = xcalloc(count, sizeof(*sorted));
	struct spread spread = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct measured_call *call = &latency->calls.items[i];

		sorted[i].key = of_durations ? call->duration : call->instructions;
		spread.buckets[bucket_of(sorted[i].key)]++;
		spread.mean += (double)sorted[i].key;
	}
	spread.mean /= (double)count;
	sort_items(sorted, count);
	for (size_t i = 0; i < PERCENTILE_COUNT; i++) {
		size_t rank = (count * percentiles[i].per_mille + 999) / 1000;

		spread.values[i] = sorted[rank ? rank - 1 : 0].key;
	}
	spread.first_bucket = bucket_of(sorted[0].key);
	spread.last_bucket = bucket_of(sorted[count - 1].key);
	return spread;
}
