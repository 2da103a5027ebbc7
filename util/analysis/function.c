#include "util/analysis/function.h"

#include <string.h>

#include "util/base/memory.h"

#define COLD_SUFFIX ".cold"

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
	table_init(&table->functions, sizeof(struct function_key), sizeof(struct function_entry));
	table->recent = xcalloc(FUNCTION_RECENT_PLACES, sizeof(*table->recent));
}

void function_table_deinit(struct function_table *table)
{
	table_for_each(struct function_entry, entry, &table->functions)
		free(entry->function);
	table_deinit(&table->functions);
	free(table->recent);
}

size_t function_table_count(const struct function_table *table)
{
	return table->functions.count;
}

const struct function *function_table_at(const struct function_table *table, size_t index)
{
	return ((const struct function_entry *)table_entry(&table->functions, index))->function;
}

const struct function *function_at_offset(struct function_table *table, struct image *image,
					  uint64_t offset)
{
	struct function_key key = { image ? image->base : NULL,
				    image ? image_symbol_at(image, offset) : NULL };
	struct function_entry *entry = table_insert(&table->functions, &key);

	if (!entry->function) {
		entry->function = xmalloc(sizeof(*entry->function));
		*entry->function = (struct function){
			.image = key.image,
			.symbol = key.symbol,
			.index = table->functions.count - 1,
			.is_stub = key.symbol && strstr(key.symbol->raw_name, "@plt"),
		};
	}
	return entry->function;
}

bool function_is_part_of(const struct function *part, const struct function *whole)
{
	if (part == whole)
		return true;
	if (part->image != whole->image || !part->symbol || !whole->symbol)
		return false;

	const char *name = part->symbol->raw_name;
	size_t length = strlen(whole->symbol->raw_name);

	return !strncmp(name, whole->symbol->raw_name, length) &&
	       !strncmp(name + length, COLD_SUFFIX, strlen(COLD_SUFFIX));
}
