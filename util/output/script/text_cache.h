/*
 * Keeps the text that was made for a place, or for a branch between two. A trace comes back to the
 * same few addresses millions of times, so printing one is mostly a look-up and a copy.
 */
#pragma once

#include "util/base/output.h"
#include "util/base/table.h"
#include "util/output/script/line.h"

#define TEXT_CACHE_BITS 17

/* All that a text depends on. */
struct text_key {
	struct place from, to;
	uint64_t style;
};

struct cached_text {
	struct text_key key;
	uint32_t start;
	uint32_t size; /* 0 in a free slot */
};

struct text_cache {
	struct cached_text *slots;
	struct output texts;
	size_t next_start; /* of the text that is being written */
};

void text_cache_init(struct text_cache *cache);
void text_cache_deinit(struct text_cache *cache);

static inline struct cached_text *text_cache_slot(const struct text_cache *cache,
						  struct text_key key)
{
	uint64_t mixed = key.from.address + (key.to.address << 21) + (key.style << 42);

	return &cache->slots[mixed * GOLDEN_RATIO_64 >> (64 - TEXT_CACHE_BITS)];
}

/* Returns false if it does not have the text. */
static inline bool text_cache_print(const struct text_cache *cache, struct output *output,
				    struct text_key key)
{
	const struct cached_text *slot = text_cache_slot(cache, key);

	if (unlikely(!slot->size || slot->key.style != key.style ||
		     !place_equals(slot->key.from, key.from) ||
		     !place_equals(slot->key.to, key.to)))
		return false;
	output_bytes(output, cache->texts.buffer + slot->start, slot->size);
	return true;
}

/* Where to write a text that it does not have. */
struct output *text_cache_begin(struct text_cache *cache);
/* Keeps that text for @key, and prints it. */
void text_cache_end(struct text_cache *cache, struct output *output, struct text_key key);

typedef void place_writer(struct output *output, struct place place, uint32_t style);

static inline void text_cache_print_place(struct text_cache *cache, struct output *output,
					  struct place place, uint32_t style, place_writer *write)
{
	struct text_key key = { .from = place, .style = style };

	if (!text_cache_print(cache, output, key)) {
		write(text_cache_begin(cache), place, style);
		text_cache_end(cache, output, key);
	}
}
