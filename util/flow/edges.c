#include "util/flow/edges.h"

#define FIRST_CAPACITY 8192
/* At most one entry in this many is used, so that few are away from their first place. */
#define SPARSENESS 8

static void edge_table_allocate(struct edge_table *table, size_t capacity)
{
	*table = (struct edge_table){
		.entries = pages_alloc(capacity * sizeof(*table->entries)),
		.capacity = capacity,
	};
}

void edge_table_init(struct edge_table *table)
{
	edge_table_allocate(table, FIRST_CAPACITY);
}

void edge_table_deinit(struct edge_table *table)
{
	pages_free(table->entries, table->capacity * sizeof(*table->entries));
	array_deinit(&table->counted);
}

static void edge_table_add(struct edge_table *table, uint64_t nodes, uint64_t count)
{
	size_t place = hash_word(nodes) & (table->capacity - 1);

	while (table->entries[place].nodes && table->entries[place].nodes != nodes)
		place = (place + 1) & (table->capacity - 1);

	struct node_edge *edge = &table->entries[place];

	table->count += !edge->nodes;
	if (!edge->count)
		array_push(&table->counted, place);
	edge->nodes = nodes;
	edge->count += count;
}

/* Entries without a count are dropped. */
static void edge_table_grow(struct edge_table *table)
{
	struct edge_table old = *table;

	edge_table_allocate(table, old.capacity * 2);
	array_for_each(index, &old.counted)
		edge_table_add(table, old.entries[*index].nodes, old.entries[*index].count);
	edge_table_deinit(&old);
}

void edge_table_count_slowly(struct edge_table *table, uint64_t nodes, uint32_t count)
{
	if (table->count >= table->capacity / SPARSENESS)
		edge_table_grow(table);
	edge_table_add(table, nodes, count);
}
