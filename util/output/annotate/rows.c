/* Annotated code as JSON and CSV: a row for each instruction. */
#include <inttypes.h>

#include "util/output/annotate/listing.h"
#include "util/output/summary.h"

static const char *count_key(const struct profile *profile)
{
	return profile->is_sampled ? weight_names[profile->weight_kind] : "count";
}

/* The keys are those of a report's rows. */
static void write_times(struct fields *fields, const struct profile *profile,
			struct elapsed elapsed)
{
	if (!weight_is_timed(profile->weight_kind))
		return;

	bool has_time = profile_has_weight(profile, WEIGHT_TIME);

	fields_optional(fields, "time_ns", has_time, elapsed_time(elapsed));
	fields_optional(fields, "system_call_ns", has_time, elapsed.parts[ELAPSED_SYSTEM_CALL]);
	fields_optional(fields, "off_cpu_ns", has_time, elapsed.parts[ELAPSED_OFF_CPU]);
	fields_optional(fields, "cycles", profile_has_weight(profile, WEIGHT_CYCLES),
			elapsed.parts[ELAPSED_CYCLES]);
}

static void json_targets(struct fields *fields, const struct listed_instruction *instruction)
{
	fields_open(fields, "targets", '[');
	array_for_each(edge, &instruction->edges) {
		fields_open_row(fields);
		fields_location(fields, image_locate((*edge)->to_image, (*edge)->to_offset));
		fields_number(fields, "count", (*edge)->count);
		fields_real(fields, "share", "%.4f",
			    percent_of((*edge)->count, instruction->count));
		fields_close_row(fields);
	}
	fields_close(fields, ']');
}

static void csv_targets(struct fields *fields, const struct listed_instruction *instruction)
{
	CLEANUP(buffer_deinit) struct buffer text = { 0 };

	array_for_each(edge, &instruction->edges) {
		AUTO_FREE char *name =
			location_label(image_locate((*edge)->to_image, (*edge)->to_offset));

		buffer_printf(&text, "%s%s=%" PRIu64, text.size ? ";" : "", name, (*edge)->count);
	}
	fields_string(fields, "targets", buffer_string(&text));
}

static void write_row(struct fields *fields, struct annotation *annotation,
		      const struct listing *listing, const struct listed_instruction *instruction)
{
	bool has_ways = !listing->profile->is_sampled && instruction->kind == BRANCH_CONDITIONAL;
	const char *code = sources_line(&annotation->sources, &instruction->source);
	struct source_frame frames[MOST_INLINED_CALLS];
	const struct cell chain = { .is_known = true,
				    .frames = frames,
				    .number = listing_frames(listing, instruction, frames) };

	fields_break(fields, 2);
	fields_open_row(fields);
	fields_location(fields, image_locate(listing->routine->image, instruction->offset));
	fields_number(fields, "function", listing - annotation->listings.items);
	fields_number(fields, "size", instruction->size);
	fields_string(fields, "text", instruction->text);
	fields_number(fields, count_key(listing->profile), instruction->count);
	fields_string(fields, "branch", branch_name(instruction->kind));
	fields_optional(fields, "taken", has_ways, instruction->taken);
	fields_optional(fields, "not_taken", has_ways, instruction->count - instruction->taken);
	(fields_is_json(fields) ? json_targets : csv_targets)(fields, instruction);
	fields_source(fields, instruction->source);
	/* In CSV without its indentation, so that a leading = is seen and made harmless. */
	fields_string(fields, "code",
		      code && !fields_is_json(fields) ? code + strspn(code, " ") : code);
	fields_cell(fields, "frames", COLUMN_FRAMES, &chain);
	write_times(fields, listing->profile, instruction->elapsed);
	fields_close_row(fields);
}

static void write_rows(struct fields *fields, struct annotation *annotation)
{
	array_for_each(listing, &annotation->listings) {
		array_for_each(instruction, &listing->instructions)
			write_row(fields, annotation, listing, instruction);
	}
}

static void json_function(struct fields *fields, const struct listing *listing)
{
	const struct routine *routine = listing->routine;

	if (fields->separate)
		fields_break(fields, 2);
	fields_open_row(fields);
	fields_location(fields, image_locate(routine->image, routine->start));
	fields_number(fields, "size", routine->end - routine->start);
	if (listing->profile->is_sampled)
		fields_number(fields, weight_names[listing->profile->weight_kind], listing->weight);
	else
		fields_number(fields, "instructions", listing->cost.count);
	write_times(fields, listing->profile, listing->cost.elapsed);
	fields_string(fields, "inlined_function",
		      routine->inlined ? symbol_name(&routine->inlined->symbol) : NULL);
	fields_close_row(fields);
}

void annotation_write_json(struct output *output, struct annotation *annotation)
{
	struct fields fields = fields_document(output, FIELDS_SPACED_JSON);

	summary_write_json(&fields, annotation->profile, "instruction");
	fields_break(&fields, 1);
	fields_open(&fields, "functions", '[');
	array_for_each(listing, &annotation->listings)
		json_function(&fields, listing);
	fields_close(&fields, ']');
	fields_break(&fields, 1);
	fields_open(&fields, "rows", '[');
	write_rows(&fields, annotation);
	fields_close(&fields, ']');
	fields_finish(&fields);
}

void annotation_write_csv(struct output *output, struct annotation *annotation)
{
	output_printf(output,
		      "dso,address,symbol,offset,function,size,text,%s,branch,taken,not_taken,"
		      "targets,file,line,code,frames%s\n",
		      count_key(annotation->profile),
		      weight_is_timed(annotation->profile->weight_kind) ?
			      ",time_ns,system_call_ns,off_cpu_ns,cycles" :
			      "");
	write_rows(&(struct fields){ .output = output, .syntax = FIELDS_CSV }, annotation);
}
