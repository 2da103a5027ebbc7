/*
 * The one writer of JSON and CSV. Code names a thing's values in order, and the syntax decides how
 * they are spelled, so one function can describe a thing in every format.
 *
 * In a list, values have no key: pass NULL. A key is written as it is, so it must need no escaping.
 */
#pragma once

#include "util/base/output.h"

enum fields_syntax {
	FIELDS_WORDS,	    /* key=value words, for people */
	FIELDS_CSV,	    /* values only; a null is empty */
	FIELDS_JSON,	    /* without spaces */
	FIELDS_SPACED_JSON, /* with one after each comma and colon */
};

struct fields {
	struct output *output;
	enum fields_syntax syntax;
	bool separate;	    /* a value has been written at this level */
	uint8_t line_start; /* after fields_break(), the indent plus one; else 0 */
};

void fields_null(struct fields *fields, const char *key);
void fields_number(struct fields *fields, const char *key, uint64_t value);
/* Null unless it @is_known. */
void fields_optional(struct fields *fields, const char *key, bool is_known, uint64_t value);
void fields_signed(struct fields *fields, const char *key, int64_t value);
/* With as many decimals as @scale, a power of ten, has zeros. It does not go through printf(). */
void fields_fixed(struct fields *fields, const char *key, double value, uint64_t scale);
/* As printf() writes it with @format, such as "%.3f". */
void fields_real(struct fields *fields, const char *key, const char *format, double value);
/* In JSON a string, as "0x4000", since not every reader keeps 64 bits of a number. */
void fields_hex(struct fields *fields, const char *key, uint64_t value);
void fields_bool(struct fields *fields, const char *key, bool value);
/* Null for NULL. */
void fields_string(struct fields *fields, const char *key, const char *value);
/* Two hexadecimal digits for each byte. */
void fields_bytes(struct fields *fields, const char *key, const uint8_t *bytes, size_t size);

/* @bracket is [ or {, and ] or } to close. CSV has neither. */
void fields_open(struct fields *fields, const char *key, char bracket);
void fields_close(struct fields *fields, char bracket);
/* Opens and closes one row: an object in JSON, a line in CSV. */
void fields_open_row(struct fields *fields);
void fields_close_row(struct fields *fields);
/* Closes the outermost object, and ends its line. */
void fields_finish(struct fields *fields);

/* Writes what comes before a value, for a caller that has cached the value's text. */
void fields_start(struct fields *fields, const char *key);

static inline bool fields_is_json(const struct fields *fields)
{
	return fields->syntax >= FIELDS_JSON;
}

/* In JSON, the next value starts a line, with @indent spaces. */
static inline void fields_break(struct fields *fields, unsigned int indent)
{
	fields->line_start = fields_is_json(fields) ? indent + 1 : 0;
}

/* A JSON document whose outermost object is open. */
static inline struct fields fields_document(struct output *output, enum fields_syntax syntax)
{
	output_char(output, '{');
	return (struct fields){ .output = output, .syntax = syntax };
}

static inline void output_hex_byte(struct output *output, uint8_t byte)
{
	output_char(output, "0123456789abcdef"[byte >> 4]);
	output_char(output, "0123456789abcdef"[byte & 0xf]);
}
