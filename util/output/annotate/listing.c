#include "util/output/annotate/listing.h"

#include "util/analysis/inlined.h"
#include "util/isa/text.h"

/* Beyond this many instructions, only those that ran are listed. A symbol's size is input. */
#define LISTING_MAX_FILLED (1 << 18)

struct lister {
	struct listing *listing;
	const struct profile *profile;
	const struct routine *routine;
	struct disassembler disassembler;
	ARRAY(struct listed_instruction) counted;
};

/* Whether @block lies before the routine, shares a byte with it, or lies after it. */
static int lister_compare_block(const void *lister_pointer, const void *block_pointer)
{
	const struct lister *lister = lister_pointer;
	const struct routine *routine = lister->routine;
	const struct block *block = block_pointer;
	int order = compare_u64(profile_code_space(lister->profile, routine->image, routine->mode),
				profile_code_space(lister->profile, block->image, block->mode));

	if (order)
		return order;
	return (routine->start >= block->offset + block->size) - (routine->end <= block->offset);
}

static int block_compare_edge(const void *block, const void *edge)
{
	return compare_u64((uintptr_t)block, (uintptr_t)((const struct edge *)edge)->from);
}

static int edge_compare_heat(const void *a_pointer, const void *b_pointer)
{
	const struct edge *a = *(const struct edge *const *)a_pointer;
	const struct edge *b = *(const struct edge *const *)b_pointer;

	return a->count != b->count ? compare_u64(b->count, a->count) : (a > b) - (a < b);
}

static void instruction_find_edges(struct listed_instruction *instruction,
				   const struct profile *profile, const struct block *block)
{
	const struct edge *first = profile->edges.items;
	size_t count = profile->edges.count;
	const struct edge *edge =
		count ? bsearch(block, first, count, sizeof(*edge), block_compare_edge) : NULL;

	if (!edge)
		return;
	while (edge > first && edge[-1].from == block)
		edge--;
	for (; edge < first + count && edge->from == block; edge++)
		array_push(&instruction->edges, edge);
	array_sort(&instruction->edges, edge_compare_heat);
}

static void lister_take_block(struct lister *lister, const struct block *block)
{
	const struct profile *profile = lister->profile;
	uint64_t offset = block->offset;

	for (uint32_t i = 0; i < block->length && offset < lister->routine->end; i++) {
		struct listed_instruction instruction = {
			.offset = offset,
			.count = profile->weights.items[block->first + i],
			.weight = profile_instruction_weight(profile, block->first + i),
			.elapsed = profile_instruction_cost(profile, block->first + i).elapsed,
			.size = profile->sizes.items[block->first + i],
		};

		offset += instruction.size;
		if (instruction.offset < lister->routine->start)
			continue;
		if (i == block->length - 1 && block->kind != BRANCH_NONE) {
			instruction.taken = block->taken;
			if (!branch_is_direct(block->kind))
				instruction_find_edges(&instruction, profile, block);
		}
		array_push(&lister->counted, instruction);
	}
}

static int instruction_compare(const void *a, const void *b)
{
	return compare_u64(((const struct listed_instruction *)a)->offset,
			   ((const struct listed_instruction *)b)->offset);
}

static void lister_take_blocks(struct lister *lister)
{
	const struct block *first = lister->profile->blocks.items;
	size_t count = lister->profile->blocks.count;
	const struct block *block =
		count ? bsearch(lister, first, count, sizeof(*block), lister_compare_block) : NULL;

	if (!block)
		return;
	while (block > first && !lister_compare_block(lister, block - 1))
		block--;
	for (; block < first + count && !lister_compare_block(lister, block); block++)
		lister_take_block(lister, block);
	/* Blocks interleave where a branch went into the middle of an instruction. */
	array_sort(&lister->counted, instruction_compare);
}

static void lister_name_target(const struct lister *lister, uint64_t address, struct buffer *text)
{
	struct image *image = lister->routine->image;
	uint64_t offset;

	if (image_offset(image, address, &offset) && image_symbol_at(image, offset)) {
		AUTO_FREE char *name = location_label(image_locate(image, offset));

		buffer_printf(text, " <%s>", name);
	}
}

/* Completes @instruction from its code, and adds it to the listing. */
static void lister_add(struct lister *lister, struct listed_instruction instruction)
{
	const struct routine *routine = lister->routine;
	struct listing *listing = lister->listing;
	struct instruction decoded = { 0 };
	struct buffer text = { 0 };
	const uint8_t *code;

	if (routine->inlined &&
	    !image_has_inlined(routine->image, instruction.offset, routine->inlined)) {
		array_deinit(&instruction.edges);
		return;
	}
	instruction.inlined = image_inlined_at(routine->image, instruction.offset);
	instruction.address = image_address(routine->image, instruction.offset);
	if (image_code(routine->image, instruction.offset, &code) < instruction.size) {
		buffer_printf(&text, "(no code)");
	} else {
		isa_decode(routine->mode, code, instruction.size, instruction.address, &decoded);
		disassemble(&lister->disassembler, code, instruction.size, instruction.address,
			    &text);
	}
	if (branch_is_direct(decoded.kind))
		lister_name_target(lister, decoded.target, &text);
	instruction.source = image_source(routine->image, instruction.offset);
	instruction.kind = decoded.kind == BRANCH_WAYPOINT ? BRANCH_NONE : decoded.kind;
	instruction.target = decoded.target;
	instruction.text = buffer_string(&text);
	array_push(&listing->instructions, instruction);
	listing->weight += instruction.weight;
	cost_add(&listing->cost, (struct cost){ instruction.count, 0, instruction.elapsed });
	listing->highest_weight = max_u64(listing->highest_weight, instruction.weight);
	listing->highest_count = max_u64(listing->highest_count, instruction.count);
}

/* Lists code that never ran. A byte that starts no instruction that fits stands alone. */
static void lister_fill(struct lister *lister, uint64_t offset, uint64_t end)
{
	const struct routine *routine = lister->routine;

	while (offset < end) {
		const uint8_t *code;
		size_t size = min_u64(image_code(routine->image, offset, &code), end - offset);
		struct instruction decoded;

		if (!size)
			return;
		if (lister->listing->instructions.count >= LISTING_MAX_FILLED) {
			lister->listing->is_shortened = true;
			return;
		}
		if (isa_decode(routine->mode, code, size, 0, &decoded) != ISA_DECODED)
			decoded.length = 1;
		lister_add(lister,
			   (struct listed_instruction){ .offset = offset, .size = decoded.length });
		offset += decoded.length;
	}
}

static void mark_target(struct listed_instruction *instruction, uint64_t arrivals)
{
	if (!instruction)
		return;
	instruction->is_target = true;
	instruction->arrivals = min_u64(instruction->arrivals + arrivals, instruction->count);
}

static void listing_mark_targets(struct listing *listing)
{
	array_for_each(instruction, &listing->instructions) {
		if (branch_is_direct(instruction->kind))
			mark_target(listing_at(listing, instruction->target), instruction->taken);
		array_for_each(edge, &instruction->edges)
			mark_target(listing_at_edge(listing, *edge), (*edge)->count);
	}
}

void listing_init(struct listing *listing, const struct profile *profile,
		  const struct routine *routine)
{
	struct lister lister = { .listing = listing, .profile = profile, .routine = routine };
	uint64_t next = routine->start;

	disassembler_init(&lister.disassembler, routine->mode);
	*listing = (struct listing){
		.profile = profile,
		.routine = routine,
		.name = location_label(image_locate(routine->image, routine->start)),
		.has_mnemonics = disassembler_has_mnemonics(&lister.disassembler),
	};
	lister_take_blocks(&lister);
	array_for_each(instruction, &lister.counted) {
		lister_fill(&lister, next, instruction->offset);
		lister_add(&lister, *instruction);
		next = max_u64(next, instruction->offset + instruction->size);
	}
	lister_fill(&lister, next, routine->end);
	listing_mark_targets(listing);
	array_deinit(&lister.counted);
	disassembler_deinit(&lister.disassembler);
}

void listing_deinit(struct listing *listing)
{
	array_for_each(instruction, &listing->instructions) {
		free(instruction->text);
		array_deinit(&instruction->edges);
	}
	array_deinit(&listing->instructions);
	free(listing->name);
}

struct listed_instruction *listing_at(const struct listing *listing, uint64_t address)
{
	struct listed_instruction *first = listing->instructions.items;

	if (!listing->instructions.count)
		return NULL;

	const struct listed_instruction key = { .offset = first->offset +
							  (address - first->address) };

	return bsearch(&key, first, listing->instructions.count, sizeof(key), instruction_compare);
}

struct listed_instruction *listing_at_edge(const struct listing *listing, const struct edge *edge)
{
	return edge->to_image == listing->routine->image ? listing_at(listing, edge_address(edge)) :
							   NULL;
}

bool listing_has_ratio(const struct listing *listing, const struct listed_instruction *instruction)
{
	return !listing->profile->is_sampled && instruction->kind == BRANCH_CONDITIONAL &&
	       instruction->count;
}
