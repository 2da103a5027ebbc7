#include "util/output/script/text_cache.h"

#define SLOTS_SIZE (sizeof(struct cached_text) << TEXT_CACHE_BITS)
/* Past it, all is forgotten. */
#define MAX_TEXTS_SIZE (24 * MIB)

void text_cache_init(struct text_cache *cache)
{
	*cache = (struct text_cache){ .slots = xcalloc(1, SLOTS_SIZE) };
	output_open_memory(&cache->texts);
}

void text_cache_deinit(struct text_cache *cache)
{
	free(cache->slots);
	output_close_memory(&cache->texts);
}

struct output *text_cache_begin(struct text_cache *cache)
{
	if (cache->texts.used > MAX_TEXTS_SIZE) {
		memset(cache->slots, 0, SLOTS_SIZE);
		cache->texts.used = 0;
	}
	cache->next_start = cache->texts.used;
	return &cache->texts;
}

void text_cache_end(struct text_cache *cache, struct output *output, struct text_key key)
{
	size_t start = cache->next_start, size = cache->texts.used - start;

	*text_cache_slot(cache, key) = (struct cached_text){ key, start, size };
	output_bytes(output, cache->texts.buffer + start, size);
}
