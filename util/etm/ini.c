#include "util/etm/ini.h"

#include <ctype.h>
#include <errno.h>

#include "util/base/file.h"

#define INI_SIZE_LIMIT (4 * MIB)

/* A comment starts a line or follows a space, so that a file's name may hold its mark. */
static char *cut_comment(char *line)
{
	for (char *at = line; *at; at++) {
		if ((*at == ';' || *at == '#') && (at == line || isspace((unsigned char)at[-1]))) {
			*at = '\0';
			break;
		}
	}
	return text_trim(line);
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
		entry->section = text_trim(line + 1);
		return NULL;
	}
	entry->key = text_trim(line);
	entry->value = unquote(text_trim(separator + 1));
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
	TRY(text_read_file(path, INI_SIZE_LIMIT, &content));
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
