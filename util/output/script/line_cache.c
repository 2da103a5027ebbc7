#include "util/output/script/line_cache.h"

#define SLOTS_SIZE (sizeof(struct cached_text) << TEXT_CACHE_BITS)
/* When the cached texts reach this size, the cache is emptied. */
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

void line_cache_init(struct line_cache *cache)
{
	cache->head = (struct line_head){ 0 };
	output_open_memory(&cache->head.text);
	text_cache_init(&cache->tails);
}

void line_cache_deinit(struct line_cache *cache)
{
	output_close_memory(&cache->head.text);
	text_cache_deinit(&cache->tails);
}

void write_fraction(char *digits, size_t count, uint64_t time)
{
	uint32_t rest = time % NS_PER_SECOND;

	for (size_t place = NANOSECOND_DIGITS; place--; rest /= 10) {
		if (place < count)
			digits[place] = '0' + rest % 10;
	}
}

void line_head_mark_fraction(struct line_head *head, size_t digits)
{
	head->fraction_digits = digits;
	head->fraction_at = head->text.used - digits;
}

void line_head_renew(struct line_head *head, const void *shape, const struct line *line,
		     line_writer *write, void *context)
{
	const char *comm = line_comm(line);

	if (line_head_has_task(head, shape, line) && head->fraction_digits && head->comm == comm &&
	    head->time / NS_PER_SECOND == line->time / NS_PER_SECOND) {
		head->time = line->time;
		write_fraction(head->text.buffer + head->fraction_at, head->fraction_digits,
			       line->time);
		return;
	}
	*head = (struct line_head){ .shape = shape,
				    .thread = line->thread,
				    .comm = comm,
				    .time = line->time,
				    .period = line->period,
				    .cpu = line->cpu,
				    .text = head->text };
	head->text.used = 0;
	write(context, &head->text, line);
}

void line_cache_write_tail(struct line_cache *cache, struct output *output, uint32_t fields,
			   const struct line *line, line_writer *write, void *context)
{
	if (!line_tail_recurs(line, fields)) {
		write(context, output, line);
		return;
	}
	write(context, text_cache_begin(&cache->tails), line);
	text_cache_end(&cache->tails, output, line_tail_key(line, fields));
}
