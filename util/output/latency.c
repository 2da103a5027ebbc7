#include "util/output/latency.h"

#include <inttypes.h>

#include "util/base/escape.h"

#define BAR_WIDTH 40

static struct short_text format_cost(double cost, bool is_duration)
{
	return is_duration ? format_duration(cost) : format_count((uint64_t)(cost + 0.5));
}

static void text_function(struct output *output, const struct function *function)
{
	if (function->symbol)
		escape_text(output, symbol_name(function->symbol));
	else
		escape_text(output, function->image ? function->image->path : "[unmapped]");
}

static void text_untimed_calls(struct output *output, const struct latency *latency)
{
	uint64_t count = 0;

	array_for_each(call, &latency->calls)
		count += !call->duration;
	if (count)
		output_printf(
			output,
			"          %s call%s too short for the trace to time, and shown as 0 ns\n",
			format_count(count).text, plural(count));
}

static void text_header(struct output *output, const struct latency *latency, uint64_t unit)
{
	output_string(output, "Function  ");
	text_function(output, latency->function);
	output_string(output, " in ");
	escape_text(output, latency->function->image->path);
	output_printf(output, "\nCalls     %s whole", format_count(latency->calls.count).text);
	if (latency->cut_count)
		output_printf(output, "; %s set apart, cut by a gap or an end of the trace",
			      format_count(latency->cut_count).text);
	output_char(output, '\n');
	if (!latency->calls.count)
		return;
	if (!latency->has_time)
		output_string(
			output,
			"Time      the trace has none, so calls are ranked by instructions\n");
	else if (latency->resolution)
		output_printf(output,
			      "Time      resolution about %s, the median between timestamps\n",
			      format_duration((double)latency->resolution).text);
	else
		output_string(
			output,
			"Time      resolution too coarse: no thread runs across a timestamp\n");
	if (latency->has_time)
		text_untimed_calls(output, latency);
	if (unit == NOTE_UNIT_NATIVE)
		output_string(
			output,
			"          times include the native unit's own work: compare calls with each other.\n"
			"          -e native/cyc/ stamps every call and return\n");
	else if (unit != NOTE_UNIT_HARDWARE)
		output_string(
			output,
			"          emulated time is not native time: compare calls with each other.\n"
			"          -e emulated/cyc/ stamps every call and return\n");
}

static void text_percentiles(struct output *output, const struct spread *spread, bool of_durations)
{
	output_printf(output, "%-12s", of_durations ? "Duration" : "Instructions");
	for (size_t i = 0; i < PERCENTILE_COUNT; i++)
		output_printf(output, " %11s",
			      format_cost((double)spread->values[i], of_durations).text);
	output_printf(output, " %11s\n", format_cost(spread->mean, of_durations).text);
}

static void text_histogram(struct output *output, const struct spread *spread, bool of_durations)
{
	uint64_t most = 1;

	for (unsigned int i = spread->first_bucket; i <= spread->last_bucket; i++)
		most = max_u64(most, spread->buckets[i]);
	output_printf(output, "\n%24s %11s\n", of_durations ? "Duration" : "Instructions", "Calls");
	for (unsigned int i = spread->first_bucket; i <= spread->last_bucket; i++) {
		unsigned int first = i;

		/* Empty buckets in a row become one. The last bucket is never empty. */
		while (!spread->buckets[i] && !spread->buckets[i + 1])
			i++;
		output_printf(output, "%10s .. %10s %11s%s",
			      format_cost((double)bucket_least(first), of_durations).text,
			      format_cost((double)bucket_most(i), of_durations).text,
			      format_count(spread->buckets[i]).text,
			      spread->buckets[i] ? "  " : "");
		output_repeat(output, '#', (spread->buckets[i] * BAR_WIDTH + most - 1) / most);
		output_char(output, '\n');
	}
}

static void text_spreads(struct output *output, const struct latency *latency)
{
	struct spread durations = spread_of(latency, true);
	struct spread instructions = spread_of(latency, false);

	output_printf(output, "\n%12s", "");
	for (size_t i = 0; i < PERCENTILE_COUNT; i++)
		output_printf(output, " %11s", percentiles[i].name);
	output_printf(output, " %11s\n", "mean");
	if (latency->has_time)
		text_percentiles(output, &durations, true);
	text_percentiles(output, &instructions, false);
	text_histogram(output, latency->has_time ? &durations : &instructions, latency->has_time);
}

static void text_place(struct output *output, struct code_place place)
{
	struct location location = image_locate(place.image, place.offset);
	struct source_line source = image_source(place.image, place.offset);

	location_write(output, &location);
	if (source.file) {
		output_string(output, " (");
		escape_text(output, basename(source.file));
		output_printf(output, ":%u)", source.line);
	}
}

static void text_detour(struct output *output, const struct slow_call *slow,
			const struct detour *detour)
{
	output_string(output, "  branch  ");
	text_place(output, detour->from);
	output_string(output, " -> ");
	text_place(output, detour->to);
	if (detour->is_repetition)
		output_printf(output, ": %s times, typically %.1f\n",
			      format_count(detour->count).text, detour->typical_count);
	else
		output_printf(output, ": %s of %s other calls went this way\n",
			      format_count(detour->other_calls).text,
			      format_count(slow->other_count).text);
}

static void text_callee(struct output *output, const struct callee_excess *callee, bool has_time)
{
	output_string(output, "  callee  ");
	text_function(output, callee->function);
	output_printf(output, ": %s call%s, ", format_count(callee->calls).text,
		      plural(callee->calls));
	if (has_time)
		output_printf(output, "%s (typically %s), ",
			      format_duration((double)callee->duration).text,
			      format_duration(callee->typical_duration).text);
	output_printf(output, "%s instructions (typically %s)\n",
		      format_count(callee->instructions).text,
		      format_cost(callee->typical_instructions, false).text);
}

static void text_slow_call(struct output *output, const struct latency *latency,
			   const struct slow_call *slow)
{
	const struct measured_call *call = &slow->call;

	output_printf(output, "\nSlowest #%td: ", slow - latency->slowest.items + 1);
	if (latency->has_time)
		output_printf(output, "%s at %" PRIu64 ".%09" PRIu64 " s, ",
			      format_duration((double)call->duration).text,
			      call->time / NS_PER_SECOND, call->time % NS_PER_SECOND);
	output_printf(output, "%s instructions", format_count(call->instructions).text);
	if (call->thread)
		output_printf(output, ", thread %d", call->thread->tid);
	output_char(output, '\n');
	array_for_each(detour, &slow->detours)
		text_detour(output, slow, detour);
	array_for_each(callee, &slow->callees)
		text_callee(output, callee, latency->has_time);
	if (!slow->other_count)
		output_string(output, "  there is no other call to compare it with\n");
	else if (!slow->detours.count)
		output_string(output, "  it kept to the typical path\n");
}

void latency_write_text(struct output *output, const struct latency *latency, uint64_t unit)
{
	text_header(output, latency, unit);
	if (latency->calls.count)
		text_spreads(output, latency);
	array_for_each(slow, &latency->slowest)
		text_slow_call(output, latency, slow);
}

static void json_function(struct fields *fields, const struct function *function)
{
	fields_string(fields, "symbol", function_name(function));
	fields_string(fields, "dso", function_dso(function));

	struct cell address = cell_function_address(function);

	fields_cell(fields, "address", COLUMN_ADDRESS, &address);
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

static void json_open_call(struct fields *fields, const struct measured_call *call, bool has_time)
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
