/* The symbols of one image: collected in any order, settled once, and then only read. */
#pragma once

#include "util/base/arena.h"
#include "util/elf/symbol.h"

/* From the least to the most preferred among aliases. */
enum symbol_binding {
	BINDING_WEAK,
	BINDING_LOCAL,
	BINDING_GLOBAL,
};

struct symbol_entry {
	uint64_t start, size;
	const char *name; /* must live as long as the table */
	enum symbol_binding binding;
	bool is_label;	 /* it has no type */
	bool open_ended; /* ->size is only a limit: it ends where the next symbol starts */
	bool is_ifunc;	 /* its code is a resolver, which returns the function to call */
};

struct symbol_table {
	ARRAY(struct symbol_entry) entries; /* with aliases; once settled, in ascending order */
	ARRAY(struct symbol) symbols;
	uint32_t *enclosing;  /* for each symbol, the index plus one of the one it lies in, or 0 */
	ARRAY(size_t) ifuncs; /* their places among the entries */
	struct arena names;
	enum symbol_origin origin; /* of all its symbols */
};

void symbol_table_deinit(struct symbol_table *table);

static inline void symbol_table_add(struct symbol_table *table, struct symbol_entry entry)
{
	array_push(&table->entries, entry);
}

void symbol_table_settle(struct symbol_table *table);

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t offset);
/* Where the first symbol after @offset starts, or UINT64_MAX. */
uint64_t symbol_table_next_start(const struct symbol_table *table, uint64_t offset);
const struct symbol *symbol_table_find_name(const struct symbol_table *table, const char *name,
					    const struct symbol *previous);
/* The same among the IFUNCs. It gives the resolver. */
const struct symbol *symbol_table_find_ifunc(const struct symbol_table *table, const char *name,
					     const struct symbol *previous);

/* These two judge @symbol by all its aliases. */
enum name_match symbol_table_match(const struct symbol_table *table, const struct symbol *symbol,
				   const char *name);
bool symbol_table_exports(const struct symbol_table *table, const struct symbol *symbol);
