/* Counts where indirect branches, and direct ones that leave their region, have gone. */
#pragma once

#include "util/base/array.h"
#include "util/base/table.h"

struct node_edge {
	uint64_t nodes; /* from, above to; 0 in a free entry */
	uint64_t count;
};

struct edge_table {
	struct node_edge *entries;
	size_t capacity, count;
	ARRAY(uint32_t) counted; /* the entries whose count is not 0 */
};

void edge_table_init(struct edge_table *table);
void edge_table_deinit(struct edge_table *table);
void edge_table_count_slowly(struct edge_table *table, uint64_t nodes, uint32_t count);

static inline void edge_table_count(struct edge_table *table, uint32_t from, uint32_t to,
				    uint32_t count)
{
	uint64_t nodes = (uint64_t)from << 32 | to;
	struct node_edge *edge = &table->entries[hash_word(nodes) & (table->capacity - 1)];

	if (likely(edge->nodes == nodes && edge->count))
		edge->count += count;
	else
		edge_table_count_slowly(table, nodes, count);
}
