/* Annotated code as JSON and CSV: a row for each instruction. */
#include <inttypes.h>

#include "util/output/annotate/annotation.h"
#include "util/output/json.h"
#include "util/output/summary.h"

static const char *count_key(const struct profile *profile)
{
	return profile->is_sampled ? weight_names[profile->weight_kind] : "count";
}

static bool has_taken(const struct listing *listing, const struct listed_instruction *instruction)
{
	return !listing->profile->is_sampled && instruction->kind == BRANCH_CONDITIONAL;
}

/* Opens an object. @image may be NULL. */
static void json_place(struct output *output, struct image *image, uint64_t offset)
{
	const struct symbol *symbol = image ? image_symbol_at(image, offset) : NULL;

	json_text(output, "{\"dso\": ", image ? image->path : NULL);
	output_printf(output, ", \"address\": \"0x%" PRIx64 "\"",
		      image ? image_address(image, offset) : offset);
	json_text(output, ", \"symbol\": ", symbol ? symbol_name(symbol) : NULL);
	json_number(output, ", \"offset\": ", symbol, symbol ? offset - symbol->start : 0);
}

static void json_targets(struct output *output, const struct listed_instruction *instruction)
{
	output_string(output, ", \"targets\": [");
	array_for_each(item, &instruction->edges) {
		const struct edge *edge = *item;

		output_string(output, item == instruction->edges.items ? "" : ", ");
		json_place(output, edge->to_image, edge->to_offset);
		output_printf(output, ", \"count\": %" PRIu64 ", \"share\": %.4f}", edge->count,
			      percent_of(edge->count, instruction->count));
	}
	output_char(output, ']');
}

static void json_row(struct output *output, struct annotation *annotation,
		     const struct listing *listing, const struct listed_instruction *instruction)
{
	bool has_ways = has_taken(listing, instruction);

	json_place(output, listing->routine->image, instruction->offset);
	json_number(output, ", \"function\": ", true, listing - annotation->listings.items);
	json_number(output, ", \"size\": ", true, instruction->size);
	json_text(output, ", \"text\": ", instruction->text);
	output_printf(output, ", \"%s\": %" PRIu64, count_key(annotation->profile),
		      instruction->count);
	json_text(output, ", \"branch\": ", branch_name(instruction->kind));
	json_number(output, ", \"taken\": ", has_ways, instruction->taken);
	json_number(output, ", \"not_taken\": ", has_ways, instruction->count - instruction->taken);
	json_targets(output, instruction);
	json_text(output, ", \"file\": ", instruction->source.file);
	json_number(output, ", \"line\": ", instruction->source.file, instruction->source.line);
	json_text(output, ", \"code\": ", sources_line(&annotation->sources, &instruction->source));
	output_char(output, '}');
}

static void json_functions(struct output *output, const struct annotation *annotation)
{
	output_string(output, " \"functions\": [");
	array_for_each(listing, &annotation->listings) {
		const struct routine *routine = listing->routine;

		output_string(output, listing == annotation->listings.items ? "" : ",\n  ");
		json_place(output, routine->image, routine->start);
		output_printf(output, ", \"size\": %" PRIu64 ", \"%s\": %" PRIu64 "}",
			      routine->end - routine->start,
			      weight_names[listing->profile->weight_kind], listing->weight);
	}
	output_string(output, "],\n");
}

void annotation_write_json(struct output *output, struct annotation *annotation)
{
	const char *separator = "\n  ";

	output_char(output, '{');
	summary_write_json(output, annotation->profile, "instruction");
	json_functions(output, annotation);
	output_string(output, " \"rows\": [");
	array_for_each(listing, &annotation->listings) {
		array_for_each(instruction, &listing->instructions) {
			output_string(output, separator);
			json_row(output, annotation, listing, instruction);
			separator = ",\n  ";
		}
	}
	output_string(output, "]}\n");
}

/* Each of these writes a comma, and a field that is empty if it is unknown. */

static void csv_text(struct output *output, const char *text)
{
	output_char(output, ',');
	if (text)
		escape_csv(output, text);
}

static void csv_number(struct output *output, bool known, uint64_t number)
{
	output_char(output, ',');
	if (known)
		output_decimal(output, number, 0);
}

static void csv_targets(struct output *output, const struct listed_instruction *instruction)
{
	CLEANUP(buffer_deinit) struct buffer text = { 0 };

	array_for_each(edge, &instruction->edges) {
		AUTO_FREE char *name = place_name((*edge)->to_image, (*edge)->to_offset);

		buffer_printf(&text, "%s%s=%" PRIu64, text.size ? ";" : "", name, (*edge)->count);
	}
	csv_text(output, buffer_string(&text));
}

static void csv_row(struct output *output, struct annotation *annotation,
		    const struct listing *listing, const struct listed_instruction *instruction)
{
	const struct symbol *symbol = listing->routine->symbol;
	const char *code = sources_line(&annotation->sources, &instruction->source);
	bool has_ways = has_taken(listing, instruction);

	escape_csv(output, listing->routine->image->path);
	output_printf(output, ",0x%" PRIx64, instruction->address);
	csv_text(output, symbol ? symbol_name(symbol) : NULL);
	csv_number(output, symbol, symbol ? instruction->offset - symbol->start : 0);
	csv_number(output, true, listing - annotation->listings.items);
	csv_number(output, true, instruction->size);
	csv_text(output, instruction->text);
	csv_number(output, true, instruction->count);
	csv_text(output, branch_name(instruction->kind));
	csv_number(output, has_ways, instruction->taken);
	csv_number(output, has_ways, instruction->count - instruction->taken);
	csv_targets(output, instruction);
	csv_text(output, instruction->source.file);
	csv_number(output, instruction->source.file, instruction->source.line);
	/* Without its indentation, so that a leading = is seen and made harmless. */
	csv_text(output, code ? code + strspn(code, " ") : NULL);
	output_char(output, '\n');
}

void annotation_write_csv(struct output *output, struct annotation *annotation)
{
	output_printf(output,
		      "dso,address,symbol,offset,function,size,text,%s,branch,taken,not_taken,"
		      "targets,file,line,code\n",
		      count_key(annotation->profile));
	array_for_each(listing, &annotation->listings) {
		array_for_each(instruction, &listing->instructions)
			csv_row(output, annotation, listing, instruction);
	}
}
