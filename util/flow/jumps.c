#include "util/flow/jumps.h"

#define FIRST_CAPACITY 4096

static void jump_table_allocate(struct jump_table *table, size_t capacity)
{
	*table = (struct jump_table){
		.entries = pages_alloc(capacity * sizeof(*table->entries)),
		.capacity = capacity,
	};
}

void jump_table_init(struct jump_table *table)
{
	jump_table_allocate(table, FIRST_CAPACITY);
}

void jump_table_deinit(struct jump_table *table)
{
	pages_free(table->entries, table->capacity * sizeof(*table->entries));
	array_deinit(&table->counted);
}

void jump_table_note_counted(struct jump_table *table, const struct jump *jump)
{
	array_push(&table->counted, jump - table->entries);
}

static void jump_table_move(struct jump_table *table, const struct jump *old)
{
	struct jump *jump = jump_table_find(table, old->source, old->address, old->tag);

	if (jump->source)
		return;
	*jump = *old;
	table->count++;
	if (jump->count)
		jump_table_note_counted(table, jump);
}

static void jump_table_grow(struct jump_table *table)
{
	struct jump_table old = *table;

	jump_table_allocate(table, old.capacity * 2);
	/* Those in use go first, and get the places that need no probing. */
	array_for_each(index, &old.counted)
		jump_table_move(table, &old.entries[*index]);
	for (size_t i = 0; i < old.capacity; i++) {
		if (old.entries[i].source)
			jump_table_move(table, &old.entries[i]);
	}
	jump_table_deinit(&old);
}

struct jump *jump_table_insert(struct jump_table *table, uint32_t source, uint64_t address,
			       uint32_t tag)
{
	if (table->count >= table->capacity / 4)
		jump_table_grow(table);

	struct jump *jump = jump_table_find(table, source, address, tag);

	if (!jump->source) {
		*jump = (struct jump){ .address = address, .source = source, .tag = tag };
		table->count++;
	}
	return jump;
}
