#include "util/output/annotate/routine.h"

#include "util/base/sort.h"

/* Without a symbol, this many bytes that never ran are taken to lie between two routines. */
#define ROUTINE_MAX_HOLE 512

struct symbol_key {
	const struct symbol *symbol;
	uint64_t space;
};

struct symbol_routine {
	struct symbol_key key;
	size_t number; /* the routine's index plus one */
};

struct partition {
	struct routine_list *list;
	struct table by_symbol;
	bool *is_called; /* by the index of a block */
};

bool routine_has_code(const struct routine *routine)
{
	const uint8_t *code;

	return image_code(routine->image, routine->start, &code);
}

static struct routine *partition_named(struct partition *partition, const struct block *block,
				       const struct symbol *symbol, uint64_t offset)
{
	struct routine_list *list = partition->list;
	const struct symbol_key key = { symbol, code_space(block->image->index, block->mode) };
	struct symbol_routine *entry = table_insert(&partition->by_symbol, &key);

	if (!entry->number) {
		struct routine routine = {
			block->image, symbol, symbol->start, symbol->start + symbol->size, 0,
			block->mode,
		};

		/* A patch may be only a part of the symbol. */
		if (!routine_has_code(&routine))
			routine.start = offset;
		array_push(&list->routines, routine);
		entry->number = list->routines.count;
	}
	return &list->routines.items[entry->number - 1];
}

/* Whether the nameless instruction at @offset of @block belongs to the @routine before it. */
static bool routine_reaches(const struct routine *routine, const struct block *block,
			    uint64_t offset, bool is_called)
{
	if (routine->symbol || routine->image != block->image || routine->mode != block->mode)
		return false;
	return offset < routine->end || (!is_called && offset - routine->end <= ROUTINE_MAX_HOLE);
}

static struct routine *partition_nameless(struct partition *partition, const struct block *block,
					  uint64_t offset, bool is_called)
{
	struct routine_list *list = partition->list;

	if (!list->routines.count ||
	    !routine_reaches(array_last(&list->routines), block, offset, is_called))
		array_push(&list->routines,
			   (struct routine){ block->image, NULL, offset, offset, 0, block->mode });
	return array_last(&list->routines);
}

/* A block may run on from one symbol into the next. */
static void partition_add_block(struct partition *partition, const struct profile *profile,
				const struct block *block)
{
	bool is_called = partition->is_called[block - profile->blocks.items];
	struct routine *routine = NULL;
	uint64_t offset = block->offset;

	for (uint32_t i = 0; i < block->length; i++) {
		if (!routine || offset >= routine->end) {
			const struct symbol *symbol = image_symbol_at(block->image, offset);

			routine = symbol ? partition_named(partition, block, symbol, offset) :
					   partition_nameless(partition, block, offset,
							      is_called && !i);
		}
		offset += profile->sizes.items[block->first + i];
		routine->end = max_u64(routine->end, offset);
		routine->weight += profile->weights.items[block->first + i];
	}
}

static void routine_list_sort(struct routine_list *list)
{
	size_t count = list->routines.count;
	AUTO_FREE struct sort_item *order = xcalloc(count, sizeof(*order));
	struct routine_list sorted = { 0 };

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ ~list->routines.items[i].weight, i };
	sort_items(order, count);
	for (size_t i = 0; i < count; i++)
		array_push(&sorted.routines, list->routines.items[order[i].index]);
	routine_list_deinit(list);
	*list = sorted;
}

void routine_list_init(struct routine_list *list, struct profile *profile)
{
	AUTO_FREE bool *is_called = xcalloc(profile->blocks.count, sizeof(*is_called));
	struct partition partition = { .list = list, .is_called = is_called };

	*list = (struct routine_list){ 0 };
	profile_find_edges(profile);
	array_for_each(edge, &profile->edges) {
		if (edge->to && branch_is_call(edge->from->kind))
			is_called[edge->to - profile->blocks.items] = true;
	}
	table_init(&partition.by_symbol, sizeof(struct symbol_key), sizeof(struct symbol_routine));
	array_for_each(block, &profile->blocks) {
		if (block->image && block->offset + block->size > block->offset)
			partition_add_block(&partition, profile, block);
	}
	table_deinit(&partition.by_symbol);
	routine_list_sort(list);
}

void routine_list_deinit(struct routine_list *list)
{
	array_deinit(&list->routines);
}
