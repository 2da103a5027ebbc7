#include "util/base/escape.h"

#include <stdio.h>
#include <string.h>

#define ESCAPED_BYTE_WIDTH 4

struct character {
	uint32_t code;
	unsigned int size; /* 0: the first byte is not valid UTF-8 */
};

static struct character character_read(const uint8_t *bytes)
{
	static const uint32_t least_code[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const struct character invalid = { 0 };

	if (bytes[0] < 0x80)
		return (struct character){ bytes[0], 1 };
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return invalid;

	unsigned int size = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	uint32_t code = bytes[0] & (0x7f >> size);

	for (unsigned int i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return invalid;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least_code[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return invalid;
	return (struct character){ code, size };
}

/* C0 and C1 controls, and the characters that break a line or reorder it. */
static bool character_is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

/* The main blocks of marks that combine and of East Asian characters. wcwidth() needs a locale. */
static unsigned int character_width(uint32_t code)
{
	static const struct {
		uint32_t first, last;
		unsigned int width;
	} ranges[] = {
		{ 0x300, 0x36f, 0 },	 { 0x1100, 0x115f, 2 },	  { 0x200b, 0x200f, 0 },
		{ 0x2e80, 0x3098, 2 },	 { 0x3099, 0x309a, 0 },	  { 0x309b, 0xa4cf, 2 },
		{ 0xac00, 0xd7a3, 2 },	 { 0xf900, 0xfaff, 2 },	  { 0xfe00, 0xfe0f, 0 },
		{ 0xfe30, 0xfe6f, 2 },	 { 0xff01, 0xff60, 2 },	  { 0xffe0, 0xffe6, 2 },
		{ 0x1f300, 0x1f64f, 2 }, { 0x1f900, 0x1f9ff, 2 }, { 0x20000, 0x3fffd, 2 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges) && code >= ranges[i].first; i++) {
		if (code <= ranges[i].last)
			return ranges[i].width;
	}
	return 1;
}

/* What a format writes in place of an ASCII character; NULL leaves the character alone. */
struct replacements {
	const char *of[128];
};

static void escape_character(struct output *output, const uint8_t *bytes, size_t size,
			     const struct replacements *replacements)
{
	if (!output)
		return;
	if (size == 1 && replacements->of[*bytes])
		output_string(output, replacements->of[*bytes]);
	else
		output_bytes(output, bytes, size);
}

/* @output may be NULL, to measure only. */
static size_t escape(struct output *output, const char *name,
		     const struct replacements *replacements)
{
	size_t width = 0;

	for (const uint8_t *next = (const uint8_t *)name; *next;) {
		struct character character = character_read(next);

		if (character.size && !character_is_control(character.code)) {
			escape_character(output, next, character.size, replacements);
			next += character.size;
			width += character_width(character.code);
			continue;
		}
		escape_character(output, (const uint8_t *)"\\", 1, replacements);
		if (output)
			output_printf(output, "x%02x", *next);
		next++;
		width += ESCAPED_BYTE_WIDTH;
	}
	return width;
}

static const struct replacements no_replacements;

size_t escape_text(struct output *output, const char *name)
{
	return escape(output, name, &no_replacements);
}

size_t escape_text_width(const char *name)
{
	return escape(NULL, name, &no_replacements);
}

void escape_json(struct output *output, const char *name)
{
	if (!name) {
		output_string(output, "null");
		return;
	}
	output_char(output, '"');
	for (const uint8_t *next = (const uint8_t *)name; *next;) {
		struct character character = character_read(next);

		if (!character.size)
			output_printf(output, "\\\\x%02x", *next);
		else if (*next == '"' || *next == '\\')
			output_printf(output, "\\%c", *next);
		else if (character_is_control(character.code) ||
			 (*next == '<' && (next[1] == '/' || next[1] == '!')))
			output_printf(output, "\\u%04x", character.code);
		else
			output_bytes(output, next, character.size);
		next += character.size ? character.size : 1;
	}
	output_char(output, '"');
}

void escape_csv(struct output *output, const char *name)
{
	static const struct replacements csv = { .of = { ['"'] = "\"\"" } };
	bool quoted = strpbrk(name, "\",;");

	if (quoted)
		output_char(output, '"');
	if (*name && strchr("=+-@", *name))
		output_char(output, '\'');
	escape(output, name, &csv);
	if (quoted)
		output_char(output, '"');
}

void escape_dot(struct output *output, const char *name)
{
	static const struct replacements dot = {
		.of = { ['"'] = "\\\"", ['\\'] = "\\\\", ['&'] = "&amp;" }
	};

	escape(output, name, &dot);
}

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%"

void append_shell_word(struct buffer *text, const char *word)
{
	if (*word && !word[strspn(word, PLAIN_CHARACTERS)]) {
		buffer_printf(text, "%s", word);
		return;
	}
	buffer_printf(text, "'");
	for (; *word; word++)
		buffer_printf(text, *word == '\'' ? "%c\\''" : "%c", *word);
	buffer_printf(text, "'");
}
