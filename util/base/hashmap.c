#include "util/base/hashmap.h"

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

void hashmap_init(struct hashmap *map, size_t key_size, size_t entry_size)
{
	*map = (struct hashmap){ .key_size = key_size, .entry_size = entry_size };
}

void hashmap_deinit(struct hashmap *map)
{
	free(map->entries);
	free(map->slots);
	hashmap_init(map, map->key_size, map->entry_size);
}

/* The slot that holds @key, or the free one where it belongs. */
static inline uint64_t *hashmap_slot(const struct hashmap *map, const void *key, uint32_t hash)
{
	for (size_t i = hash;; i++) {
		uint64_t *slot = &map->slots[i & (map->slot_count - 1)];

		if (!*slot ||
		    (*slot >> 32 == hash &&
		     keys_equal(hashmap_entry(map, (uint32_t)*slot - 1), key, map->key_size)))
			return slot;
	}
}

void hashmap_prefetch(const struct hashmap *map, const void *key)
{
	if (map->slots)
		__builtin_prefetch(
			&map->slots[hash_inline(key, map->key_size) & (map->slot_count - 1)]);
}

void *hashmap_find(const struct hashmap *map, const void *key)
{
	uint32_t found = map->count ? *hashmap_slot(map, key, hash_inline(key, map->key_size)) : 0;

	return found ? hashmap_entry(map, found - 1) : NULL;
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

void hashmap_reserve(struct hashmap *map, size_t entries)
{
	if (entries <= map->slot_count / 2)
		return;

	size_t count = MINIMUM_SLOTS;
	AUTO_FREE uint64_t *old = map->slots;

	while (count / 2 < entries)
		count *= 2;
	if (count > UINT32_MAX)
		memory_exhausted();
	map->entries = xreallocarray(map->entries, count / 2, map->entry_size);
	map->slots = xcalloc(count, sizeof(*map->slots));
	hash_slots_move(old, map->slot_count, map->slots, count);
	map->slot_count = count;
}

void *hashmap_insert(struct hashmap *map, const void *key)
{
	if (map->count == map->slot_count / 2) {
		void *entry = hashmap_find(map, key);

		if (entry)
			return entry;
		hashmap_reserve(map, map->count + 1);
	}

	uint32_t hash = hash_inline(key, map->key_size);
	uint64_t *slot = hashmap_slot(map, key, hash);

	if (!*slot) {
		void *entry = hashmap_entry(map, map->count);

		memset(entry, 0, map->entry_size);
		memcpy(entry, key, map->key_size);
		*slot = (uint64_t)hash << 32 | ++map->count;
	}
	return hashmap_entry(map, (uint32_t)*slot - 1);
}
