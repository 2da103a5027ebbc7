#include "util/analysis/latency.h"

#include "util/analysis/latency_passes.h"
#include "util/base/sort.h"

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

bool latency_matches(struct latency *latency, const struct frame *frame)
{
	const struct function *function = frame->function;
	uint8_t *match = array_reach(&latency->matches, function->index);

	if (*match == MATCH_UNKNOWN)
		*match = latency_wants(latency, function) ? MATCH_YES : MATCH_NO;
	if (*match == MATCH_YES && !latency->function)
		latency->function = function;
	return *match == MATCH_YES;
}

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
		array_deinit(&slow->excesses);
	}
	array_deinit(&latency->slowest);
	array_deinit(&latency->triggered);
	hashmap_deinit(&latency->triggered_threads);
	array_deinit(&latency->outer_frames);
}

static bool latency_is_also_named(const struct latency *latency, const struct profile *profile,
				  const char *name)
{
	CLEANUP(found_functions_deinit) struct found_functions found = { 0 };

	error_destroy(lookup_function(profile, name, NULL, &found));
	array_for_each(function, &found.list) {
		if (latency_wants(latency, &(struct function){ .symbol = function->symbol }))
			return true;
	}
	return false;
}

struct error *latency_choose(struct latency *latency, const struct profile *profile,
			     const struct recording *recording, const char *name,
			     const struct notifier *notifier)
{
	struct error *error = lookup_function(profile, name, notifier, &latency->wanted);
	const char *judged = name;
	bool is_wanted = true;

	array_for_each(hit, &recording->timed_hits) {
		if (strcmp(hit->function, judged) != 0) {
			judged = hit->function;
			is_wanted = !strcmp(judged, name) ||
				    latency_is_also_named(latency, profile, judged);
		}
		if (is_wanted)
			array_push(
				&latency->triggered,
				(struct triggered_call){
					.hit = hit,
					.snapshot = &recording->snapshots.items[hit->snapshot] });
	}
	if (latency->wanted.list.count || !latency->triggered.count)
		return error;
	/* A function that made a long tail call has left the ring altogether. */
	error_destroy(error);
	return NULL;
}

static void latency_enter(void *context, UNUSED struct call_stack *stack, struct frame *frame)
{
	struct latency *latency = context;

	if (frame->is_resumed && latency->suspended_count && latency_matches(latency, frame))
		latency->suspended_count--;
}

static void latency_set_apart(struct latency *latency, const struct call_stack *stack,
			      const struct frame *frame, bool is_cut)
{
	if (frame->is_suspended) {
		latency->suspended_count++;
		return;
	}
	/* The function called a label of its own. */
	if (frame->caller == frame->function && !frame->at_entry && !frame->is_resumed)
		return;
	latency->cut_count++;
	latency->cut_causes |=
		1U << (frame->is_resumed && !is_cut ? CUT_BY_SWITCH : stack->cut_cause);
}

static void latency_count_call(struct latency *latency, const struct call_stack *stack,
			       const struct frame *frame, bool is_cut)
{
	if (!latency_matches(latency, frame))
		return;
	/* One implementation of an IFUNC may go on in another. */
	if (frame->origin == FRAME_JUMP && frame->caller && frame->caller != frame->function &&
	    latency_wants(latency, frame->caller) && latency->wanted.list.items->is_implementation)
		return;
	if (!frame_is_whole(frame, is_cut)) {
		latency_set_apart(latency, stack, frame, is_cut);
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

static void latency_leave(void *context, struct call_stack *stack, struct frame *frame, bool is_cut)
{
	struct latency *latency = context;

	latency_count_call(latency, stack, frame, is_cut);
	if (latency->triggered.count)
		latency_triggers_leave(latency, stack, frame, is_cut);
}

/* Those that fired a trigger come first. */
static void latency_pick_slowest(struct latency *latency, size_t count)
{
	const struct measured_call *calls = latency->calls.items;
	AUTO_FREE struct sort_item *order = xcalloc(latency->calls.count, sizeof(*order));
	AUTO_FREE bool *is_picked = xcalloc(latency->calls.count, sizeof(*is_picked));

	array_for_each(trigger, &latency->triggered) {
		if (trigger->whole)
			is_picked[trigger->whole - 1] = true;
		if (latency->slowest.count < count)
			array_push(&latency->slowest, (struct slow_call){ .call = trigger->traced,
									  .trigger = trigger });
	}
	for (size_t i = 0; i < latency->calls.count; i++)
		order[i] = (struct sort_item){ ~calls[i].instructions, i };
	sort_items(order, latency->calls.count);
	for (size_t i = 0; i < latency->calls.count; i++)
		order[i].key = ~latency_cost(latency, &calls[order[i].index]);
	sort_items(order, latency->calls.count);
	for (size_t i = 0; i < latency->calls.count && latency->slowest.count < count; i++) {
		if (!is_picked[order[i].index])
			array_push(&latency->slowest,
				   (struct slow_call){ .call = calls[order[i].index] });
	}
}

struct error *latency_measure(struct latency *latency, struct session *session, size_t slow_count)
{
	const struct call_walk walk = {
		.functions = &latency->functions,
		.observer = { .enter = latency_enter, .leave = latency_leave, .context = latency },
		.before = latency->triggered.count ? latency_triggers_take : NULL,
	};

	latency_triggers_start(latency);
	TRY(call_walk(session, &walk));
	latency->cut_count += latency->suspended_count;
	latency->cut_causes |= latency->suspended_count ? 1U << CUT_BY_SWITCH : 0;
	latency_triggers_finish(latency, &session->recording);
	if (!latency->wanted.list.count && !latency->triggered.count)
		return error_create("the trace has nothing of the call that fired the trigger");
	if (!latency->function && !latency->triggered.count)
		return error_create("%s ran in the trace, but nothing called it or jumped to it",
				    symbol_name(latency->wanted.list.items->symbol));
	latency_pick_slowest(latency, slow_count);
	return latency->slowest.count ? latency_explain(latency, session) : NULL;
}

const struct percentile percentiles[PERCENTILE_COUNT] = {
	{ "min", 0 },	{ "p50", 500 },	  { "p90", 900 },
	{ "p99", 990 }, { "p99.9", 999 }, { "max", 1000 },
};

static unsigned int bucket_of(uint64_t value)
{
	return value ? 64 - __builtin_clzll(value) : 0;
}

size_t latency_timed_count(const struct latency *latency)
{
	size_t count = latency->calls.count;

	array_for_each(trigger, &latency->triggered)
		count += !trigger->whole;
	return latency->has_time ? count : 0;
}

struct spread spread_of(const struct latency *latency, bool of_durations)
{
	AUTO_FREE struct sort_item *sorted =
		xcalloc(latency->calls.count + latency->triggered.count, sizeof(*sorted));
	struct spread spread = { 0 };
	size_t count = 0;

	array_for_each(call, &latency->calls)
		sorted[count++].key = of_durations ? call->duration : call->instructions;
	array_for_each(trigger, &latency->triggered) {
		if (of_durations)
			sorted[trigger->whole ? trigger->whole - 1 : count++].key =
				trigger->hit->duration;
	}
	for (size_t i = 0; i < count; i++) {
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
