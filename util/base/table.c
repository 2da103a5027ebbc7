#include "util/base/table.h"

#include <string.h>

#include "util/base/cursor.h"
#include "util/base/memory.h"

#define MINIMUM_SLOTS 16

static uint64_t hash_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * GOLDEN_RATIO_64;
	return hash ^ hash >> 32;
}

static inline uint64_t hash_inline(const void *bytes, size_t size)
{
	const uint8_t *next = bytes;
	uint64_t hash = size;

	for (; size >= 8; size -= 8, next += 8)
		hash = hash_mix(hash, load_le64(next));
	return hash_mix(hash, load_le(next, size));
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
	return hash_inline(bytes, size);
}

uint64_t hash_string(const char *string)
{
	return hash_bytes(string, strlen(string));
}

/* Keys are a few words long, for which a call of memcmp() costs more than the comparison. */
static inline bool keys_equal(const uint8_t *a, const uint8_t *b, size_t size)
{
	uint64_t difference = 0;

	for (; size >= 8; size -= 8, a += 8, b += 8)
		difference |= load_le64(a) ^ load_le64(b);
	return !difference && load_le(a, size) == load_le(b, size);
}

void table_init(struct table *table, size_t key_size, size_t entry_size)
{
	*table = (struct table){ .key_size = key_size, .entry_size = entry_size };
}

void table_deinit(struct table *table)
{
	free(table->entries);
	free(table->slots);
	table_init(table, table->key_size, table->entry_size);
}

/* The slot that holds @key, or the free one where it belongs. */
static inline uint64_t *table_slot(const struct table *table, const void *key, uint32_t hash)
{
	for (size_t i = hash;; i++) {
		uint64_t *slot = &table->slots[i & (table->slot_count - 1)];

		if (!*slot ||
		    (*slot >> 32 == hash &&
		     keys_equal(table_entry(table, (uint32_t)*slot - 1), key, table->key_size)))
			return slot;
	}
}

void table_expect(const struct table *table, const void *key)
{
	if (table->slots)
		__builtin_prefetch(
			&table->slots[hash_inline(key, table->key_size) & (table->slot_count - 1)]);
}

void *table_find(const struct table *table, const void *key)
{
	uint32_t found =
		table->count ? *table_slot(table, key, hash_inline(key, table->key_size)) : 0;

	return found ? table_entry(table, found - 1) : NULL;
}

void hash_slots_move(const uint64_t *from, size_t from_count, uint64_t *to, size_t to_count)
{
	for (size_t i = 0; i < from_count; i++) {
		size_t place = from[i] >> 32;

		if (!from[i])
			continue;
		while (to[place & (to_count - 1)])
			place++;
		to[place & (to_count - 1)] = from[i];
	}
}

void table_reserve(struct table *table, size_t entries)
{
	if (entries <= table->slot_count / 2)
		return;

	size_t count = MINIMUM_SLOTS;
	AUTO_FREE uint64_t *old = table->slots;

	while (count / 2 < entries)
		count *= 2;
	if (count > UINT32_MAX)
		memory_exhausted();
	table->entries = xreallocarray(table->entries, count / 2, table->entry_size);
	table->slots = xcalloc(count, sizeof(*table->slots));
	hash_slots_move(old, table->slot_count, table->slots, count);
	table->slot_count = count;
}

void *table_insert(struct table *table, const void *key)
{
	if (table->count == table->slot_count / 2) {
		void *entry = table_find(table, key);

		if (entry)
			return entry;
		table_reserve(table, table->count + 1);
	}

	uint32_t hash = hash_inline(key, table->key_size);
	uint64_t *slot = table_slot(table, key, hash);

	if (!*slot) {
		void *entry = table_entry(table, table->count);

		memset(entry, 0, table->entry_size);
		memcpy(entry, key, table->key_size);
		*slot = (uint64_t)hash << 32 | ++table->count;
	}
	return table_entry(table, (uint32_t)*slot - 1);
}
