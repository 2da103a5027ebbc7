#include "util/image/unnamed.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "util/image/kinds.h"

/* Where nothing tells the end of the code, as in anonymous memory. */
#define LONGEST_FUNCTION (64 * KIB)

void unnamed_init(struct unnamed_functions *unnamed)
{
	*unnamed = (struct unnamed_functions){ .unwound.origin = SYMBOL_UNWOUND };
	hashmap_init(&unnamed->entries, sizeof(uint64_t), sizeof(uint64_t));
}

void unnamed_deinit(struct unnamed_functions *unnamed)
{
	symbol_table_deinit(&unnamed->unwound);
	hashmap_deinit(&unnamed->entries);
	array_for_each(table, &unnamed->tables) {
		symbol_table_deinit(*table);
		free(*table);
	}
	array_deinit(&unnamed->tables);
}

void unnamed_add_entry(struct unnamed_functions *unnamed, uint64_t offset)
{
	size_t known = unnamed->entries.count;

	hashmap_insert(&unnamed->entries, &offset);
	if (unnamed->entries.count > known)
		atomic_store_explicit(&unnamed->called, NULL, memory_order_relaxed);
}

static void add_called(struct image_state *state, struct symbol_table *table, uint64_t start)
{
	const struct image_extent *extent = layout_extent(&state->layout, start);
	uint64_t size = extent ? extent->size - (start - extent->offset) : LONGEST_FUNCTION;

	if (symbol_table_find(&state->symbols, start) ||
	    symbol_table_find(&state->unnamed.unwound, start))
		return;
	size = min_u64(size, symbol_table_next_start(&state->symbols, start) - start);
	size = min_u64(size, symbol_table_next_start(&state->unnamed.unwound, start) - start);
	symbol_table_add(table, (struct symbol_entry){ start, size, "", .open_ended = true });
}

static const struct symbol_table *called_functions(struct image_state *state)
{
	struct unnamed_functions *unnamed = &state->unnamed;
	struct symbol_table *table = atomic_load(&unnamed->called);

	if (table)
		return table;
	pthread_mutex_lock(&state->lock);
	table = unnamed->called;
	if (!table) {
		table = xcalloc(1, sizeof(*table));
		table->origin = SYMBOL_CALLED;
		hashmap_for_each(const uint64_t, entry, &unnamed->entries)
			add_called(state, table, *entry);
		symbol_table_settle(table);
		array_push(&unnamed->tables, table);
		unnamed->called = table;
	}
	pthread_mutex_unlock(&state->lock);
	return table;
}

/* A large library has 100,000 such functions, so each gets its label when it is first found. */
static void give_label(struct image *image, const struct symbol *symbol)
{
	const char *none = NULL;
	char *label = xasprintf("%s+0x%" PRIx64, basename(image->path),
				image_address(image, symbol->start));

	if (!atomic_compare_exchange_strong(&((struct symbol *)symbol)->display, &none, label))
		free(label);
}

const struct symbol *unnamed_find(struct image_state *state, uint64_t offset)
{
	const struct symbol *symbol = symbol_table_find(&state->unnamed.unwound, offset) ?:
					      symbol_table_find(called_functions(state), offset);

	if (!symbol || atomic_load(&symbol->display))
		return symbol;
	/* It is the rest of a function whose symbol is too short. */
	if (symbol_table_find(&state->symbols, symbol->start))
		return NULL;
	give_label(&state->image, symbol);
	return symbol;
}
