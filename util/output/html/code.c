#include <inttypes.h>

#include "util/output/annotate/annotation.h"
#include "util/output/html/parts.h"
#include "util/output/json.h"

/* Routines are taken, the heaviest first, until the page has this many of either. */
#define CODE_MAX_ROUTINES 500
#define CODE_MAX_INSTRUCTIONS 50000
/* A longer one shows only the instructions that ran. From a share on, it may be longer. */
#define CODE_MAX_WHOLE 200
#define CODE_MAX_WHOLE_IF_HOT 5000
#define CODE_HOT_PERCENT 1
#define CODE_MAX_TARGETS 8

static void write_targets(struct output *output, const struct listed_instruction *instruction)
{
	json_number(output, ",{\"ways\":", true, instruction->edges.count);
	for (size_t i = 0; i < min_u64(instruction->edges.count, CODE_MAX_TARGETS); i++) {
		const struct edge *edge = instruction->edges.items[i];
		AUTO_FREE char *name = place_name(edge->to_image, edge->to_offset);

		json_text(output, i ? ",[" : ",\"targets\":[[", name);
		json_text(output, ",", edge->to_image ? edge->to_image->path : NULL);
		output_printf(output, ",\"0x%" PRIx64 "\",%" PRIu64 "]", edge_address(edge),
			      edge->count);
	}
	output_string(output, "]}");
}

static void write_instruction(struct output *output, const struct listing *listing,
			      const struct listed_instruction *instruction)
{
	output_printf(output, "[\"%" PRIx64 "\"", instruction->address);
	json_text(output, ",", instruction->text);
	json_number(output, ",", true, instruction->count);
	if (instruction->edges.count) {
		write_targets(output, instruction);
	} else if (branch_is_direct(instruction->kind)) {
		output_printf(output, ",{\"to\":\"0x%" PRIx64 "\"", instruction->target);
		if (listing_has_ratio(listing, instruction))
			json_number(output, ",\"taken\":", true, instruction->taken);
		output_char(output, '}');
	}
	output_char(output, ']');
}

/* The file is named only where it changes. */
static void write_source(struct output *output, struct sources *sources,
			 const struct source_line *source, const struct source_line *previous)
{
	json_number(output, "{\"line\":", true, source->line);
	if (!previous->file || strcmp(previous->file, source->file) != 0)
		json_text(output, ",\"file\":", source->file);
	json_text(output, ",\"code\":", sources_line(sources, source));
	output_string(output, "},");
}

/* Returns the number of instructions written. */
static size_t write_listing(struct output *output, struct sources *sources,
			    const struct listing *listing)
{
	const struct routine *routine = listing->routine;
	bool is_hot =
		percent_of(listing->weight, profile_weight(listing->profile)) >= CODE_HOT_PERCENT;
	bool is_whole =
		listing->instructions.count <= (is_hot ? CODE_MAX_WHOLE_IF_HOT : CODE_MAX_WHOLE);
	struct source_line source = { 0 };
	size_t written = 0;

	json_text(output, "{\"name\": ", listing->name);
	json_text(output, ", \"symbol\": ", routine->symbol ? symbol_name(routine->symbol) : NULL);
	json_text(output, ", \"dso\": ", routine->image->path);
	output_printf(output, ", \"start\": \"0x%" PRIx64 "\"",
		      image_address(routine->image, routine->start));
	json_number(output, ", \"weight\": ", true, listing->weight);
	json_number(output, ", \"length\": ", true, listing->instructions.count);
	output_printf(output, ", \"raw\": %s, \"rows\": [", json_bool(!listing->has_mnemonics));
	array_for_each(instruction, &listing->instructions) {
		if (written == CODE_MAX_INSTRUCTIONS || (!is_whole && !instruction->count))
			continue;
		output_string(output, written++ ? ",\n" : "\n");
		if (instruction->source.file &&
		    !source_line_equals(&instruction->source, &source)) {
			write_source(output, sources, &instruction->source, &source);
			source = instruction->source;
		}
		write_instruction(output, listing, instruction);
	}
	output_string(output, "]}");
	return written;
}

void page_write_code(struct output *output, struct profile *profile)
{
	CLEANUP(routine_list_deinit) struct routine_list all;
	CLEANUP(sources_deinit) struct sources sources;
	size_t routines = 0, instructions = 0;

	routine_list_init(&all, profile);
	sources_init(&sources, true);
	output_printf(output, "{\"total\": %zu, \"functions\": [", all.routines.count);
	array_for_each(routine, &all.routines) {
		struct listing listing;

		if (routines == CODE_MAX_ROUTINES || instructions >= CODE_MAX_INSTRUCTIONS)
			break;
		if (!routine_has_code(routine))
			continue;
		output_string(output, routines++ ? ",\n" : "\n");
		listing_init(&listing, profile, routine);
		instructions += write_listing(output, &sources, &listing);
		listing_deinit(&listing);
	}
	output_string(output, "]}");
}
