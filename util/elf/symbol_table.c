#include "util/elf/symbol_table.h"

#include <stdatomic.h>

#include "util/base/bisect.h"
#include "util/base/sort.h"
#include "util/elf/symbol.h"

void symbol_table_deinit(struct symbol_table *table)
{
	array_for_each(symbol, &table->symbols) {
		if (symbol->display != symbol->raw_name)
			free((char *)symbol->display);
	}
	array_deinit(&table->entries);
	array_deinit(&table->symbols);
	array_deinit(&table->ifuncs);
	free(table->enclosing);
	arena_deinit(&table->names);
}

const char *symbol_name(const struct symbol *symbol)
{
	const char *known = atomic_load(&symbol->display);

	if (known)
		return known;

	char *demangled = demangle(symbol->raw_name);
	const char *name = demangled ?: symbol->raw_name;

	if (atomic_compare_exchange_strong(&((struct symbol *)symbol)->display, &known, name))
		return name;
	free(demangled);
	return known;
}

/* Aliases keep their order. */
static void sort_entries(struct symbol_table *table)
{
	size_t count = table->entries.count;
	AUTO_FREE struct symbol_entry *unsorted = table->entries.items;
	AUTO_FREE struct sort_item *order = xreallocarray(NULL, count, sizeof(*order));

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ unsorted[i].start, i };
	sort_items(order, count);
	table->entries.items = xreallocarray(NULL, count, sizeof(*unsorted));
	table->entries.capacity = count;
	for (size_t i = 0; i < count; i++) {
		table->entries.items[i] = unsorted[order[i].index];
		if (table->entries.items[i].is_ifunc)
			array_push(&table->ifuncs, i);
	}
}

/*
 * Whether two names are variants of one constructor or destructor. Those are the usual aliases, and
 * need no demangling to be compared.
 */
static bool are_variants(const char *a, const char *b)
{
	char kind = '\0';

	for (; *a && *a == *b; a++, b++)
		kind = *a;
	if (!*a || !*b)
		return *a == *b;
	return (kind == 'C' || kind == 'D') && !strcmp(a + 1, b + 1);
}

/* Positive if @a is better: it has fewer leading underscores, else it is longer. */
static int compare_names(const char *a, const char *b)
{
	if (!strncmp(a, "_Z", 2) && are_variants(a, b))
		return 0;

	AUTO_FREE char *plain_a = demangle(a);
	AUTO_FREE char *plain_b = demangle(b);

	a = plain_a ?: a;
	b = plain_b ?: b;
	return compare_u64(strspn(b, "_"), strspn(a, "_")) ?: compare_u64(strlen(a), strlen(b));
}

/*
 * Prefers the alias that perf does. Among aliases without a size, perf gives one only to the @last.
 */
static bool is_better_alias(const struct symbol_entry *entry, const struct symbol_entry *best,
			    bool last)
{
	bool sized = !entry->open_ended || last;

	if (sized == best->open_ended)
		return sized;
	if (entry->is_label != best->is_label)
		return best->is_label;
	if (entry->binding != best->binding)
		return entry->binding > best->binding;
	return compare_names(entry->name, best->name) > 0;
}

/* Makes one symbol of the aliases from @first up to @next, which starts the next symbol. */
static struct symbol choose_alias(const struct symbol_entry *first, const struct symbol_entry *next,
				  uint64_t next_start)
{
	const struct symbol_entry *best = first;

	for (const struct symbol_entry *entry = first + 1; entry < next; entry++) {
		if (is_better_alias(entry, best, entry + 1 == next))
			best = entry;
	}

	uint64_t end = best->open_ended ? next_start : UINT64_MAX;

	return (struct symbol){ .start = best->start,
				.size = min_u64(best->size, end - best->start),
				.raw_name = best->name };
}

/* The symbol with index @number - 1 if it holds @offset, else the nearest around it that does. */
static uint32_t innermost_holder(const struct symbol_table *table, uint32_t number, uint64_t offset)
{
	for (; number; number = table->enclosing[number - 1]) {
		const struct symbol *symbol = &table->symbols.items[number - 1];

		if (offset - symbol->start < symbol->size)
			break;
	}
	return number;
}

void symbol_table_settle(struct symbol_table *table)
{
	if (!table->entries.count)
		return;
	sort_entries(table);
	table->enclosing = xcalloc(table->entries.count, sizeof(*table->enclosing));
	array_reserve(&table->symbols, table->entries.count);

	const struct symbol_entry *end = table->entries.items + table->entries.count;

	for (const struct symbol_entry *first = table->entries.items, *next = first; first < end;
	     first = next) {
		size_t index = table->symbols.count;

		while (next < end && next->start == first->start)
			next++;
		table->enclosing[index] = innermost_holder(table, index, first->start);
		array_push(&table->symbols,
			   choose_alias(first, next, next < end ? next->start : UINT64_MAX));
		table->symbols.items[index].origin = table->origin;
	}
}

static size_t count_symbols_up_to(const struct symbol_table *table, uint64_t offset)
{
	return bisect(i, table->symbols.count, table->symbols.items[i].start <= offset);
}

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t offset)
{
	uint32_t number = innermost_holder(table, count_symbols_up_to(table, offset), offset);

	return number ? &table->symbols.items[number - 1] : NULL;
}

uint64_t symbol_table_next_start(const struct symbol_table *table, uint64_t offset)
{
	size_t count = count_symbols_up_to(table, offset);

	return count < table->symbols.count ? table->symbols.items[count].start : UINT64_MAX;
}

static bool name_matches(const char *name, const char *wanted)
{
	size_t length = strlen(wanted);

	return !strncmp(name, wanted, length) &&
	       (!name[length] || (name[length] == '@' && strcmp(name + length, "@plt") != 0));
}

static bool entry_matches(const struct symbol_entry *entry, const char *wanted)
{
	if (name_matches(entry->name, wanted))
		return true;

	AUTO_FREE char *plain = demangle(entry->name);

	return plain && name_matches(plain, wanted);
}

/* The symbol of @entry, if that has @name and comes after @previous. */
static const struct symbol *entry_symbol(const struct symbol_table *table,
					 const struct symbol_entry *entry, const char *name,
					 const struct symbol *previous)
{
	if ((previous && entry->start <= previous->start) || !entry_matches(entry, name))
		return NULL;
	return &table->symbols.items[count_symbols_up_to(table, entry->start) - 1];
}

const struct symbol *symbol_table_find_name(const struct symbol_table *table, const char *name,
					    const struct symbol *previous)
{
	const struct symbol *symbol = NULL;

	for (size_t i = 0; !symbol && i < table->entries.count; i++)
		symbol = entry_symbol(table, &table->entries.items[i], name, previous);
	return symbol;
}

const struct symbol *symbol_table_find_ifunc(const struct symbol_table *table, const char *name,
					     const struct symbol *previous)
{
	const struct symbol *symbol = NULL;

	for (size_t i = 0; !symbol && i < table->ifuncs.count; i++)
		symbol = entry_symbol(table, &table->entries.items[table->ifuncs.items[i]], name,
				      previous);
	return symbol;
}

/* The entry at @index if it is an alias of @symbol, else NULL. */
static const struct symbol_entry *alias_at(const struct symbol_table *table,
					   const struct symbol *symbol, size_t index)
{
	return index < table->entries.count && table->entries.items[index].start == symbol->start ?
		       &table->entries.items[index] :
		       NULL;
}

static size_t first_alias(const struct symbol_table *table, const struct symbol *symbol)
{
	return bisect(i, table->entries.count, table->entries.items[i].start < symbol->start);
}

enum name_match symbol_table_match(const struct symbol_table *table, const struct symbol *symbol,
				   const char *name)
{
	const struct symbol_entry *alias;
	enum name_match match = NAME_OF_OTHER;

	for (size_t i = first_alias(table, symbol); (alias = alias_at(table, symbol, i)); i++) {
		if (match != NAME_OF_IFUNC && entry_matches(alias, name))
			match = alias->is_ifunc ? NAME_OF_IFUNC : NAME_OF_CODE;
	}
	return match;
}

bool symbol_table_exports(const struct symbol_table *table, const struct symbol *symbol)
{
	const struct symbol_entry *alias;

	for (size_t i = first_alias(table, symbol); (alias = alias_at(table, symbol, i)); i++) {
		if (alias->binding != BINDING_LOCAL)
			return true;
	}
	return false;
}
