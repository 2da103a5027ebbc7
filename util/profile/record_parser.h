/* What the files that parse a stored profile share: how the fields of a record are read. */
#pragma once

#include "util/base/varint.h"
#include "util/profile/stored.h"

/* Or chains: far above any real profile's, so that using it takes bounded room. */
#define MAX_CONTEXTS (1 << 26)

struct record_parser {
	struct profile *profile;
	struct counts *counts;
	/* Those of the current record. A value out of range counts as an overrun. */
	struct cursor fields;
	uint64_t previous_end; /* of a run */
	uint64_t code_size;
	size_t sampled_origins;
};

/* Fields that an earlier release did not write are zero or empty. */
static inline uint64_t get(struct record_parser *parser)
{
	return cursor_left(&parser->fields) ? cursor_varint(&parser->fields) : 0;
}

static inline uint64_t get_up_to(struct record_parser *parser, uint64_t most)
{
	uint64_t number = get(parser);

	parser->fields.overrun |= number > most;
	return min_u64(number, most);
}

static inline int32_t get_signed(struct record_parser *parser)
{
	return (int32_t)zigzag_decode(get_up_to(parser, UINT32_MAX));
}

/* An image that came earlier, or NO_IMAGE. */
static inline uint32_t get_image(struct record_parser *parser)
{
	return get_up_to(parser, parser->profile->stubs.count) - 1;
}

static inline struct cursor get_bytes(struct record_parser *parser, uint64_t most)
{
	return cursor_take(&parser->fields, get_up_to(parser, most));
}

static inline struct elapsed get_elapsed(struct record_parser *parser)
{
	struct elapsed elapsed;

	for (size_t i = 0; i < ELAPSED_PARTS; i++)
		elapsed.parts[i] = get(parser);
	return elapsed;
}

/* Of read_calls.c. Each takes one record, and returns false if that makes no sense. */
bool parse_calls(struct record_parser *parser);
bool parse_stack_faults(struct record_parser *parser);
bool parse_place(struct record_parser *parser);
bool parse_site(struct record_parser *parser);
bool parse_chain(struct record_parser *parser);
bool parse_digest(struct record_parser *parser);
bool parse_stretch(struct record_parser *parser);
