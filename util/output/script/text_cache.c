#include "util/output/script/text_cache.h"

#define SLOTS_SIZE (sizeof(struct cached_text) << TEXT_CACHE_BITS)
#define ARENA_SIZE (16 * MIB)

void text_cache_init(struct text_cache *cache, place_writer *write)
{
	*cache = (struct text_cache){ .write = write,
				      .slots = xcalloc(1, SLOTS_SIZE),
				      .arena = xmalloc(ARENA_SIZE) };
	/* It has no descriptor, so a text that overflows its buffer sets ->errnum. */
	output_open(&cache->scratch, -1, "scratch");
}

void text_cache_deinit(struct text_cache *cache)
{
	free(cache->slots);
	free(cache->arena);
	error_destroy(output_close(text_cache_scratch(cache)));
}

struct output *text_cache_scratch(struct text_cache *cache)
{
	cache->scratch.used = 0;
	cache->scratch.errnum = 0;
	return &cache->scratch;
}

void text_cache_print_new(struct text_cache *cache, struct output *output, struct cached_text *slot,
			  struct place place, uint32_t style)
{
	struct output *text = text_cache_scratch(cache);

	cache->write(text, place, style);
	if (text->errnum) {
		cache->write(output, place, style);
		return;
	}
	if (text->used > ARENA_SIZE - cache->arena_used) {
		memset(cache->slots, 0, SLOTS_SIZE);
		cache->arena_used = 0;
	}
	*slot = (struct cached_text){ place, style, text->used,
				      memcpy(cache->arena + cache->arena_used, text->buffer,
					     text->used) };
	cache->arena_used += text->used;
	output_bytes(output, slot->text, slot->size);
}
