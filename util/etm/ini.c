#include "util/etm/ini.h"

#include <ctype.h>
#include <errno.h>

#include "util/base/file.h"

#define INI_SIZE_LIMIT (4 * MIB)

char *ini_trim(char *text)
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

/* A comment starts a line or follows a space, so that a file's name may hold its mark. */
static char *cut_comment(char *line)
{
	for (char *at = line; *at; at++) {
		if ((*at == ';' || *at == '#') && (at == line || isspace((unsigned char)at[-1]))) {
			*at = '\0';
			break;
		}
	}
	return ini_trim(line);
}

static char *unquote(char *value)
{
	size_t length = strlen(value);

	if (length < 2 || (*value != '"' && *value != '\'') || value[length - 1] != *value)
		return value;
	value[length - 1] = '\0';
	return value + 1;
}

/* @entry has the line's number, and the section that the line is in or changes. */
static struct error *parse_line(struct ini *ini, char *line, struct ini_entry *entry)
{
	char *separator = strchr(line, *line == '[' ? ']' : '=');

	if (!*line)
		return NULL;
	if (!separator)
		return error_create("%s:%u: expected [SECTION] or KEY=VALUE", ini->path,
				    entry->line);
	*separator = '\0';
	if (*line == '[') {
		entry->section = ini_trim(line + 1);
		return NULL;
	}
	entry->key = ini_trim(line);
	entry->value = unquote(ini_trim(separator + 1));
	array_push(&ini->entries, *entry);
	return NULL;
}

static struct error *parse_text(struct ini *ini)
{
	struct ini_entry entry = { .section = "", .line = 1 };

	for (char *line = ini->text; *line; entry.line++) {
		char *end = line + strcspn(line, "\r\n");
		char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');

		*end = '\0';
		TRY(parse_line(ini, cut_comment(line), &entry));
		line = next;
	}
	return NULL;
}

struct error *ini_read(struct ini *ini, const char *path)
{
	CLEANUP(buffer_deinit) struct buffer content = {};

	*ini = (struct ini){ .path = xstrdup(path) };
	TRY(file_read_all(path, INI_SIZE_LIMIT, &content));
	normalise_encoding(&content);
	ini->text = xstrdup(buffer_string(&content));
	ini->size = content.size;
	if (strlen(ini->text) != content.size)
		return error_at(path, strlen(ini->text), "not a text file");
	return parse_text(ini);
}

void ini_deinit(struct ini *ini)
{
	free(ini->path);
	free(ini->text);
	array_deinit(&ini->entries);
}

static bool key_matches(const char *written, const char *key)
{
	if (strncasecmp(written, key, strlen(key)) != 0)
		return false;
	written += strlen(key);
	written += strspn(written, " \t");
	return !*written || *written == '(';
}

const struct ini_entry *ini_find(const struct ini *ini, const char *section, const char *key)
{
	array_for_each(entry, &ini->entries)
		if (!strcasecmp(entry->section, section) && key_matches(entry->key, key))
			return entry;
	return NULL;
}

struct error *ini_require(const struct ini *ini, const char *section, const char *key,
			  const char **value)
{
	const struct ini_entry *entry = ini_find(ini, section, key);

	*value = entry ? entry->value : "";
	return entry ? NULL : error_create("%s: [%s] has no %s", ini->path, section, key);
}

struct error *ini_number(const struct ini *ini, const char *section, const char *key,
			 uint64_t *value)
{
	const struct ini_entry *entry = ini_find(ini, section, key);
	char *end;

	if (!entry)
		return NULL;
	errno = 0;
	*value = strtoull(entry->value, &end, strncasecmp(entry->value, "0x", 2) ? 10 : 16);
	if (errno || *end || !isdigit((unsigned char)*entry->value))
		return error_create("%s:%u: %s is not a number: '%s'", ini->path, entry->line, key,
				    entry->value);
	return NULL;
}
