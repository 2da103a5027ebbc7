#include "util/output/annotate/text.h"

#include <inttypes.h>
#include <stdio.h>

#include "util/base/escape.h"
#include "util/base/units.h"
#include "util/output/summary.h"

#define SHARE_WIDTH 7
#define TEXT_WIDTH 40
#define MAX_TARGETS 8
/* An instruction is warm, or hot, from these percentages of the listing's highest count. */
#define WARM_PERCENT 10
#define HOT_PERCENT 50

static const char *const weight_titles[WEIGHT_KINDS] = { "Count", "Samples", "Events", "Time",
							 "Cycles" };

static void print_style(const struct listing_printer *printer, const char *style)
{
	output_style(printer->output, printer->style->color, style);
}

static void print_margin(const struct listing_printer *printer)
{
	output_printf(printer->output, "%*s  %*s  ", SHARE_WIDTH, "", printer->count_width, "");
	output_repeat(printer->output, ' ', printer->weight_width);
}

static void end_line(const struct listing_printer *printer, enum listing_line_kind kind,
		     const struct listed_instruction *instruction, size_t edge)
{
	struct listing_line line = { instruction - printer->listing->instructions.items, kind,
				     edge };

	output_char(printer->output, '\n');
	if (printer->lines)
		array_push(&printer->lines->list, line);
}

static struct short_text format_weight(const struct profile *profile, uint64_t weight)
{
	return profile->weight_kind == WEIGHT_TIME ? format_duration((double)weight) :
						     format_count(weight);
}

void listing_printer_init(struct listing_printer *printer, struct output *output,
			  const struct listing *listing, struct sources *sources,
			  const struct text_style *style)
{
	const struct routine *routine = listing->routine;
	size_t widest = strlen(format_weight(listing->profile, listing->highest_weight).text);

	*printer = (struct listing_printer){
		.output = output,
		.listing = listing,
		.sources = sources,
		.style = style,
		.count_width = max_u64(strlen(format_count(listing->highest_count).text),
				       strlen("Samples")),
		.address_width = snprintf(NULL, 0, "%" PRIx64,
					  image_address(routine->image, routine->end - 1)),
	};
	if (weight_is_timed(listing->profile->weight_kind))
		printer->weight_width = 2 + max_u64(widest, strlen("1.00 ms"));
}

/* Says how much of a time was a wait, if any was. */
static void print_waits(const struct listing_printer *printer, const char *lead,
			struct elapsed elapsed)
{
	if (printer->listing->profile->weight_kind != WEIGHT_TIME)
		return;
	if (elapsed.parts[ELAPSED_SYSTEM_CALL])
		output_printf(printer->output, "%s%s in system calls", lead,
			      format_duration((double)elapsed.parts[ELAPSED_SYSTEM_CALL]).text);
	if (elapsed.parts[ELAPSED_OFF_CPU])
		output_printf(printer->output, "%s%s off the CPU", lead,
			      format_duration((double)elapsed.parts[ELAPSED_OFF_CPU]).text);
}

static bool print_source_problem(const struct listing_printer *printer)
{
	array_for_each(instruction, &printer->listing->instructions) {
		const char *file = instruction->source.file;
		const struct error *problem = file ? sources_problem(printer->sources, file) : NULL;

		if (problem) {
			print_style(printer, STYLE_YELLOW);
			output_string(printer->output, "No source: ");
			escape_text(printer->output, problem->message);
			print_style(printer, STYLE_PLAIN);
			output_char(printer->output, '\n');
			return true;
		}
	}
	return false;
}

size_t listing_print_heading(const struct listing_printer *printer, const char *path)
{
	const struct listing *listing = printer->listing;
	const struct profile *profile = listing->profile;
	struct output *output = printer->output;
	AUTO_FREE char *weight = weight_text(profile, listing->weight);

	print_style(printer, STYLE_BOLD);
	if (listing->routine->inlined) {
		escape_text(output, symbol_name(&listing->routine->inlined->symbol));
		output_string(output, ", inlined into ");
	}
	output_string(output, listing->routine->symbol ? "" : "Code without a symbol at ");
	escape_text(output, listing->name);
	print_style(printer, STYLE_PLAIN);
	output_string(output, " in ");
	escape_text(output, path);
	output_printf(output, ": %s, %.2f%% of all%s", weight,
		      percent_of(listing->weight, profile_weight(profile)),
		      profile->is_sampled ? " (an estimate)" : "");
	print_waits(printer, "; ", listing->cost.elapsed);
	if (profile->weight_kind == WEIGHT_CYCLES && listing->weight)
		output_printf(output, "; %.2f instructions per cycle",
			      (double)listing->cost.count / (double)listing->weight);
	output_char(output, '\n');
	return 1 + print_source_problem(printer);
}

void listing_print_titles(const struct listing_printer *printer)
{
	const struct profile *profile = printer->listing->profile;

	output_printf(
		printer->output, "%*s%*s  %*s\n", SHARE_WIDTH, "Share", printer->weight_width,
		printer->weight_width ? weight_titles[profile->weight_kind] : "",
		printer->count_width,
		weight_titles[printer->weight_width ? WEIGHT_INSTRUCTIONS : profile->weight_kind]);
}

static void print_source(const struct listing_printer *printer,
			 const struct listed_instruction *instruction)
{
	const struct source_line *source = &instruction->source;
	const char *text = sources_line(printer->sources, source);

	print_margin(printer);
	print_style(printer, STYLE_CYAN);
	escape_text(printer->output, short_path(source->file));
	output_printf(printer->output, ":%u", source->line);
	print_style(printer, STYLE_PLAIN);
	if (text) {
		output_string(printer->output, "  ");
		print_style(printer, STYLE_BOLD);
		escape_text(printer->output, text + strspn(text, " "));
		print_style(printer, STYLE_PLAIN);
	}
	end_line(printer, LISTING_SOURCE, instruction, 0);
}

/* As "in inner < outer (a.c:9) < main (a.c:16)": each caller has the line of its call. */
static void print_inlined_calls(const struct listing_printer *printer,
				const struct listed_instruction *instruction)
{
	struct source_frame frames[MOST_INLINED_CALLS];
	size_t count = listing_frames(printer->listing, instruction, frames);
	struct output *output = printer->output;

	print_margin(printer);
	print_style(printer, STYLE_DIM);
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *name = name_fold(frames[i].function ?: UNKNOWN_NAME,
						 style_ellipsis(printer->style));

		output_string(output, i ? " < " : "  in ");
		escape_text(output, name);
		if (!i || !frames[i].source.file)
			continue;
		output_string(output, " (");
		escape_text(output, short_path(frames[i].source.file));
		output_printf(output, ":%u)", frames[i].source.line);
	}
	print_style(printer, STYLE_PLAIN);
	end_line(printer, LISTING_SOURCE, instruction, 0);
}

static void print_targets(const struct listing_printer *printer,
			  const struct listed_instruction *instruction)
{
	struct output *output = printer->output;

	for (size_t i = 0; i < instruction->edges.count; i++) {
		const struct edge *edge = instruction->edges.items[i];
		AUTO_FREE char *name =
			location_label(image_locate(edge->to_image, edge->to_offset));

		print_margin(printer);
		output_printf(output, "  %*s    ", printer->address_width, "");
		if (i == MAX_TARGETS) {
			output_printf(output, "and %zu more; --format json lists all",
				      instruction->edges.count - i);
			end_line(printer, LISTING_TARGET, instruction, 0);
			return;
		}
		output_printf(output, "-> %6.2f%% (%s) ",
			      percent_of(edge->count, instruction->count),
			      format_count(edge->count).text);
		escape_text(output, name);
		if (edge->to_image &&
		    edge->to_image->base != printer->listing->routine->image->base) {
			output_string(output, " in ");
			escape_text(output, short_path(edge->to_image->path));
		}
		end_line(printer, LISTING_TARGET, instruction, i);
	}
}

static const char *heat_style(const struct listing *listing,
			      const struct listed_instruction *instruction)
{
	double heat = percent_of(instruction->weight, listing->highest_weight);

	if (!instruction->count)
		return STYLE_DIM;
	return heat >= HOT_PERCENT ? STYLE_RED : heat >= WARM_PERCENT ? STYLE_YELLOW : "";
}

static void print_instruction(const struct listing_printer *printer,
			      const struct listed_instruction *instruction)
{
	const struct listing *listing = printer->listing;
	struct output *output = printer->output;
	uint64_t count = instruction->count;

	print_style(printer, heat_style(listing, instruction));
	if (count)
		output_printf(output, "%*.2f%%", SHARE_WIDTH - 1,
			      percent_of(instruction->weight, listing->weight));
	else
		output_repeat(output, ' ', SHARE_WIDTH);
	if (printer->weight_width)
		output_printf(output, "%*s", printer->weight_width,
			      count ? format_weight(listing->profile, instruction->weight).text :
				      "");
	output_printf(output, "  %*s  ", printer->count_width, format_count(count).text);
	print_style(printer, count ? STYLE_PLAIN : "");
	output_printf(output, "%c %*" PRIx64 ":  ", instruction->is_target ? '>' : ' ',
		      printer->address_width, instruction->address);

	AUTO_FREE char *text = name_fold(instruction->text, style_ellipsis(printer->style));
	size_t width = escape_text(output, text);

	if (listing_has_ratio(listing, instruction)) {
		output_repeat(output, ' ', TEXT_WIDTH - min_u64(width, TEXT_WIDTH));
		print_style(printer, STYLE_GREEN);
		output_printf(output, "  taken %.2f%% (%s)", percent_of(instruction->taken, count),
			      format_count(instruction->taken).text);
	}
	print_style(printer, STYLE_PLAIN);
	print_waits(printer, "  ", instruction->elapsed);
	end_line(printer, LISTING_INSTRUCTION, instruction, 0);
	print_targets(printer, instruction);
}

void listing_print_code(const struct listing_printer *printer)
{
	const struct listing *listing = printer->listing;

	array_for_each(instruction, &listing->instructions) {
		bool is_new = listing_starts_line(listing, instruction) ||
			      instruction == listing->instructions.items ||
			      instruction->inlined != instruction[-1].inlined;

		if (is_new && !printer->hides_source) {
			if (instruction->source.file)
				print_source(printer, instruction);
			if (instruction->inlined)
				print_inlined_calls(printer, instruction);
		}
		print_instruction(printer, instruction);
	}
}

void annotation_write_text(struct output *output, struct annotation *annotation)
{
	summary_write_text(output, annotation->profile, &annotation->style);
	array_for_each(listing, &annotation->listings) {
		struct listing_printer printer;

		listing_printer_init(&printer, output, listing, &annotation->sources,
				     &annotation->style);
		output_char(output, '\n');
		listing_print_heading(&printer, listing->routine->image->path);
		output_char(output, '\n');
		listing_print_titles(&printer);
		listing_print_code(&printer);
	}
}
