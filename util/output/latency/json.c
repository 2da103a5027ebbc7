#include <inttypes.h>

#include "util/analysis/latency/spread.h"
#include "util/output/json.h"
#include "util/output/latency/latency.h"

static void json_function(struct output *output, const struct function *function)
{
	json_text(output, "\"symbol\": ", function->symbol ? symbol_name(function->symbol) : NULL);
	json_text(output, ", \"dso\": ", function->image ? function->image->path : NULL);
}

static void json_spread(struct output *output, const char *key, const struct spread *spread)
{
	output_printf(output, " \"%s\": ", key);
	if (!spread) {
		output_string(output, "null,\n");
		return;
	}
	for (size_t i = 0; i < PERCENTILE_COUNT; i++)
		output_printf(output, "%s\"%s\": %" PRIu64, i ? ", " : "{", percentiles[i].name,
			      spread->values[i]);
	output_printf(output, ", \"mean\": %.3f, \"histogram\": [", spread->mean);
	for (unsigned int i = spread->first_bucket; i <= spread->last_bucket; i++)
		output_printf(output,
			      "%s{\"from\": %" PRIu64 ", \"to\": %" PRIu64 ", \"calls\": %" PRIu64
			      "}",
			      i > spread->first_bucket ? ", " : "", bucket_least(i), bucket_most(i),
			      spread->buckets[i]);
	output_string(output, "]},\n");
}

static void json_spreads(struct output *output, const struct latency *latency)
{
	bool has_calls = latency->calls.count;
	struct spread durations = has_calls ? spread_of(latency, true) : (struct spread){ 0 };
	struct spread instructions = has_calls ? spread_of(latency, false) : (struct spread){ 0 };

	json_spread(output, "duration_ns", has_calls && latency->has_time ? &durations : NULL);
	json_spread(output, "instructions", has_calls ? &instructions : NULL);
}

static void json_place(struct output *output, struct code_place place)
{
	const struct symbol *symbol =
		place.image ? image_symbol_at(place.image, place.offset) : NULL;
	struct source_line source = { 0 };
	bool has_line = place.image && image_line(place.image, place.offset, &source);

	json_text(output, "\"dso\": ", place.image ? place.image->path : NULL);
	output_printf(output, ", \"address\": \"0x%" PRIx64 "\"",
		      place.image ? image_address(place.image, place.offset) : place.offset);
	json_text(output, ", \"symbol\": ", symbol ? symbol_name(symbol) : NULL);
	json_number(output, ", \"offset\": ", symbol, symbol ? place.offset - symbol->start : 0);
	json_text(output, ", \"file\": ", has_line ? source.file : NULL);
	json_number(output, ", \"line\": ", has_line, source.line);
}

static void json_detour(struct output *output, const struct detour *detour)
{
	json_place(output, detour->from);
	output_string(output, ", \"to\": {");
	json_place(output, detour->to);
	output_printf(output, "}, \"taken\": %s, \"reason\": \"%s\"", json_bool(detour->is_taken),
		      detour->is_repetition ? "repeated" : "rare");
	json_number(output, ", \"count\": ", true, detour->count);
	json_number(output, ", \"other_calls\": ", true, detour->other_calls);
	output_printf(output, ", \"typical_count\": %.3f}", detour->typical_count);
}

static void json_callee(struct output *output, const struct callee_excess *callee, bool has_time)
{
	json_function(output, callee->function);
	json_number(output, ", \"calls\": ", true, callee->calls);
	json_number(output, ", \"instructions\": ", true, callee->instructions);
	json_number(output, ", \"typical_instructions\": ", true,
		    (uint64_t)(callee->typical_instructions + 0.5));
	json_number(output, ", \"duration_ns\": ", has_time, callee->duration);
	json_number(output, ", \"typical_duration_ns\": ", has_time,
		    (uint64_t)(callee->typical_duration + 0.5));
	output_char(output, '}');
}

static void json_call(struct output *output, const struct call *call, bool has_time)
{
	json_number(output, "\"tid\": ", call->thread, call->thread ? call->thread->tid : 0);
	json_number(output, ", \"time_ns\": ", has_time, call->time);
	json_number(output, ", \"duration_ns\": ", has_time, call->duration);
	json_number(output, ", \"instructions\": ", true, call->instructions);
}

static void json_slow_call(struct output *output, const struct slow_call *slow, bool has_time)
{
	json_call(output, &slow->call, has_time);
	json_number(output, ", \"compared_with\": ", true, slow->other_count);
	output_string(output, ", \"branches\": [");
	array_for_each(detour, &slow->detours) {
		output_string(output, detour == slow->detours.items ? "\n   {" : ",\n   {");
		json_detour(output, detour);
	}
	output_string(output, "], \"callees\": [");
	array_for_each(callee, &slow->callees) {
		output_string(output, callee == slow->callees.items ? "\n   {" : ",\n   {");
		json_callee(output, callee, has_time);
	}
	output_string(output, "]}");
}

void latency_write_json(struct output *output, const struct latency *latency)
{
	output_char(output, ' ');
	json_function(output, latency->function);
	json_number(output, ", \"calls\": ", true, latency->calls.count);
	json_number(output, ", \"cut_calls\": ", true, latency->cut_count);
	json_number(output, ", \"resolution_ns\": ", latency->resolution, latency->resolution);
	output_string(output, ",\n");
	json_spreads(output, latency);
	output_string(output, " \"slowest\": [");
	array_for_each(slow, &latency->slowest) {
		output_string(output, slow == latency->slowest.items ? "\n  {" : ",\n  {");
		json_slow_call(output, slow, latency->has_time);
	}
	output_string(output, "],\n \"rows\": [");
	array_for_each(call, &latency->calls) {
		output_string(output, call == latency->calls.items ? "\n  {" : ",\n  {");
		json_call(output, call, latency->has_time);
		output_char(output, '}');
	}
	output_char(output, ']');
}
