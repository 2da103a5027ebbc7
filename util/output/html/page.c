#include "util/output/html/page.h"

#include <inttypes.h>
#include <stdio.h>

#include "util/base/sort.h"
#include "util/output/annotate/listing.h"
#include "util/output/html/functions.h"
#include "util/output/html/timeline.h"
#include "util/output/summary.h"

#define HISTOGRAM_BARS 60
/* Each point of the curve lies this fraction of its rank after the one before. */
#define CURVE_STEP_DIVISOR 16
#define FLAME_MAX_NODES 20000

/* Routines are taken, the heaviest first, until the page has this many of either. */
#define CODE_MAX_ROUTINES 500
#define CODE_MAX_INSTRUCTIONS 50000
/* A longer one shows only the instructions that ran. From a share on, it may be longer. */
#define CODE_MAX_WHOLE 200
#define CODE_MAX_WHOLE_IF_HOT 5000
#define CODE_HOT_PERCENT 1
#define CODE_MAX_TARGETS 8

/* Defines @name as a string with the content of the @files, which the assembler reads. */
#define EMBED(name, files)                                                            \
	__asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection\n"); \
	extern const char(name)[] __attribute__((visibility("hidden")))
#define ASSET(file) ".incbin \"util/output/html/assets/" file "\"\n"

EMBED(page_markup, ASSET("page.html"));
EMBED(page_style, ASSET("page.css"));
EMBED(page_script, ASSET("common.js") ASSET("state.js") ASSET("summary.js") ASSET("histogram.js")
			   ASSET("flame.js") ASSET("timeline.js") ASSET("table.js") ASSET("code.js")
				   ASSET("main.js"));

static const char *const type_names[] = {
	[COLUMN_TEXT] = "text",	    [COLUMN_PATH] = "path",	  [COLUMN_COUNT] = "count",
	[COLUMN_NUMBER] = "number", [COLUMN_CHANGE] = "count",	  [COLUMN_ADDRESS] = "address",
	[COLUMN_REAL] = "real",	    [COLUMN_PERCENT] = "percent", [COLUMN_DURATION] = "duration",
	[COLUMN_FRAMES] = "text",   [COLUMN_BAR] = "bar",	  [COLUMN_PLACE] = "place",
	[COLUMN_SOURCE] = "source", [COLUMN_FLAG] = "text",	  [COLUMN_RATE] = "rate",
};

static void write_cell(struct fields *fields, enum column_type type, const struct cell *cell)
{
	if (!cell->is_known || (type == COLUMN_FRAMES && !cell->number)) {
		fields_null(fields, NULL);
	} else if (column_is_real(type) || type == COLUMN_BAR) {
		fields_real(fields, NULL, "%.6g", cell->real);
	} else if (type == COLUMN_FLAG) {
		fields_string(fields, NULL, cell->number ? "yes" : NULL);
	} else if (type == COLUMN_FRAMES) {
		fields_string(fields, NULL, cell->frames->function);
	} else if (type == COLUMN_PLACE || type == COLUMN_SOURCE) {
		fields_open(fields, NULL, '[');
		fields_string(fields, NULL, cell->text);
		(type == COLUMN_PLACE ? fields_hex : fields_number)(fields, NULL, cell->number);
		fields_close(fields, ']');
	} else {
		fields_cell(fields, NULL, type, cell);
	}
}

/* {total, columns: [{key, title, type}], rows: [[cell]]}, with the first @limit rows. */
static void write_table(struct fields *fields, const char *key, const struct report_table *table,
			size_t limit)
{
	fields_open(fields, key, '{');
	fields_number(fields, "total", table->row_count);
	fields_open(fields, "columns", '[');
	for (size_t i = 0; i < table->column_count; i++) {
		fields_open_row(fields);
		fields_string(fields, "key", table->columns[i].key);
		fields_string(fields, "title", table->columns[i].title);
		fields_string(fields, "type", type_names[table->columns[i].type]);
		fields_close_row(fields);
	}
	fields_close(fields, ']');
	fields_open(fields, "rows", '[');
	for (size_t row = 0; row < min_u64(limit, table->row_count); row++) {
		fields_break(fields, 0);
		fields_open(fields, NULL, '[');
		for (size_t i = 0; i < table->column_count; i++) {
			const struct cell cell = table->cell(table, row, i);

			write_cell(fields, table->columns[i].type, &cell);
		}
		fields_close(fields, ']');
	}
	fields_close(fields, ']');
	fields_close(fields, '}');
}

/* [[rank, cumulative percent]] over all of @blocks, at ranks that suit a logarithmic axis. */
static void write_curve(struct fields *fields, const struct report_table *blocks)
{
	size_t column = 0;

	while (strcmp(blocks->columns[column].key ?: "", "cumulative") != 0)
		column++;
	fields_open(fields, "curve", '[');
	for (size_t rank = 0; rank < blocks->row_count;) {
		rank = min_u64(rank + 1 + rank / CURVE_STEP_DIVISOR, blocks->row_count);
		fields_open(fields, NULL, '[');
		fields_number(fields, NULL, rank);
		fields_real(fields, NULL, "%.4f", blocks->cell(blocks, rank - 1, column).real);
		fields_close(fields, ']');
	}
	fields_close(fields, ']');
}

/*
 * {total, shortened, nodes: [[parent, function, total, self, calls, waits?]], functions}
 *
 * The heaviest nodes are kept. No child outweighs its parent and the sort is stable, so a node's
 * parent is kept too, and comes before it. The waits are two parts of the total, if it has any.
 */
static void write_flame(struct fields *fields, const struct profile *profile)
{
	const struct call_tree *tree = &profile->calls.tree;
	size_t count = tree->nodes.count;
	AUTO_FREE struct sort_item *order = xcalloc(count, sizeof(*order));
	AUTO_FREE uint32_t *places = xcalloc(count, sizeof(*places));
	CLEANUP(page_functions_deinit) struct page_functions functions;

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ ~profile_weigh(profile, tree->nodes.items[i].total),
					       i };
	sort_items(order, count);
	page_functions_init(&functions);
	fields_open(fields, "flame", '{');
	fields_number(fields, "total", count);
	fields_bool(fields, "shortened", tree->is_shortened);
	fields_open(fields, "nodes", '[');
	for (size_t i = 0; i < min_u64(count, FLAME_MAX_NODES); i++) {
		const struct call_node *node = &tree->nodes.items[order[i].index];
		const uint64_t *parts = node->total.elapsed.parts;

		places[order[i].index] = i;
		fields_break(fields, 0);
		fields_open(fields, NULL, '[');
		fields_optional(fields, NULL, i, places[node->parent]);
		fields_number(fields, NULL, page_function_number(&functions, node->function));
		fields_number(fields, NULL, profile_weigh(profile, node->total));
		fields_number(fields, NULL, profile_weigh(profile, node->self));
		fields_number(fields, NULL, node->calls);
		if (profile->weight_kind == WEIGHT_TIME &&
		    (parts[ELAPSED_SYSTEM_CALL] || parts[ELAPSED_OFF_CPU])) {
			fields_number(fields, NULL, parts[ELAPSED_SYSTEM_CALL]);
			fields_number(fields, NULL, parts[ELAPSED_OFF_CPU]);
		}
		fields_close(fields, ']');
	}
	fields_close(fields, ']');
	page_functions_write(fields, "functions", &functions);
	fields_close(fields, '}');
}

/* {ways, targets: [[name, dso, address, count]]} */
static void write_targets(struct fields *fields, const struct listed_instruction *instruction)
{
	fields_open_row(fields);
	fields_number(fields, "ways", instruction->edges.count);
	fields_open(fields, "targets", '[');
	for (size_t i = 0; i < min_u64(instruction->edges.count, CODE_MAX_TARGETS); i++) {
		const struct edge *edge = instruction->edges.items[i];
		const struct location target = image_locate(edge->to_image, edge->to_offset);
		AUTO_FREE char *name = location_label(target);

		fields_open(fields, NULL, '[');
		fields_string(fields, NULL, name);
		fields_string(fields, NULL, target.dso);
		fields_hex(fields, NULL, target.address);
		fields_number(fields, NULL, edge->count);
		fields_close(fields, ']');
	}
	fields_close(fields, ']');
	fields_close_row(fields);
}

static void write_address(struct fields *fields, uint64_t address)
{
	struct short_text text;

	snprintf(text.text, sizeof(text.text), "%" PRIx64, address);
	fields_string(fields, NULL, text.text);
}

/* [address, text, count, branch?]. With a weight of its own, the count is [count, weight]. */
static void write_instruction(struct fields *fields, const struct listing *listing,
			      const struct listed_instruction *instruction)
{
	fields_open(fields, NULL, '[');
	write_address(fields, instruction->address);
	fields_string(fields, NULL, instruction->text);
	if (instruction->weight != instruction->count) {
		fields_open(fields, NULL, '[');
		fields_number(fields, NULL, instruction->count);
		fields_number(fields, NULL, instruction->weight);
		fields_close(fields, ']');
	} else {
		fields_number(fields, NULL, instruction->count);
	}
	if (instruction->edges.count) {
		write_targets(fields, instruction);
	} else if (branch_is_direct(instruction->kind)) {
		fields_open_row(fields);
		fields_hex(fields, "to", instruction->target);
		if (listing_has_ratio(listing, instruction))
			fields_number(fields, "taken", instruction->taken);
		fields_close_row(fields);
	}
	fields_close(fields, ']');
}

/* What all listings share. */
struct code_writer {
	struct profile *profile;
	struct sources sources;
	struct page_functions inlined;
};

/*
 * {line, file?, code, inlined?}, for the instructions that follow. The file is named only where it
 * changes. The inlined functions that they are in come innermost first.
 */
static void write_source(struct fields *fields, struct code_writer *writer, struct image *image,
			 const struct listed_instruction *first, const struct source_line *previous)
{
	const struct source_line *source = &first->source;

	fields_open_row(fields);
	fields_number(fields, "line", source->line);
	if (!previous->file || strcmp(previous->file, source->file) != 0)
		fields_string(fields, "file", source->file);
	fields_string(fields, "code", sources_line(&writer->sources, source));
	if (first->inlined) {
		fields_open(fields, "inlined", '[');
		for (const struct inlined_call *call = first->inlined; call; call = call->outer) {
			const struct function *function = function_of_inlined(
				&writer->profile->functions, image, call->function);

			fields_number(fields, NULL,
				      page_function_number(&writer->inlined, function));
		}
		fields_close(fields, ']');
	}
	fields_close_row(fields);
}

/* Returns the number of instructions written. */
static size_t write_listing_rows(struct fields *fields, struct code_writer *writer,
				 const struct listing *listing)
{
	bool is_hot =
		percent_of(listing->weight, profile_weight(listing->profile)) >= CODE_HOT_PERCENT;
	bool is_whole =
		listing->instructions.count <= (is_hot ? CODE_MAX_WHOLE_IF_HOT : CODE_MAX_WHOLE);
	struct source_line source = { 0 };
	const struct inlined_call *inlined = NULL;
	size_t written = 0;

	array_for_each(instruction, &listing->instructions) {
		if (written == CODE_MAX_INSTRUCTIONS || (!is_whole && !instruction->count))
			continue;
		fields_break(fields, 0);
		if (instruction->source.file &&
		    (!source_line_equals(&instruction->source, &source) ||
		     instruction->inlined != inlined)) {
			write_source(fields, writer, listing->routine->image, instruction, &source);
			inlined = instruction->inlined;
			source = instruction->source;
		}
		write_instruction(fields, listing, instruction);
		written++;
	}
	return written;
}

/* The addresses at which its blocks start. */
static void write_block_starts(struct fields *fields, const struct listing *listing)
{
	const struct routine *routine = listing->routine;
	size_t written = 0;

	fields_open(fields, "blocks", '[');
	array_for_each(instruction, &listing->instructions) {
		const struct block *block =
			instruction->count ? profile_block_at(listing->profile, routine->image,
							      routine->mode, instruction->offset) :
					     NULL;

		if (block && block->offset == instruction->offset &&
		    written++ < CODE_MAX_INSTRUCTIONS)
			write_address(fields, instruction->address);
	}
	fields_close(fields, ']');
}

static size_t write_routine(struct fields *fields, struct code_writer *writer,
			    const struct routine *routine)
{
	CLEANUP(listing_deinit) struct listing listing;

	listing_init(&listing, writer->profile, routine);
	fields_break(fields, 0);
	fields_open_row(fields);
	fields_string(fields, "name", listing.name);
	fields_string(fields, "symbol", symbol_own_name(routine->symbol));
	fields_string(fields, "id",
		      symbol_own_name(routine->symbol) ? routine->symbol->raw_name : listing.name);
	fields_string(fields, "dso", routine->image->path);
	fields_hex(fields, "start", image_address(routine->image, routine->start));
	fields_number(fields, "weight", listing.weight);
	fields_number(fields, "length", listing.instructions.count);
	fields_bool(fields, "raw", !listing.has_mnemonics);
	write_block_starts(fields, &listing);
	fields_open(fields, "rows", '[');

	size_t written = write_listing_rows(fields, writer, &listing);

	fields_close(fields, ']');
	fields_close_row(fields);
	return written;
}

static void write_code(struct fields *fields, struct profile *profile)
{
	CLEANUP(routine_list_deinit) struct routine_list all;
	struct code_writer writer = { .profile = profile };
	size_t routines = 0, instructions = 0;

	routine_list_init(&all, profile);
	sources_init(&writer.sources, true);
	page_functions_init(&writer.inlined);
	fields_open(fields, "code", '{');
	fields_number(fields, "total", all.routines.count);
	fields_open(fields, "functions", '[');
	array_for_each(routine, &all.routines) {
		if (routines == CODE_MAX_ROUTINES || instructions >= CODE_MAX_INSTRUCTIONS)
			break;
		if (!routine_has_code(routine))
			continue;
		routines++;
		instructions += write_routine(fields, &writer, routine);
	}
	fields_close(fields, ']');
	page_functions_write(fields, "inlined", &writer.inlined);
	fields_close(fields, '}');
	page_functions_deinit(&writer.inlined);
	sources_deinit(&writer.sources);
}

void page_begin(struct page *page, enum view_kind first_table)
{
	struct output *output = page->output;
	struct fields *fields = &page->fields;

	output_string(output, page_markup);
	output_string(output, "<style>\n");
	output_string(output, page_style);
	output_string(output, "</style>\n<script type=\"application/json\" id=\"data\">\n");
	*fields = fields_document(output, FIELDS_JSON);
	summary_write_json(fields, page->profile, view_names[first_table]);
	fields_bool(fields, "sampled", page->profile->is_sampled);
	fields_bool(fields, "inline", page->profile->shows_inlined);
	fields_string(fields, "version", ITRACE_VERSION);
	page_write_timeline(fields, page->profile);
	fields_open(fields, "variants", '[');
}

static void write_time_remarks(struct fields *fields, const struct profile *profile)
{
	CLEANUP(time_remarks_deinit) struct time_remarks remarks;

	time_remarks_init(&remarks, profile);
	fields_open(fields, "remarks", '[');
	fields_string(fields, NULL, remarks.total);
	fields_string(fields, NULL, remarks.resolution);
	if (remarks.distortion)
		fields_string(fields, NULL, remarks.distortion);
	fields_close(fields, ']');
}

void page_add_variant(struct page *page, const struct page_variant *variant)
{
	struct fields *fields = &page->fields;
	struct profile *profile = page->profile;

	fields_open_row(fields);
	fields_string(fields, "weight", weight_names[profile->weight_kind]);
	fields_bool(fields, "inline", profile->shows_inlined);
	fields_string(fields, "unit", profile_weight_noun(profile));
	fields_number(fields, "total", profile_weight(profile));
	if (weight_is_timed(profile->weight_kind))
		write_time_remarks(fields, profile);
	fields_open(fields, "tables", '{');
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++) {
		if (variant->tables[kind])
			write_table(fields, view_names[kind], variant->tables[kind],
				    page->row_limit ?: SIZE_MAX);
	}
	fields_close(fields, '}');
	if (variant->tree_problem) {
		fields_null(fields, "flame");
		fields_string(fields, "no_flame", variant->tree_problem->message);
	} else {
		write_flame(fields, profile);
	}
	if (variant->histogram) {
		write_table(fields, "histogram", variant->histogram, HISTOGRAM_BARS);
		write_curve(fields, variant->histogram);
		write_code(fields, profile);
	}
	fields_close_row(fields);
}

void page_end(struct page *page)
{
	fields_close(&page->fields, ']');
	fields_finish(&page->fields);
	output_string(page->output, "</script>\n<script>\n\"use strict\";\n");
	output_string(page->output, page_script);
	output_string(page->output, "</script>\n");
}
