#include "util/analysis/latency/spread.h"
#include "util/output/latency/latency.h"

static void json_function(struct fields *fields, const struct function *function)
{
	fields_string(fields, "symbol", function_name(function));
	fields_string(fields, "dso", function_dso(function));
}

static void json_distribution(struct fields *fields, const char *key, const struct latency *latency,
			      bool of_durations)
{
	fields_break(fields, 1);
	if (!latency->calls.count || (of_durations && !latency->has_time)) {
		fields_null(fields, key);
		return;
	}

	struct spread spread = spread_of(latency, of_durations);

	fields_open(fields, key, '{');
	for (size_t i = 0; i < PERCENTILE_COUNT; i++)
		fields_number(fields, percentiles[i].name, spread.values[i]);
	fields_real(fields, "mean", "%.3f", spread.mean);
	fields_open(fields, "histogram", '[');
	for (unsigned int i = spread.first_bucket; i <= spread.last_bucket; i++) {
		fields_open_row(fields);
		fields_number(fields, "from", bucket_least(i));
		fields_number(fields, "to", bucket_most(i));
		fields_number(fields, "calls", spread.buckets[i]);
		fields_close_row(fields);
	}
	fields_close(fields, ']');
	fields_close(fields, '}');
}

static void json_place(struct fields *fields, struct code_place place)
{
	fields_location(fields, image_locate(place.image, place.offset));
	fields_source(fields, image_source(place.image, place.offset));
}

static void json_detour(struct fields *fields, const struct detour *detour)
{
	fields_break(fields, 3);
	fields_open_row(fields);
	json_place(fields, detour->from);
	fields_open(fields, "to", '{');
	json_place(fields, detour->to);
	fields_close(fields, '}');
	fields_bool(fields, "taken", detour->is_taken);
	fields_string(fields, "reason", detour->is_repetition ? "repeated" : "rare");
	fields_number(fields, "count", detour->count);
	fields_number(fields, "other_calls", detour->other_calls);
	fields_real(fields, "typical_count", "%.3f", detour->typical_count);
	fields_close_row(fields);
}

static void json_callee(struct fields *fields, const struct callee_excess *callee, bool has_time)
{
	fields_break(fields, 3);
	fields_open_row(fields);
	json_function(fields, callee->function);
	fields_number(fields, "calls", callee->calls);
	fields_number(fields, "instructions", callee->instructions);
	fields_number(fields, "typical_instructions",
		      (uint64_t)(callee->typical_instructions + 0.5));
	fields_optional(fields, "duration_ns", has_time, callee->duration);
	fields_optional(fields, "typical_duration_ns", has_time,
			(uint64_t)(callee->typical_duration + 0.5));
	fields_close_row(fields);
}

static void json_open_call(struct fields *fields, const struct call *call, bool has_time)
{
	fields_break(fields, 2);
	fields_open_row(fields);
	fields_optional(fields, "tid", call->thread, call->thread ? call->thread->tid : 0);
	fields_optional(fields, "time_ns", has_time, call->time);
	fields_optional(fields, "duration_ns", has_time, call->duration);
	fields_number(fields, "instructions", call->instructions);
}

static void json_slow_call(struct fields *fields, const struct slow_call *slow, bool has_time)
{
	json_open_call(fields, &slow->call, has_time);
	fields_number(fields, "compared_with", slow->other_count);
	fields_open(fields, "branches", '[');
	array_for_each(detour, &slow->detours)
		json_detour(fields, detour);
	fields_close(fields, ']');
	fields_open(fields, "callees", '[');
	array_for_each(callee, &slow->callees)
		json_callee(fields, callee, has_time);
	fields_close(fields, ']');
	fields_close_row(fields);
}

void latency_write_json(struct fields *fields, const struct latency *latency)
{
	fields_break(fields, 1);
	json_function(fields, latency->function);
	fields_number(fields, "calls", latency->calls.count);
	fields_number(fields, "cut_calls", latency->cut_count);
	fields_optional(fields, "resolution_ns", latency->resolution, latency->resolution);
	json_distribution(fields, "duration_ns", latency, true);
	json_distribution(fields, "instructions", latency, false);
	fields_break(fields, 1);
	fields_open(fields, "slowest", '[');
	array_for_each(slow, &latency->slowest)
		json_slow_call(fields, slow, latency->has_time);
	fields_close(fields, ']');
	fields_break(fields, 1);
	fields_open(fields, "rows", '[');
	array_for_each(call, &latency->calls) {
		json_open_call(fields, call, latency->has_time);
		fields_close_row(fields);
	}
	fields_close(fields, ']');
}
