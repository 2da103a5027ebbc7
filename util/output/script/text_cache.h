/*
 * Keeps the text that was made for a place. A trace comes back to the same few addresses millions
 * of times, so printing one is mostly a look-up and a copy.
 */
#pragma once

#include "util/base/output.h"
#include "util/output/script/line.h"

#define TEXT_CACHE_BITS 17

/* Writes the text for @place. It must be the same each time for the same @style. */
typedef void place_writer(struct output *output, struct place place, uint32_t style);

struct cached_text {
	struct place place;
	uint32_t style;
	uint32_t size; /* 0 in a free slot */
	const char *text;
};

struct text_cache {
	place_writer *write;
	struct cached_text *slots;
	char *arena;
	size_t arena_used;
	struct output scratch;
};

void text_cache_init(struct text_cache *cache, place_writer *write);
void text_cache_deinit(struct text_cache *cache);

/* Starts a piece of text, to be taken out of ->buffer if ->errnum stays 0. */
struct output *text_cache_scratch(struct text_cache *cache);

void text_cache_print_new(struct text_cache *cache, struct output *output, struct cached_text *slot,
			  struct place place, uint32_t style);

static inline void text_cache_print(struct text_cache *cache, struct output *output,
				    struct place place, uint32_t style)
{
	uint64_t hash = (place.address + ((uint64_t)style << 32)) * UINT64_C(0x9e3779b97f4a7c15);
	struct cached_text *slot = &cache->slots[hash >> (64 - TEXT_CACHE_BITS)];

	if (likely(slot->place.address == place.address && slot->place.region == place.region &&
		   slot->style == style && slot->size))
		output_bytes(output, slot->text, slot->size);
	else
		text_cache_print_new(cache, output, slot, place, style);
}
