/*
 * A hash table of fixed-size entries whose first bytes are their key.
 *
 * Keys are compared as bytes, so a key must have no padding. Entries lie in one array in the
 * order of their insertion, which makes iteration deterministic. An insertion may move them.
 */
#pragma once

#include "util/base/common.h"

#define GOLDEN_RATIO_64 UINT64_C(0x9e3779b97f4a7c15)

struct hashmap {
	uint8_t *entries;
	size_t count;
	uint64_t *slots; /* half of an entry's hash, above its index plus one; 0 is free */
	size_t slot_count;
	size_t key_size;
	size_t entry_size;
};

void hashmap_init(struct hashmap *map, size_t key_size, size_t entry_size);
/* Leaves the table empty and ready for use. */
void hashmap_deinit(struct hashmap *map);

/* Makes room for so many entries in all. */
void hashmap_reserve(struct hashmap *map, size_t entries);
/* Starts to bring into the cache the slot that a search for @key will read first. */
void hashmap_prefetch(const struct hashmap *map, const void *key);
/* The entry with @key, or NULL. */
void *hashmap_find(const struct hashmap *map, const void *key);
/* The entry with @key. A new one is zero but for its key. */
void *hashmap_insert(struct hashmap *map, const void *key);

static inline void *hashmap_entry(const struct hashmap *map, size_t index)
{
	return map->entries + index * map->entry_size;
}

static inline size_t hashmap_index(const struct hashmap *map, const void *entry)
{
	return ((const uint8_t *)entry - map->entries) / map->entry_size;
}

/* Declares @entry as a pointer to each entry, of @type, in turn. */
#define hashmap_for_each(type, entry, map)                   \
	for (typeof(type) *(entry) = (void *)(map)->entries; \
	     (entry) && (void *)(entry) < hashmap_entry(map, (map)->count); (entry)++)

/* A fast hash that is the same on every host. It is not cryptographic. */
uint64_t hash_bytes(const void *bytes, size_t size);
uint64_t hash_string(const char *string);

/* For tables of their own: one multiplication, of which any low bits may be used. */
static inline uint32_t hash_word(uint64_t word)
{
	return word * GOLDEN_RATIO_64 >> 32;
}

/*
 * For tables of their own whose slots are laid out as here. @to is empty, and a power of
 * two long.
 */
void hash_slots_move(const uint64_t *from, size_t from_count, uint64_t *to, size_t to_count);
