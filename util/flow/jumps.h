/*
 * Where indirect branches, and direct ones that leave their region, have gone. One look-up gives
 * both the node to go on with and the counter of that edge.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/table.h"
#include "util/isa/isa.h"

struct jump {
	uint64_t address;
	uint32_t source; /* a node; 0 in a free entry */
	uint32_t tag;	 /* what else the meaning of the address depends on */
	uint32_t node;	 /* 0 until the caller has filled it in */
	uint32_t count;
};

struct jump_table {
	struct jump *entries;
	size_t capacity, count;
	ARRAY(uint32_t) counted; /* the entries whose count is not 0 */
};

void jump_table_init(struct jump_table *table);
void jump_table_deinit(struct jump_table *table);
/* Finds or makes an entry. It is valid until the next call. */
struct jump *jump_table_insert(struct jump_table *table, uint32_t source, uint64_t address,
			       uint32_t tag);
void jump_table_note_counted(struct jump_table *table, const struct jump *jump);

static inline uint32_t jump_tag(uint32_t view, enum isa_mode mode)
{
	return view << 3 | mode;
}

/* The entry, or the free one where it would be. */
static inline struct jump *jump_table_find(const struct jump_table *table, uint32_t source,
					   uint64_t address, uint32_t tag)
{
	for (size_t place = hash_word((address + tag) ^ (uint64_t)source << 20);; place++) {
		struct jump *jump = &table->entries[place & (table->capacity - 1)];

		if (likely(jump->address == address && jump->source == source &&
			   jump->tag == tag) ||
		    !jump->source)
			return jump;
	}
}

static inline void jump_table_count(struct jump_table *table, struct jump *jump)
{
	if (unlikely(!jump->count++))
		jump_table_note_counted(table, jump);
}
