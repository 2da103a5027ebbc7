/*
 * The control-flow graph. A node is a basic block, whether it ran or not; a call does not end one.
 * An edge carries how often it was followed, and is dashed if that is never.
 */
#include <inttypes.h>

#include "util/base/escape.h"
#include "util/base/units.h"
#include "util/output/annotate/listing.h"
#include "util/output/summary.h"

/* Graphviz refuses a quoted string of over 16 KiB, so a label is a sum of short ones. */
#define LABEL_MAX_PART 200
#define HOT_HUE 0.06
#define HOT_SATURATION 0.55
#define HOT_PEN_WIDTH 4.0

struct dot_graph {
	struct output *output;
	struct sources *sources;
	const struct listing *listing;
	size_t number; /* of the listing */
	bool is_sampled;
};

static void label_add(struct output *output, const char *text)
{
	AUTO_FREE char *part = xstrndup(text, LABEL_MAX_PART);

	output_string(output, " + \"");
	escape_dot(output, part);
	output_string(output, text[strlen(part)] ? "...\"" : "\"");
}

static double graph_heat(const struct dot_graph *graph, uint64_t count)
{
	return percent_of(count, graph->listing->highest_count) / 100;
}

static bool ends_node(const struct listed_instruction *instruction)
{
	return instruction->kind != BRANCH_NONE && instruction->kind != BRANCH_FAR &&
	       !branch_is_call(instruction->kind);
}

static void graph_label_instruction(const struct dot_graph *graph,
				    const struct listed_instruction *instruction, bool is_first)
{
	struct output *output = graph->output;
	AUTO_FREE char *text = name_fold(instruction->text, "...");

	if (instruction->source.file &&
	    (is_first || listing_starts_line(graph->listing, instruction))) {
		const char *code = sources_line(graph->sources, &instruction->source);

		label_add(output, short_path(instruction->source.file));
		output_printf(output, " + \":%u  \"", instruction->source.line);
		label_add(output, code ? code + strspn(code, " ") : "");
		output_string(output, " + \"\\l\"\n\t\t\t");
	}
	output_printf(output, " + \"  %" PRIx64 ":  \"", instruction->address);
	label_add(output, text);
	output_string(output, " + \"\\l\"\n\t\t\t");
}

static void graph_node(const struct dot_graph *graph, const struct listed_instruction *first,
		       const struct listed_instruction *last)
{
	const struct listing *listing = graph->listing;
	bool is_timed = weight_is_timed(listing->profile->weight_kind);
	uint64_t weight = 0, highest = 0;

	for (const struct listed_instruction *next = first; next <= last; next++) {
		weight += next->weight;
		highest = max_u64(highest, next->weight);
	}

	uint64_t count = graph->is_sampled ? weight : first->count;
	AUTO_FREE char *time = is_timed && count ? weight_text(listing->profile, weight) : NULL;
	double heat = is_timed ? percent_of(highest, listing->highest_weight) / 100 :
				 graph_heat(graph, min_u64(count, listing->highest_count));

	output_printf(graph->output, "\t\tn%zu_%" PRIx64 " [label=\"%s %s%s%s%s\\l\"\n\t\t\t",
		      graph->number, first->address, format_count(count).text,
		      graph->is_sampled ? profile_weight_noun(listing->profile) : "time",
		      plural(count), time ? ", " : "", time ?: "");
	for (const struct listed_instruction *next = first; next <= last; next++)
		graph_label_instruction(graph, next, next == first);
	if (count)
		output_printf(graph->output, ", fillcolor=\"%.2f %.2f 1\"];\n", HOT_HUE,
			      HOT_SATURATION * heat);
	else
		output_string(graph->output, ", color=gray60, fontcolor=gray50];\n");
}

/* One way out of a node. It leads to ->to, or if that is NULL to ->name, which is elsewhere. */
struct dot_edge {
	const struct listed_instruction *to;
	const char *name;
	uint64_t count;
};

static void graph_edge(const struct dot_graph *graph, const struct listed_instruction *first,
		       const struct listed_instruction *last, const struct dot_edge *way,
		       size_t number)
{
	struct output *output = graph->output;
	AUTO_FREE char *to =
		way->to ? xasprintf("n%zu_%" PRIx64, graph->number, way->to->address) :
			  xasprintf("out%zu_%" PRIx64 "_%zu", graph->number, last->address, number);

	if (!way->to) {
		output_printf(output, "\t\t%s [shape=oval, label=\"\"", to);
		label_add(output, way->name);
		output_string(output, "];\n");
	}
	output_printf(output, "\t\tn%zu_%" PRIx64 " -> %s", graph->number, first->address, to);
	if (graph->is_sampled) {
		output_string(output, ";\n");
	} else if (!way->count) {
		output_string(output, " [style=dashed, color=gray60];\n");
	} else {
		output_printf(output, " [label=\" %s", format_count(way->count).text);
		if (way->count != last->count)
			output_printf(output, " (%.1f%%)", percent_of(way->count, last->count));
		output_printf(output, "\", penwidth=%.1f];\n",
			      1 + (HOT_PEN_WIDTH - 1) * graph_heat(graph, way->count));
	}
}

static void graph_direct_edge(const struct dot_graph *graph, const struct listed_instruction *first,
			      const struct listed_instruction *last, uint64_t address,
			      uint64_t count)
{
	struct image *image = graph->listing->routine->image;
	uint64_t offset;
	AUTO_FREE char *name = image_offset(image, address, &offset) ?
				       location_label(image_locate(image, offset)) :
				       location_label(image_locate(NULL, address));

	graph_edge(graph, first, last,
		   &(struct dot_edge){ listing_at(graph->listing, address), name, count },
		   address == last->target);
}

static void graph_edges(const struct dot_graph *graph, const struct listed_instruction *first,
			const struct listed_instruction *last)
{
	uint64_t next = last->address + last->size;
	const struct listed_instruction *following = listing_at(graph->listing, next);

	if (last->kind == BRANCH_CONDITIONAL || last->kind == BRANCH_JUMP)
		graph_direct_edge(graph, first, last, last->target, last->taken);
	if (last->kind == BRANCH_CONDITIONAL)
		graph_direct_edge(graph, first, last, next, last->count - last->taken);
	else if (!ends_node(last) && following) /* A call need not come back. */
		graph_direct_edge(graph, first, last, next,
				  min_u64(last->count, following->count - following->arrivals));
	for (size_t i = 0; last->kind == BRANCH_INDIRECT_JUMP && i < last->edges.count; i++) {
		const struct edge *edge = last->edges.items[i];
		AUTO_FREE char *name =
			location_label(image_locate(edge->to_image, edge->to_offset));

		graph_edge(graph, first, last,
			   &(struct dot_edge){ listing_at_edge(graph->listing, edge), name,
					       edge->count },
			   i);
	}
}

static void graph_write(const struct dot_graph *graph)
{
	const struct listing *listing = graph->listing;
	const struct listed_instruction *first = listing->instructions.items;
	struct output *output = graph->output;

	output_printf(output, "\tsubgraph cluster_%zu {\n\t\tlabel=\"\"", graph->number);
	label_add(output, listing->name);
	label_add(output, " in ");
	label_add(output, listing->routine->image->path);
	output_printf(output, " + \": %s %s%s%s\";\n", format_count(listing->weight).text,
		      profile_weight_noun(listing->profile), plural(listing->weight),
		      graph->is_sampled			 ? ", an estimate" :
		      profile_is_exact(listing->profile) ? "" :
							   ", not exact");
	array_for_each(last, &listing->instructions) {
		const struct listed_instruction *next = last + 1;

		if (last != array_last(&listing->instructions) && !ends_node(last) &&
		    !next->is_target)
			continue;
		graph_node(graph, first, last);
		graph_edges(graph, first, last);
		first = next;
	}
	output_string(output, "\t}\n");
}

void annotation_write_dot(struct output *output, struct annotation *annotation)
{
	output_string(output,
		      "digraph flow {\n"
		      "\tgraph [fontname=\"sans-serif\", labeljust=l, color=gray80];\n"
		      "\tnode [shape=box, style=filled, fillcolor=white, fontname=monospace, "
		      "fontsize=10];\n"
		      "\tedge [fontname=\"sans-serif\", fontsize=10];\n");
	array_for_each(listing, &annotation->listings)
		graph_write(&(struct dot_graph){ output, &annotation->sources, listing,
						 listing - annotation->listings.items,
						 annotation->profile->is_sampled });
	output_string(output, "}\n");
}
