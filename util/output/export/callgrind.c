/* Callgrind's format: the count of every instruction, the jumps, and the calls with their cost. */
#include <inttypes.h>

#include "util/base/escape.h"
#include "util/output/export/export.h"

#define CALLGRIND_UNKNOWN "???"

struct callgrind {
	const struct export_context *export;
	struct output *output;
	/* A name is spelled out once, and after that is its index plus one. Keys are pointers. */
	struct hashmap objects, files, functions;
	ARRAY(struct source_line) homes; /* of the functions, by index */
	const struct function *function;
	const char *file;
	struct cost total;
};

/* Those for a function's object, its file and its name. */
static const char *const own_prefixes[] = { "\nob", "fl", "fn" };
static const char *const callee_prefixes[] = { "cob", "cfi", "cfn" };

static void write_name(struct callgrind *callgrind, const char *prefix, struct hashmap *names,
		       const void *key, const char *name)
{
	size_t known = names->count;
	size_t index = hashmap_index(names, hashmap_insert(names, &key));

	output_printf(callgrind->output, "%s=(%zu)", prefix, index + 1);
	if (index == known) {
		output_char(callgrind->output, ' ');
		escape_text(callgrind->output, name && *name ? name : CALLGRIND_UNKNOWN);
	}
	output_char(callgrind->output, '\n');
}

static void write_file(struct callgrind *callgrind, const char *prefix, const char *file)
{
	write_name(callgrind, prefix, &callgrind->files, file, file);
}

static struct source_line function_home(struct callgrind *callgrind, const struct function *wanted)
{
	const struct export_context *export = callgrind->export;

	while (callgrind->homes.count <= wanted->index) {
		const struct function *function =
			function_table_at(&export->profile->functions, callgrind->homes.count);

		array_push(&callgrind->homes, export_function_line(export, function));
	}
	return callgrind->homes.items[wanted->index];
}

static void write_function(struct callgrind *callgrind, const char *const prefixes[3],
			   const struct function *function)
{
	AUTO_FREE char *label = function_label(function);

	write_name(callgrind, prefixes[0], &callgrind->objects, function->image,
		   function->image ? function->image->path : NULL);
	write_file(callgrind, prefixes[1], function_home(callgrind, function).file);
	write_name(callgrind, prefixes[2], &callgrind->functions, function, label);
}

struct position {
	uint64_t address;
	struct source_line source;
};

static struct position position_of(const struct callgrind *callgrind, struct image *image,
				   uint64_t offset)
{
	struct image *readable = export_readable(callgrind->export, image);
	struct position position = { .address = image_address(readable, offset) };

	image_line(readable, offset, &position.source);
	return position;
}

static void write_position(struct callgrind *callgrind, struct position position)
{
	output_string(callgrind->output, "0x");
	output_hex(callgrind->output, position.address, 0);
	output_char(callgrind->output, ' ');
	output_decimal(callgrind->output, position.source.line, 0);
}

/* Ends a line. */
static void write_values(struct callgrind *callgrind, struct cost cost)
{
	struct export_value values[EXPORT_MAX_VALUES];

	for (size_t i = 0, count = export_values(callgrind->export, cost, values); i < count; i++) {
		output_char(callgrind->output, ' ');
		output_decimal(callgrind->output, values[i].value, 0);
	}
	output_char(callgrind->output, '\n');
}

static void write_cost(struct callgrind *callgrind, struct position position, struct cost cost)
{
	write_position(callgrind, position);
	write_values(callgrind, cost);
}

/* Makes the function and the file of a place the current ones. */
static struct position move_to(struct callgrind *callgrind, struct image *image, uint64_t offset)
{
	struct profile *profile = callgrind->export->profile;
	const struct function *function =
		(profile->shows_inlined ? function_innermost :
					  function_at_offset)(&profile->functions, image, offset);
	struct position position = position_of(callgrind, image, offset);
	const char *home = function_home(callgrind, function).file;
	const char *file = position.source.file ?: home;

	if (function != callgrind->function) {
		write_function(callgrind, own_prefixes, function);
		callgrind->function = function;
		callgrind->file = home;
	}
	if (file != callgrind->file)
		write_file(callgrind, file == home ? "fe" : "fi", file);
	callgrind->file = file;
	return position;
}

static void write_block(struct callgrind *callgrind, const struct block *block)
{
	const struct profile *profile = callgrind->export->profile;
	uint64_t offset = block->offset;

	for (uint32_t i = block->first; i < block->first + block->length; i++) {
		write_cost(callgrind, move_to(callgrind, block->image, offset),
			   profile_instruction_cost(profile, i));
		offset += profile->sizes.items[i];
	}
	cost_add(&callgrind->total, block->cost);
}

/* Only one within the current function: a jump to another is among the calls. */
static void write_jump(struct callgrind *callgrind, const struct edge *edge)
{
	const struct export_context *export = callgrind->export;
	const struct block *from = edge->from;

	if (branch_is_call(from->kind) || from->kind == BRANCH_FAR || !edge->to_image ||
	    function_at_offset(&export->profile->functions, edge->to_image, edge->to_offset) !=
		    function_at_offset(&export->profile->functions, from->image,
				       block_last_offset(export->profile, from)))
		return;

	struct position target = position_of(callgrind, edge->to_image, edge->to_offset);

	if (target.source.file && target.source.file != callgrind->file)
		write_file(callgrind, "jfi", target.source.file);
	/* Taken and then executed, as valgrind writes them; its manual has another order. */
	if (from->kind == BRANCH_CONDITIONAL)
		output_printf(callgrind->output, "jcnd=%" PRIu64 "/%" PRIu64 " ", edge->count,
			      block_last_count(export->profile, from));
	else
		output_printf(callgrind->output, "jump=%" PRIu64 " ", edge->count);
	write_position(callgrind, target);
	output_char(callgrind->output, '\n');
	write_position(callgrind, position_of(callgrind, from->image,
					      block_last_offset(export->profile, from)));
	output_char(callgrind->output, '\n');
}

static void write_blocks(struct callgrind *callgrind)
{
	struct profile *profile = callgrind->export->profile;
	size_t next_edge = 0;

	profile_find_edges(profile);
	array_for_each(block, &profile->blocks) {
		bool is_wanted = export_has_image(callgrind->export, block->image);

		if (is_wanted)
			write_block(callgrind, block);
		for (; next_edge < profile->edges.count &&
		       profile->edges.items[next_edge].from == block;
		     next_edge++) {
			if (is_wanted)
				write_jump(callgrind, &profile->edges.items[next_edge]);
		}
	}
}

static void write_call(struct callgrind *callgrind, const struct call_site *site)
{
	const struct function *callee = site->key.callee;
	struct position from = move_to(callgrind, site->key.image, site->key.offset);
	struct position entry = { .source = function_home(callgrind, callee) };

	if (callee->symbol)
		entry.address = image_address(callee->image, callee->symbol->start);
	write_function(callgrind, callee_prefixes, callee);
	output_printf(callgrind->output, "calls=%" PRIu64 " ", site->calls);
	write_position(callgrind, entry);
	output_char(callgrind->output, '\n');
	write_cost(callgrind, from, site->total);
}

/* The format wants a number of calls and their place. An inlined function has neither. */
static void write_inlined_call(struct callgrind *callgrind, const struct call_arc *arc)
{
	struct position from = { .source = function_home(callgrind, arc->key.caller) };

	write_function(callgrind, own_prefixes, arc->key.caller);
	write_function(callgrind, callee_prefixes, arc->key.callee);
	output_string(callgrind->output, "calls=1 ");
	write_position(callgrind,
		       (struct position){ .source = function_home(callgrind, arc->key.callee) });
	output_char(callgrind->output, '\n');
	write_cost(callgrind, from, arc->total);
}

static void write_header(const struct export_context *export)
{
	const char *command = export->profile->recording->command;
	struct export_value values[EXPORT_MAX_VALUES];

	output_string(export->output, "# callgrind format\nversion: 1\ncreator: itrace\n");
	if (command) {
		output_string(export->output, "cmd: ");
		escape_text(export->output, command);
		output_char(export->output, '\n');
	}
	output_string(export->output, "positions: instr line\nevents:");
	for (size_t i = 0, count = export_values(export, (struct cost){ 0 }, values); i < count;
	     i++)
		output_printf(export->output, " %s", values[i].event);
	output_char(export->output, '\n');
}

struct error *callgrind_write(const struct export_context *export)
{
	struct callgrind callgrind = { .export = export, .output = export->output };
	struct hashmap *names[] = { &callgrind.objects, &callgrind.files, &callgrind.functions };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		hashmap_init(names[i], sizeof(void *), sizeof(void *));
	write_header(export);
	write_blocks(&callgrind);
	hashmap_for_each(const struct call_site, site, &export->profile->calls.graph.sites) {
		if (export_has_image(export, site->key.image))
			write_call(&callgrind, site);
	}
	hashmap_for_each(const struct call_arc, arc, &export->profile->calls.graph.arcs) {
		if (arc->key.caller && arc->key.callee->is_inlined &&
		    export_has_image(export, arc->key.callee->image))
			write_inlined_call(&callgrind, arc);
	}
	output_string(export->output, "\ntotals:");
	write_values(&callgrind, callgrind.total);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		hashmap_deinit(names[i]);
	array_deinit(&callgrind.homes);
	return NULL;
}
