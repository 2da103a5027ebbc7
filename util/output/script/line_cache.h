/*
 * Prints a line in two parts, and has the format write each only when it is new.
 *
 * The head says who and when. It is mostly that of the line before, but for the last digits of the
 * time. The tail says where, and is the same whenever that branch or instruction comes again.
 */
#pragma once

#include "util/base/hashmap.h"
#include "util/base/output.h"
#include "util/output/script/line.h"
#include "util/output/script/options.h"

/*
 * Keeps the text that was made for a place, or for a branch between two. A trace comes back to the
 * same few addresses millions of times, so printing one is mostly a look-up and a copy.
 */

#define TEXT_CACHE_BITS 17

/* All that a text depends on. */
struct text_key {
	struct mapped_address from, to;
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

typedef void place_writer(struct output *output, struct mapped_address place, uint32_t style);

static inline void text_cache_print_place(struct text_cache *cache, struct output *output,
					  struct mapped_address place, uint32_t style,
					  place_writer *write)
{
	struct text_key key = { .from = place, .style = style };

	if (!text_cache_print(cache, output, key)) {
		write(text_cache_begin(cache), place, style);
		text_cache_end(cache, output, key);
	}
}

#define NANOSECOND_DIGITS 9
#define MICROSECOND_DIGITS 6

struct line_head {
	const void *shape; /* all else that the text depends on; NULL if there is none yet */
	const struct thread *thread;
	const char *comm;
	uint64_t time, period;
	int32_t cpu;
	struct output text;
	size_t fraction_at, fraction_digits; /* of the time's fraction of a second, if known */
};

struct line_cache {
	struct line_head head;
	struct text_cache tails;
};

/* Writes a part of @line for the printer that @context is. */
typedef void line_writer(void *context, struct output *output, const struct line *line);

void line_cache_init(struct line_cache *cache);
void line_cache_deinit(struct line_cache *cache);

/* For the writer of a head: the last @digits written, if any, are the fraction of the time. */
void line_head_mark_fraction(struct line_head *head, size_t digits);
void line_head_renew(struct line_head *head, const void *shape, const struct line *line,
		     line_writer *write, void *context);

static inline bool line_head_has_task(const struct line_head *head, const void *shape,
				      const struct line *line)
{
	return head->shape == shape && head->thread == line->thread && head->cpu == line->cpu &&
	       head->period == line->period;
}

static inline void line_cache_print_head(struct line_cache *cache, struct output *output,
					 const void *shape, const struct line *line,
					 line_writer *write, void *context)
{
	struct line_head *head = &cache->head;

	if (unlikely(!line_head_has_task(head, shape, line) || head->time != line->time))
		line_head_renew(head, shape, line, write, context);
	output_bytes(output, head->text.buffer, head->text.used);
}

static inline struct text_key line_tail_key(const struct line *line, uint32_t fields)
{
	return (struct text_key){ line->from, line->to,
				  line->flags | line->mode << 12 | line->size << 16 |
					  line->kind << 24 | (uint64_t)fields << 32 };
}

/* Whether the key says all about the tail. */
static inline bool line_tail_recurs(const struct line *line, uint32_t fields)
{
	return line->kind <= LINE_INSTRUCTION && !line->stacks && !(fields & FIELD_CALLINDENT);
}

void line_cache_write_tail(struct line_cache *cache, struct output *output, uint32_t fields,
			   const struct line *line, line_writer *write, void *context);

/* @fields are those that are printed, of enum script_field. */
static inline void line_cache_print_tail(struct line_cache *cache, struct output *output,
					 uint32_t fields, const struct line *line,
					 line_writer *write, void *context)
{
	if (!line_tail_recurs(line, fields) ||
	    !text_cache_print(&cache->tails, output, line_tail_key(line, fields)))
		line_cache_write_tail(cache, output, fields, line, write, context);
}

/* Writes the first @count of the nine digits of the nanoseconds in @time. */
void write_fraction(char *digits, size_t count, uint64_t time);
