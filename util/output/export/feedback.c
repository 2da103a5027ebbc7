/*
 * The exports for optimisers: BOLT, AutoFDO and llvm-profgen.
 *
 * They want to know of one image its taken branches, and the ranges of instructions that ran
 * straight through between them, as a CPU's branch stack would have sampled them.
 *
 * Here they are exact: the counts of the ranges that cover an instruction add up to its count, and
 * those that cover two neighbours to how often one fell through to the other. A range goes on
 * across a call that returns, but not into another function. Returns are not among the branches.
 */
#include "util/output/export/export.h"

/* Stands for a place in any other image. */
#define FEEDBACK_OUTSIDE UINT64_MAX

/* Offsets. A range includes the instruction at ->to. */
struct feedback_pair {
	uint64_t from, to;
	uint64_t count;
};

struct feedback_list {
	ARRAY(struct feedback_pair) pairs; /* ascending */
};

struct feedback {
	struct feedback_list ranges, branches;
};

/* How a format spells one list: its length if ->is_counted, then a line for each pair. */
struct feedback_syntax {
	bool is_counted;
	const char *before, *between, *before_count, *after;
	const char *outside; /* for FEEDBACK_OUTSIDE; NULL leaves out the pairs that have it */
	bool as_offsets;     /* else as ELF addresses */
};

/* A walk over the instructions in ascending order. */
struct sweep {
	struct feedback_list *ranges;
	ARRAY(struct feedback_pair) open; /* the ranges that reach the last instruction */
	uint64_t last;
	uint64_t flowing; /* the sum of their counts */
};

/* Ends ranges, the newest first, until only @going_on is left of the flow. */
static void sweep_drain(struct sweep *sweep, uint64_t going_on)
{
	while (sweep->open.count && sweep->flowing > going_on) {
		struct feedback_pair *newest = array_last(&sweep->open);
		uint64_t count = min_u64(newest->count, sweep->flowing - going_on);

		array_push(&sweep->ranges->pairs,
			   (struct feedback_pair){ newest->from, sweep->last, count });
		sweep->flowing -= count;
		newest->count -= count;
		sweep->open.count -= !newest->count;
	}
}

static void sweep_step(struct sweep *sweep, uint64_t offset, uint64_t count, uint64_t most_fallen)
{
	sweep_drain(sweep, min_u64(count, most_fallen));
	if (count > sweep->flowing)
		array_push(&sweep->open, (struct feedback_pair){ .from = offset,
								 .count = count - sweep->flowing });
	sweep->flowing = count;
	sweep->last = offset;
}

/* How often, at most, control went on to what follows the block, at once or after a call. */
static uint64_t block_going_on(const struct profile *profile, const struct block *block)
{
	uint64_t count = block_last_count(profile, block);

	if (branch_is_call(block->kind) || block->trait == TRAIT_SYSCALL)
		return count;
	if (block->kind == BRANCH_NONE || block->kind == BRANCH_CONDITIONAL)
		return count - min_u64(block->taken, count);
	return 0;
}

static void sweep_block(struct sweep *sweep, const struct profile *profile,
			const struct block *block, uint64_t most_fallen)
{
	uint64_t offset = block->offset;

	for (uint32_t i = block->first; i < block->first + block->length; i++) {
		const struct symbol *symbol = image_symbol_at(block->image, offset);

		sweep_step(sweep, offset, profile->weights.items[i],
			   symbol && symbol->start == offset ? 0 : most_fallen);
		offset += profile->sizes.items[i];
		most_fallen = UINT64_MAX;
	}
}

/* @arrivals is how often a branch went to each block. */
static void feedback_find_ranges(struct feedback *feedback, const struct export_context *export,
				 const uint64_t *arrivals)
{
	const struct profile *profile = export->profile;
	struct sweep sweep = { .ranges = &feedback->ranges };
	const struct block *previous = NULL;

	array_for_each(block, &profile->blocks) {
		if (block->image != export->dso)
			continue;

		uint64_t arrived = min_u64(arrivals[block - profile->blocks.items], block->count);
		bool touches = previous && previous->offset + previous->size == block->offset;

		sweep_block(&sweep, profile, block,
			    touches ? min_u64(block_going_on(profile, previous),
					      block->count - arrived) :
				      0);
		previous = block;
	}
	sweep_drain(&sweep, 0);
	array_deinit(&sweep.open);
}

static void feedback_find_branches(struct feedback *feedback, const struct export_context *export,
				   uint64_t *arrivals)
{
	const struct profile *profile = export->profile;

	array_for_each(edge, &profile->edges) {
		bool starts_inside = edge->from->image == export->dso;
		bool ends_inside = edge->to_image == export->dso;

		if (edge->from->kind == BRANCH_FAR || !(starts_inside || ends_inside))
			continue;
		if (edge->to && edge->to->offset == edge->to_offset)
			arrivals[edge->to - profile->blocks.items] += edge->count;
		array_push(&feedback->branches.pairs,
			   (struct feedback_pair){
				   starts_inside ? block_last_offset(profile, edge->from) :
						   FEEDBACK_OUTSIDE,
				   ends_inside ? edge->to_offset : FEEDBACK_OUTSIDE,
				   edge->count,
			   });
	}
}

static int pair_compare(const void *left, const void *right)
{
	const struct feedback_pair *a = left;
	const struct feedback_pair *b = right;

	return compare_u64(a->from, b->from) ?: compare_u64(a->to, b->to);
}

/* Sorts the pairs and adds up equal ones, of which some readers would keep only the last. */
static void feedback_list_settle(struct feedback_list *list)
{
	size_t kept = 0;

	array_sort(&list->pairs, pair_compare);
	array_for_each(pair, &list->pairs) {
		if (kept && !pair_compare(&list->pairs.items[kept - 1], pair))
			list->pairs.items[kept - 1].count += pair->count;
		else
			list->pairs.items[kept++] = *pair;
	}
	list->pairs.count = kept;
}

static void feedback_init(struct feedback *feedback, const struct export_context *export)
{
	AUTO_FREE uint64_t *arrivals = xcalloc(export->profile->blocks.count, sizeof(*arrivals));

	*feedback = (struct feedback){ 0 };
	profile_find_edges(export->profile);
	feedback_find_branches(feedback, export, arrivals);
	feedback_find_ranges(feedback, export, arrivals);
	feedback_list_settle(&feedback->branches);
	feedback_list_settle(&feedback->ranges);
}

static void feedback_deinit(struct feedback *feedback)
{
	array_deinit(&feedback->ranges.pairs);
	array_deinit(&feedback->branches.pairs);
}

static bool syntax_has_pair(const struct feedback_syntax *syntax, const struct feedback_pair *pair)
{
	return syntax->outside || (pair->from != FEEDBACK_OUTSIDE && pair->to != FEEDBACK_OUTSIDE);
}

static void write_place(const struct export_context *export, const struct feedback_syntax *syntax,
			uint64_t offset)
{
	if (offset == FEEDBACK_OUTSIDE && syntax->outside)
		output_string(export->output, syntax->outside);
	else
		output_hex(export->output,
			   syntax->as_offsets ? offset : image_address(export->binary, offset), 0);
}

static void feedback_write(const struct export_context *export, const struct feedback_list *list,
			   const struct feedback_syntax *syntax)
{
	struct output *output = export->output;
	size_t count = 0;

	array_for_each(pair, &list->pairs)
		count += syntax_has_pair(syntax, pair);
	if (syntax->is_counted)
		output_printf(output, "%zu\n", count);
	array_for_each(pair, &list->pairs) {
		if (!syntax_has_pair(syntax, pair))
			continue;
		output_string(output, syntax->before ?: "");
		write_place(export, syntax, pair->from);
		output_string(output, syntax->between);
		write_place(export, syntax, pair->to);
		output_string(output, syntax->before_count);
		output_decimal(output, pair->count, 0);
		output_string(output, syntax->after ?: "");
		output_char(output, '\n');
	}
}

/* BOLT's pre-aggregated profile: "B FROM TO COUNT MISPREDICTIONS" and "F START END COUNT". */
static const struct feedback_syntax bolt_branch_syntax = {
	.before = "B ",
	.between = " ",
	.before_count = " ",
	.after = " 0",
	.outside = "X:0",
};

static const struct feedback_syntax bolt_range_syntax = {
	.before = "F ",
	.between = " ",
	.before_count = " ",
};

struct error *bolt_write(const struct export_context *export)
{
	CLEANUP(feedback_deinit) struct feedback feedback;

	feedback_init(&feedback, export);
	feedback_write(export, &feedback.branches, &bolt_branch_syntax);
	feedback_write(export, &feedback.ranges, &bolt_range_syntax);
	return NULL;
}

/* AutoFDO's text profile: ranges, single addresses and branches, all by file offset. */
static const struct feedback_syntax autofdo_range_syntax = {
	.is_counted = true,
	.between = "-",
	.before_count = ":",
	.as_offsets = true,
};

static const struct feedback_syntax autofdo_branch_syntax = {
	.is_counted = true,
	.between = "->",
	.before_count = ":",
	.outside = "0",
	.as_offsets = true,
};

struct error *autofdo_write(const struct export_context *export)
{
	CLEANUP(feedback_deinit) struct feedback feedback;

	feedback_init(&feedback, export);
	feedback_write(export, &feedback.ranges, &autofdo_range_syntax);
	output_string(export->output, "0\n"); /* the ranges say all that addresses could */
	feedback_write(export, &feedback.branches, &autofdo_branch_syntax);
	return NULL;
}

/* The unsymbolized profile of llvm-profgen: ranges and branches, by ELF address. */
static const struct feedback_syntax llvm_range_syntax = {
	.is_counted = true,
	.between = "-",
	.before_count = ":",
};

static const struct feedback_syntax llvm_branch_syntax = {
	.is_counted = true,
	.between = "->",
	.before_count = ":",
	.outside = "1", /* its own mark for an external address */
};

struct error *llvm_write(const struct export_context *export)
{
	CLEANUP(feedback_deinit) struct feedback feedback;

	feedback_init(&feedback, export);
	feedback_write(export, &feedback.ranges, &llvm_range_syntax);
	feedback_write(export, &feedback.branches, &llvm_branch_syntax);
	return NULL;
}
