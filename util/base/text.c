#include "util/base/text.h"

#include <ctype.h>

#include "util/base/file.h"

char *text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]); end--)
		text[end - 1] = '\0';
	return text;
}

static bool has_mark(const struct buffer *content, const char *mark)
{
	return content->size >= strlen(mark) && !memcmp(content->bytes, mark, strlen(mark));
}

/* One UTF-16 unit as UTF-8. */
static void append_character(struct buffer *text, unsigned int unit)
{
	if (unit < 0x80)
		buffer_printf(text, "%c", unit);
	else if (unit < 0x800)
		buffer_printf(text, "%c%c", 0xc0 | unit >> 6, 0x80 | (unit & 0x3f));
	else
		buffer_printf(text, "%c%c%c", 0xe0 | unit >> 12, 0x80 | (unit >> 6 & 0x3f),
			      0x80 | (unit & 0x3f));
}

/* Leaves UTF-8 without a byte order mark. */
static void normalise_encoding(struct buffer *content)
{
	bool big_endian = has_mark(content, "\xfe\xff");

	if (big_endian || has_mark(content, "\xff\xfe")) {
		struct buffer text = {};

		for (size_t at = 0; at + 1 < content->size; at += 2)
			append_character(&text, content->bytes[at + !big_endian] << 8 |
							content->bytes[at + big_endian]);
		buffer_deinit(content);
		*content = text;
	}
	if (has_mark(content, "\xef\xbb\xbf"))
		buffer_consume(content, 3);
}

struct error *text_read_file(const char *path, size_t limit, struct buffer *content)
{
	TRY(file_read_all(path, limit, content));
	normalise_encoding(content);
	return NULL;
}

char *text_next_line(char **rest)
{
	for (char *line; (line = strsep(rest, "\r\n"));) {
		line = text_trim(line);
		if (*line)
			return line;
	}
	return NULL;
}
