#include "util/profile/function.h"

#include <elf.h>
#include <string.h>

#include "util/base/memory.h"
#include "util/elf/symbol.h"
#include "util/flow/counts.h"
#include "util/image/image_set.h"

struct function_key {
	struct image *image;
	const struct symbol *symbol;
};

struct function_entry {
	struct function_key key;
	struct function *function;
};

void function_table_init(struct function_table *table)
{
	hashmap_init(&table->functions, sizeof(struct function_key), sizeof(struct function_entry));
	table->recent = xcalloc(FUNCTION_RECENT_PLACES, sizeof(*table->recent));
	table->last = NULL;
}

void function_table_deinit(struct function_table *table)
{
	hashmap_for_each(struct function_entry, entry, &table->functions)
		free(entry->function);
	hashmap_deinit(&table->functions);
	free(table->recent);
}

size_t function_table_count(const struct function_table *table)
{
	return table->functions.count;
}

const struct function *function_table_at(const struct function_table *table, size_t index)
{
	return ((const struct function_entry *)hashmap_entry(&table->functions, index))->function;
}

static int function_pointer_compare(const void *a, const void *b)
{
	return function_compare(*(const struct function *const *)a,
				*(const struct function *const *)b);
}

uint32_t *function_table_ranks(const struct function_table *table)
{
	size_t count = function_table_count(table);
	AUTO_FREE const struct function **sorted = xcalloc(count, sizeof(*sorted));
	uint32_t *ranks = xcalloc(count, sizeof(*ranks));

	for (size_t i = 0; i < count; i++)
		sorted[i] = function_table_at(table, i);
	qsort(sorted, count, sizeof(*sorted), function_pointer_compare);
	for (size_t i = 0; i < count; i++)
		ranks[sorted[i]->index] = i;
	return ranks;
}

/* With lazy binding, a first call goes through all three. */
static bool is_stub_name(const char *name)
{
	return strstr(name, "@plt") || !strcmp(name, ".plt") || strstr(name, "_dl_runtime_resolve");
}

const struct function *function_at_offset(struct function_table *table, struct image *image,
					  uint64_t offset)
{
	struct function_key key = { image ? image->base : NULL,
				    image ? image_symbol_at(image, offset) : NULL };

	if (table->last && table->last->image == key.image && table->last->symbol == key.symbol)
		return table->last;

	struct function_entry *entry = hashmap_insert(&table->functions, &key);

	if (!entry->function) {
		const char *name = key.symbol ? key.symbol->raw_name : "";

		entry->function = xmalloc(sizeof(*entry->function));
		*entry->function = (struct function){
			.image = key.image,
			.symbol = key.symbol,
			.index = table->functions.count - 1,
			.is_stub = is_stub_name(name),
			.starts_binding = !strcmp(name, ".plt"),
			.is_part = cold_suffix(name),
		};
	}
	table->last = entry->function;
	return entry->function;
}

const struct function *function_of_inlined(struct function_table *table, struct image *image,
					   const struct inlined_function *inlined)
{
	struct function_entry *entry = hashmap_insert(
		&table->functions, &(struct function_key){ image->base, &inlined->symbol });

	if (!entry->function) {
		entry->function = xmalloc(sizeof(*entry->function));
		*entry->function = (struct function){ .image = image->base,
						      .symbol = &inlined->symbol,
						      .index = table->functions.count - 1,
						      .is_inlined = true };
	}
	return entry->function;
}

const struct function *function_innermost(struct function_table *table, struct image *image,
					  uint64_t offset)
{
	const struct inlined_call *call = image_inlined_at(image, offset);

	return call ? function_of_inlined(table, image, call->function) :
		      function_at_offset(table, image, offset);
}

bool function_is_part_of(const struct function *part, const struct function *whole)
{
	if (part == whole)
		return true;
	if (!part->is_part || part->image != whole->image || !whole->symbol)
		return false;

	const char *name = part->symbol->raw_name;
	size_t length = strlen(whole->symbol->raw_name);

	return !strncmp(name, whole->symbol->raw_name, length) &&
	       !strncmp(name + length, COLD_SUFFIX, strlen(COLD_SUFFIX));
}

static int inlined_compare(const struct function *a, const struct function *b)
{
	struct source_line first = function_declaration(a), second = function_declaration(b);

	return strcmp(symbol_name(a->symbol), symbol_name(b->symbol)) ?:
		       compare_u64(first.line, second.line)	      ?:
		       strcmp(first.file ?: "", second.file ?: "");
}

int function_compare(const struct function *a, const struct function *b)
{
	if (!a || !b)
		return !b - !a;
	if (a->image != b->image)
		return a->image && b->image ? image_compare(a->image, b->image) :
					      !b->image - !a->image;
	if (!a->symbol || !b->symbol)
		return !b->symbol - !a->symbol;
	if (a->is_inlined || b->is_inlined)
		return a->is_inlined - b->is_inlined ?: inlined_compare(a, b);
	return compare_u64(a->symbol->start, b->symbol->start);
}

/* Where another image jumps to: a tail call, a program's entry point, or the return of setjmp. */
struct jump_target {
	struct image *image;
	uint64_t offset;
	bool follows_call;
};

static void add_edge_targets(const struct counts *counts, const struct image_set *images,
			     struct hashmap *jump_targets)
{
	hashmap_for_each(const struct edge_count, edge, &counts->edges) {
		if (edge->key.to_image == NO_IMAGE)
			continue;

		struct jump_target to = { .image = image_set_at(images, edge->key.to_image)->base,
					  .offset = edge->key.to_offset };

		if (branch_is_call(edge->kind))
			image_add_entry(to.image, to.offset);
		else if (edge->kind == BRANCH_INDIRECT_JUMP &&
			 image_set_at(images, edge->key.from_image)->base != to.image)
			hashmap_insert(jump_targets, &to);
	}
}

void functions_add_called(const struct counts *counts, const struct image_set *images)
{
	CLEANUP(hashmap_deinit) struct hashmap jump_targets;

	hashmap_init(&jump_targets, offsetof(struct jump_target, follows_call),
		     sizeof(struct jump_target));
	add_edge_targets(counts, images, &jump_targets);
	hashmap_for_each(const struct run_count, run, &counts->runs) {
		if (!branch_is_call(run->kind))
			continue;

		struct jump_target end = { .image = image_set_at(images, run->key.image)->base,
					   .offset = run_key_end(&run->key) };
		struct jump_target *target = hashmap_find(&jump_targets, &end);

		if (target)
			target->follows_call = true;
		/* A call of the next instruction only serves to learn its address. */
		if (run->direct_taken && run->displacement)
			image_add_entry(end.image, run_target(run));
	}
	hashmap_for_each(const struct jump_target, target, &jump_targets) {
		if (!target->follows_call)
			image_add_entry(target->image, target->offset);
	}
}

enum isa_mode image_usual_mode(struct image *image)
{
	switch (image ? image_elf_machine(image) : EM_NONE) {
	case EM_386:
		return ISA_X86_32;
	case EM_ARM:
		return ISA_A32;
	case EM_AARCH64:
		return ISA_A64;
	default:
		return ISA_X86_64;
	}
}

size_t image_instruction_size(struct image *image, uint64_t offset)
{
	struct instruction instruction;
	const uint8_t *code;
	size_t size = image ? image_code(image, offset, &code) : 0;

	if (!size ||
	    isa_decode(image_usual_mode(image), code, size, 0, &instruction) != ISA_DECODED)
		return 0;
	return instruction.length;
}
