/*
 * Named values on one line, written either as key=value words or as a JSON object, so that one
 * piece of code describes a thing in both forms. In a list, values have no key: pass NULL.
 */
#pragma once

#include "util/base/output.h"

struct fields {
	struct output *output;
	bool json;
	bool separate; /* a value has been written at this level */
};

void fields_number(struct fields *fields, const char *key, uint64_t value);
void fields_signed(struct fields *fields, const char *key, int64_t value);
/* In JSON a string, as "0x4000", since not every reader keeps 64 bits of a number. */
void fields_hex(struct fields *fields, const char *key, uint64_t value);
void fields_bool(struct fields *fields, const char *key, bool value);
/* @value may be NULL. */
void fields_string(struct fields *fields, const char *key, const char *value);
/* Two hexadecimal digits for each byte. */
void fields_bytes(struct fields *fields, const char *key, const uint8_t *bytes, size_t size);

/* @bracket is [ or {, and ] or } to close. */
void fields_open(struct fields *fields, const char *key, char bracket);
void fields_close(struct fields *fields, char bracket);

static inline void output_hex_byte(struct output *output, uint8_t byte)
{
	output_char(output, "0123456789abcdef"[byte >> 4]);
	output_char(output, "0123456789abcdef"[byte & 0xf]);
}
