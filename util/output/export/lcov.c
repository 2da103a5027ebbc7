/*
 * lcov's tracefile. What never ran comes from the line table, the symbols and the code.
 *
 * Within a function, a line ran as often as its most frequent instruction. Its copies in other
 * functions, from inlining or templates, add to that.
 */
#include <inttypes.h>

#include "util/elf/symbol.h"
#include "util/output/export/export.h"

/* In the order that a file's record has them. */
enum fact_kind {
	FACT_FUNCTION,
	FACT_BRANCH,
	FACT_LINE,
};

struct fact {
	struct source_line source;
	enum fact_kind kind;
	const struct symbol *symbol; /* that it is in, or NULL */
	uint64_t offset;	     /* of a branch */
	uint64_t count, taken;
};

struct lcov {
	const struct export_context *export;
	enum isa_mode mode; /* to decode what never ran in */
	ARRAY(struct fact) facts;
};

static void lcov_add(struct lcov *lcov, struct fact fact)
{
	if (fact.source.file && fact.source.line)
		array_push(&lcov->facts, fact);
}

static const struct block *lcov_block_at(const struct lcov *lcov, uint64_t offset)
{
	return profile_block_at(lcov->export->profile, lcov->export->dso, lcov->mode, offset);
}

static void lcov_add_block(struct lcov *lcov, const struct block *block)
{
	const struct profile *profile = lcov->export->profile;
	struct image *binary = lcov->export->binary;
	struct fact fact = { .kind = FACT_LINE, .offset = block->offset };

	for (uint32_t i = block->first; i < block->first + block->length; i++) {
		image_line(binary, fact.offset, &fact.source);
		fact.symbol = image_symbol_at(binary, fact.offset);
		fact.count = profile->weights.items[i];
		lcov_add(lcov, fact);
		fact.offset += profile->sizes.items[i];
	}
	if (block->kind == BRANCH_CONDITIONAL) {
		fact.kind = FACT_BRANCH;
		fact.offset = block_last_offset(profile, block);
		fact.taken = block->taken;
		lcov_add(lcov, fact);
	}
	lcov->mode = block->mode;
}

/* The range's line exists, and so do the branches in it that never ran. */
static void lcov_add_range(void *context, const struct line_range *range)
{
	struct lcov *lcov = context;
	struct fact fact = { .source = range->source, .kind = FACT_LINE };
	struct instruction instruction;

	lcov_add(lcov, fact);
	fact.kind = FACT_BRANCH;
	for (fact.offset = range->start; fact.offset < range->end;
	     fact.offset += instruction.length) {
		const uint8_t *code;
		size_t size = image_code(lcov->export->binary, fact.offset, &code);

		if (!size ||
		    isa_decode(lcov->mode, code, size, fact.offset, &instruction) != ISA_DECODED)
			return;
		if (instruction.kind == BRANCH_CONDITIONAL && !lcov_block_at(lcov, fact.offset))
			lcov_add(lcov, fact);
	}
}

/* How often each block was reached by a jump within its function. The caller frees it. */
static uint64_t *count_inner_jumps(const struct export_context *export)
{
	const struct profile *profile = export->profile;
	uint64_t *jumps = xcalloc(profile->blocks.count, sizeof(*jumps));

	profile_find_edges(export->profile);
	array_for_each(edge, &profile->edges) {
		if (edge->to && edge->from->image == export->dso && edge->to_image == export->dso &&
		    !branch_is_call(edge->from->kind) &&
		    image_symbol_at(export->binary, edge->from->offset) ==
			    image_symbol_at(export->binary, edge->to_offset))
			jumps[edge->to - profile->blocks.items] += edge->count;
	}
	return jumps;
}

static uint64_t block_count_at(const struct profile *profile, const struct block *block,
			       uint64_t offset)
{
	uint32_t index = block->first;

	for (uint64_t next = block->offset + profile->sizes.items[index]; next <= offset;)
		next += profile->sizes.items[++index];
	return profile->weights.items[index];
}

static void lcov_add_functions(struct lcov *lcov)
{
	const struct export_context *export = lcov->export;
	const struct profile *profile = export->profile;
	AUTO_FREE uint64_t *inner_jumps = count_inner_jumps(export);
	const struct symbol *symbols;
	size_t count = image_symbols(export->binary, &symbols);

	for (size_t i = 0; i < count; i++) {
		const struct symbol *symbol = &symbols[i];
		const struct block *block = lcov_block_at(lcov, symbol->start);
		struct fact fact = { .source = export_symbol_line(export->binary, symbol),
				     .kind = FACT_FUNCTION,
				     .symbol = symbol };

		if (block) {
			fact.count = block_count_at(profile, block, symbol->start);
			fact.count -=
				min_u64(fact.count, inner_jumps[block - profile->blocks.items]);
		}
		if (!cold_suffix(symbol->raw_name))
			lcov_add(lcov, fact);
	}
}

static int file_compare(const struct fact *a, const struct fact *b)
{
	return a->source.file == b->source.file ? 0 : strcmp(a->source.file, b->source.file);
}

static uint64_t fact_place(const struct fact *fact)
{
	if (fact->kind == FACT_BRANCH)
		return fact->offset;
	return fact->symbol ? fact->symbol->start + 1 : 0;
}

static int fact_compare(const void *left, const void *right)
{
	const struct fact *a = left;
	const struct fact *b = right;
	int order = file_compare(a, b) ?: compare_u64(a->kind, b->kind);

	if (!order)
		order = compare_u64(a->source.line, b->source.line);
	return order ?: compare_u64(fact_place(a), fact_place(b));
}

/* Each of these writes the facts of its kind, from @first up to @end. */

static void write_functions(struct output *output, const struct fact *first, const struct fact *end)
{
	size_t hit = 0;

	for (const struct fact *fact = first; fact < end; fact++) {
		AUTO_FREE char *name = export_plain(fact->symbol->raw_name, ',', '_');

		output_printf(output, "FN:%u,%s\nFNDA:%" PRIu64 ",%s\n", fact->source.line, name,
			      fact->count, name);
		hit += fact->count > 0;
	}
	output_printf(output, "FNF:%td\nFNH:%zu\n", end - first, hit);
}

static void write_branches(struct output *output, const struct fact *first, const struct fact *end)
{
	size_t hit = 0;
	unsigned int number = 0;

	for (const struct fact *fact = first; fact < end; fact++) {
		const uint64_t ways[] = { fact->count - min_u64(fact->taken, fact->count),
					  fact->taken };

		if (fact > first && fact[-1].source.line != fact->source.line)
			number = 0;
		for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
			output_printf(output, "BRDA:%u,0,%u,", fact->source.line, number++);
			if (fact->count)
				output_printf(output, "%" PRIu64 "\n", ways[i]);
			else
				output_string(output, "-\n");
			hit += ways[i] > 0;
		}
	}
	output_printf(output, "BRF:%td\nBRH:%zu\n", 2 * (end - first), hit);
}

static void write_lines(struct output *output, const struct fact *first, const struct fact *end)
{
	size_t found = 0, hit = 0;

	for (const struct fact *fact = first; fact < end; found++) {
		unsigned int line = fact->source.line;
		uint64_t sum = 0;

		while (fact < end && fact->source.line == line) {
			const struct fact *leader = fact;
			uint64_t most = 0;

			for (; fact < end && !fact_compare(fact, leader); fact++)
				most = max_u64(most, fact->count);
			sum += most;
		}
		output_printf(output, "DA:%u,%" PRIu64 "\n", line, sum);
		hit += sum > 0;
	}
	output_printf(output, "LF:%zu\nLH:%zu\n", found, hit);
}

/* Writes the record of the file of @first. Returns the first fact of the next file. */
static const struct fact *write_file(struct output *output, const struct fact *first,
				     const struct fact *end)
{
	static void (*const writers[])(struct output *, const struct fact *,
				       const struct fact *) = {
		[FACT_FUNCTION] = write_functions,
		[FACT_BRANCH] = write_branches,
		[FACT_LINE] = write_lines,
	};
	AUTO_FREE char *path = export_plain(first->source.file, 0, 0);
	const struct fact *next = first;

	output_printf(output, "TN:\nSF:%s\n", path);
	for (enum fact_kind kind = 0; kind < ARRAY_SIZE(writers); kind++) {
		const struct fact *start = next;

		while (next < end && next->kind == kind && !file_compare(next, first))
			next++;
		writers[kind](output, start, next);
	}
	output_string(output, "end_of_record\n");
	return next;
}

struct error *lcov_write(const struct export_context *export)
{
	struct lcov lcov = { .export = export };
	const struct error *problem = image_problem(export->binary);

	if (problem)
		return error_hint(
			error_create("lcov needs the program's file: %s", problem->message),
			"name a copy of it with --dso FILE");
	array_for_each(block, &export->profile->blocks) {
		if (block->image == export->dso)
			lcov_add_block(&lcov, block);
	}
	image_for_each_line(export->binary, lcov_add_range, &lcov);
	lcov_add_functions(&lcov);
	if (!lcov.facts.count)
		return error_hint(error_create("%s has no line table", export->binary->path),
				  "build it with -g, or install its debug information");
	array_sort(&lcov.facts, fact_compare);

	const struct fact *end = lcov.facts.items + lcov.facts.count;

	for (const struct fact *fact = lcov.facts.items; fact < end;)
		fact = write_file(export->output, fact, end);
	array_deinit(&lcov.facts);
	return NULL;
}
