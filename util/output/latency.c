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

static void text_triggered(struct output *output, const struct latency *latency)
{
	size_t count = latency->triggered.count, partial = 0;

	array_for_each(trigger, &latency->triggered)
		partial += !trigger->whole;
	output_printf(output, "          %s fired a trigger", format_count(count).text);
	if (partial)
		output_printf(output, "; the trace has only the end of %s",
			      count == 1 ? "it" : format_count(partial).text);
	output_char(output, '\n');
}

static void text_set_apart(struct output *output, const struct latency *latency)
{
	static const char *const causes[CUT_CAUSES] = {
		[CUT_BY_END] = "an end of the trace", [CUT_BY_GAP] = "a gap",
		[CUT_BY_PAUSE] = "a pause",	      [CUT_BY_DEPTH] = "the limit of depth",
		[CUT_BY_SWITCH] = "a stack switch",
	};
	const char *lead = ", cut by";

	output_printf(output, "; %s set apart", format_count(latency->cut_count).text);
	for (enum cut_cause cause = 0; cause < CUT_CAUSES; cause++) {
		if (latency->cut_causes >> cause & 1) {
			output_printf(output, "%s %s", lead, causes[cause]);
			lead = " or";
		}
	}
}

static void text_header(struct output *output, const struct latency *latency, uint64_t unit)
{
	output_string(output, "Function  ");
	if (latency->function) {
		text_function(output, latency->function);
		output_string(output, " in ");
		escape_text(output, latency->function->image->path);
	} else {
		escape_text(output, latency->triggered.items->hit->function);
	}
	output_printf(output, "\nCalls     %s whole", format_count(latency->calls.count).text);
	if (latency->cut_count)
		text_set_apart(output, latency);
	output_char(output, '\n');
	if (latency->triggered.count)
		text_triggered(output, latency);
	if (!latency->slowest.count)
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
	struct spread instructions =
		latency->calls.count ? spread_of(latency, false) : (struct spread){ 0 };

	output_printf(output, "\n%12s", "");
	for (size_t i = 0; i < PERCENTILE_COUNT; i++)
		output_printf(output, " %11s", percentiles[i].name);
	output_printf(output, " %11s\n", "mean");
	if (latency->has_time)
		text_percentiles(output, &durations, true);
	if (latency->calls.count)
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
	if (!slow->other_count)
		output_printf(output, ": %s times\n", format_count(detour->count).text);
	else if (detour->is_repetition)
		output_printf(output, ": %s times, typically %.1f\n",
			      format_count(detour->count).text, detour->typical_count);
	else
		output_printf(output, ": %s of %s other calls went this way\n",
			      format_count(detour->other_calls).text,
			      format_count(slow->other_count).text);
}

static void text_typical(struct output *output, const struct slow_call *slow, double cost,
			 bool is_duration)
{
	if (slow->other_count)
		output_printf(output, " (typically %s)", format_cost(cost, is_duration).text);
}

static void text_callee(struct output *output, const struct slow_call *slow,
			const struct excess *callee, bool has_time)
{
	text_function(output, callee->function);
	output_printf(output, ": %s call%s, ", format_count(callee->calls).text,
		      plural(callee->calls));
	if (has_time) {
		output_string(output, format_duration((double)callee->duration).text);
		text_typical(output, slow, callee->typical_duration, true);
		output_string(output, ", ");
	}
	output_printf(output, "%s instructions", format_count(callee->instructions).text);
	text_typical(output, slow, callee->typical_instructions, false);
}

static void text_wait(struct output *output, const struct slow_call *slow,
		      const struct excess *wait)
{
	output_string(output, format_duration((double)wait->duration).text);
	text_typical(output, slow, wait->typical_duration, true);
	if (wait->wait == WAIT_OFF_CPU) {
		output_string(output, " off the CPU or in a fault, near ");
	} else {
		const char *name = wait->system_call;

		output_printf(output, " in %s system call%s", format_count(wait->calls).text,
			      plural(wait->calls));
		if (name)
			output_printf(output, " (%s)", name);
		if (!name && wait->function) {
			output_string(output, " of ");
			text_function(output, wait->function);
		}
		output_string(output, ", at ");
	}
	text_place(output, wait->place);
}

static void text_excess(struct output *output, const struct slow_call *slow,
			const struct excess *excess, bool has_time)
{
	output_printf(output, "  %s  ", excess->wait ? "waited" : "callee");
	output_repeat(output, ' ', 2 * (size_t)excess->depth);
	if (excess->wait)
		text_wait(output, slow, excess);
	else
		text_callee(output, slow, excess, has_time);
	output_char(output, '\n');
}

static void text_trigger(struct output *output, const struct triggered_call *trigger)
{
	output_printf(output, "  it fired the trigger of snapshot %u\n", trigger->snapshot->number);
	if (trigger->whole)
		return;
	output_printf(output, "  the trace has its last %s, with %s instructions",
		      format_duration((double)trigger->traced.duration).text,
		      format_count(trigger->traced.instructions).text);
	if (trigger->ring_needed)
		output_printf(output, "; at that rate, -m,%" PRIu64 "%c would have held it all\n",
			      trigger->ring_needed / (trigger->ring_needed < MIB ? KIB : MIB),
			      trigger->ring_needed < MIB ? 'K' : 'M');
	else
		output_printf(output, "; before that %s\n",
			      trigger->follows_gap ?
				      "is a gap" :
				      "the trace was off, or went to another snapshot");
}

static void text_verdict(struct output *output, const struct slow_call *slow)
{
	bool has_wait = false;

	array_for_each(excess, &slow->excesses)
		has_wait |= excess->wait != WAIT_NONE;
	if (!slow->other_count)
		output_string(output, "  there is no other call to compare it with\n");
	else if (slow->ran_as_usual && has_wait)
		output_string(output, "  it ran about the usual instructions, and waited\n");
	else if (slow->ran_as_usual)
		output_string(output, "  it ran about the usual instructions, so it waited: "
				      "off the CPU or for memory, between two timestamps\n");
	else if (!slow->detours.count && !slow_call_is_partial(slow))
		output_string(output, "  it kept to the typical path\n");
}

/* When the call began. If the trace has only its end, that follows from the trigger's duration. */
static uint64_t slow_call_entry(const struct slow_call *slow)
{
	uint64_t end = slow->call.time + slow->call.duration;

	return slow_call_is_partial(slow) ? end - min_u64(slow_call_duration(slow), end) :
					    slow->call.time;
}

static void text_slow_call(struct output *output, const struct latency *latency,
			   const struct slow_call *slow)
{
	const struct measured_call *call = &slow->call;
	uint64_t entry = slow_call_entry(slow);

	output_printf(output, "\nSlowest #%td: ", slow - latency->slowest.items + 1);
	if (latency->has_time)
		output_printf(output, "%s at %" PRIu64 ".%09" PRIu64 " s, ",
			      format_duration((double)slow_call_duration(slow)).text,
			      entry / NS_PER_SECOND, entry % NS_PER_SECOND);
	output_printf(output, "%s%s instructions", slow_call_is_partial(slow) ? "over " : "",
		      format_count(call->instructions).text);
	if (call->thread)
		output_printf(output, ", thread %d", call->thread->tid);
	output_char(output, '\n');
	if (slow->trigger)
		text_trigger(output, slow->trigger);
	array_for_each(detour, &slow->detours)
		text_detour(output, slow, detour);
	array_for_each(excess, &slow->excesses)
		text_excess(output, slow, excess, latency->has_time);
	text_verdict(output, slow);
}

void latency_write_text(struct output *output, const struct latency *latency, uint64_t unit)
{
	text_header(output, latency, unit);
	if (latency->slowest.count)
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
	if (of_durations ? !latency_timed_count(latency) : !latency->calls.count) {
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

/* Lists the callees at @depth from @first on, each with its own. */
/* NOLINTNEXTLINE(misc-no-recursion): routes have a bounded depth */
static void json_callees(struct fields *fields, const struct slow_call *slow, size_t first,
			 unsigned int depth, bool has_time)
{
	const struct excess *excesses = slow->excesses.items;

	fields_open(fields, "callees", '[');
	for (size_t i = first; i < slow->excesses.count && excesses[i].depth >= depth; i++) {
		const struct excess *callee = &excesses[i];

		if (callee->wait || callee->depth != depth)
			continue;
		fields_break(fields, 3 + depth);
		fields_open_row(fields);
		json_function(fields, callee->function);
		fields_number(fields, "calls", callee->calls);
		fields_number(fields, "instructions", callee->instructions);
		fields_optional(fields, "typical_instructions", slow->other_count,
				(uint64_t)(callee->typical_instructions + 0.5));
		fields_optional(fields, "duration_ns", has_time, callee->duration);
		fields_optional(fields, "typical_duration_ns", has_time && slow->other_count,
				(uint64_t)(callee->typical_duration + 0.5));
		json_callees(fields, slow, i + 1, depth + 1, has_time);
		fields_close_row(fields);
	}
	fields_close(fields, ']');
}

static void json_waits(struct fields *fields, const struct slow_call *slow)
{
	fields_open(fields, "waits", '[');
	array_for_each(wait, &slow->excesses) {
		if (!wait->wait)
			continue;
		fields_break(fields, 3);
		fields_open_row(fields);
		fields_string(fields, "kind",
			      wait->wait == WAIT_OFF_CPU ? "off_cpu" : "system_call");
		fields_string(fields, "function",
			      wait->function ? function_name(wait->function) : NULL);
		fields_string(fields, "system_call", wait->system_call);
		json_place(fields, wait->place);
		fields_number(fields, "count", wait->calls);
		fields_number(fields, "duration_ns", wait->duration);
		fields_optional(fields, "typical_duration_ns", slow->other_count,
				(uint64_t)(wait->typical_duration + 0.5));
		fields_close_row(fields);
	}
	fields_close(fields, ']');
}

static void json_trigger(struct fields *fields, const struct triggered_call *trigger)
{
	if (!trigger) {
		fields_null(fields, "trigger");
		return;
	}
	fields_open(fields, "trigger", '{');
	fields_number(fields, "snapshot", trigger->snapshot->number);
	fields_bool(fields, "whole", trigger->whole);
	fields_number(fields, "traced_ns", trigger->traced.duration);
	fields_optional(fields, "ring_bytes_needed", trigger->ring_needed, trigger->ring_needed);
	fields_close(fields, '}');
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
	struct measured_call call = slow->call;

	call.time = slow_call_entry(slow);
	call.duration = slow_call_duration(slow);
	json_open_call(fields, &call, has_time);
	json_trigger(fields, slow->trigger);
	fields_bool(fields, "usual_instructions", slow->ran_as_usual);
	fields_number(fields, "compared_with", slow->other_count);
	fields_open(fields, "branches", '[');
	array_for_each(detour, &slow->detours)
		json_detour(fields, detour);
	fields_close(fields, ']');
	json_callees(fields, slow, 0, 0, has_time);
	json_waits(fields, slow);
	fields_close_row(fields);
}

void latency_write_json(struct fields *fields, const struct latency *latency)
{
	fields_break(fields, 1);
	if (latency->function) {
		json_function(fields, latency->function);
	} else {
		fields_string(fields, "symbol", latency->triggered.items->hit->function);
		fields_null(fields, "dso");
		fields_null(fields, "address");
	}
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
