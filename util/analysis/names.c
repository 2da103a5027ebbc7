#include "util/analysis/names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "util/base/buffer.h"
#include "util/elf/symbol.h"

#define OPERATOR "operator"
#define OPERATOR_SIGNS "()[]+-*/%^&|~!=<> "
#define LONGEST_KEPT_ARGUMENTS 12
#define ELLIPSIS "…"
#define ASCII_ELLIPSIS ".."

static bool follows_operator(const char *text, const char *at)
{
	return (size_t)(at - text) >= strlen(OPERATOR) &&
	       starts_with(at - strlen(OPERATOR), OPERATOR);
}

/* Not in "operator<<", nor where Rust starts a path with "<Type as Trait>". */
static bool opens_arguments(const char *text, const char *at)
{
	const char *signs = at;

	if (*at != '<' || at == text || follows_operator(text, at))
		return false;
	while (signs > text && strchr(OPERATOR_SIGNS, signs[-1]))
		signs--;
	if (follows_operator(text, signs))
		return at - signs > 1 || *signs != '<';
	return isalnum((uint8_t)at[-1]) || strchr("_:]", at[-1]);
}

/* The > that ends the template arguments which start @at a place in @text, or NULL if none do. */
static const char *arguments_end(const char *text, const char *at)
{
	if (!opens_arguments(text, at))
		return NULL;
	for (size_t depth = 0; *at; at++) {
		depth += *at == '<';
		if (*at == '>' && at[-1] != '-' && !--depth)
			return at;
	}
	return NULL;
}

char *name_fold(const char *text, const char *mark)
{
	struct buffer folded = { 0 };

	for (const char *next = text; *next; next++) {
		const char *end = arguments_end(text, next);

		if (end && end - next - 1 > LONGEST_KEPT_ARGUMENTS) {
			buffer_printf(&folded, "<%s", mark);
			next = end;
		}
		buffer_append(&folded, next, 1);
	}
	return buffer_string(&folded);
}

bool name_has_ellipsis(const char *text)
{
	return strstr(text, ELLIPSIS) || strstr(text, ASCII_ELLIPSIS);
}

static const char *ellipsis_of(const char *text)
{
	return strstr(text, ELLIPSIS) ? ELLIPSIS : ASCII_ELLIPSIS;
}

bool name_is_folded_from(const char *text, const char *name)
{
	AUTO_FREE char *folded = name_fold(name, ellipsis_of(text));

	return !strcmp(text, folded);
}

bool name_is_cut_from(const char *text, const char *name)
{
	CLEANUP(buffer_deinit) struct buffer pattern = { 0 };
	const char *mark = ellipsis_of(text);

	while (*text) {
		bool is_mark = starts_with(text, mark);

		if (!is_mark && strchr("*?[\\", *text))
			buffer_append(&pattern, "\\", 1);
		buffer_append(&pattern, is_mark ? "*" : text, 1);
		text += is_mark ? strlen(mark) : 1;
	}
	return !fnmatch(buffer_string(&pattern), name, 0);
}

/* Whether a name was cut among its template arguments, so that their brackets do not pair. */
static bool is_cut_in_arguments(const char *text)
{
	if (!name_has_ellipsis(text))
		return false;
	for (const char *at = text; *at; at++) {
		const char *end = arguments_end(text, at);

		if (!end &&
		    (opens_arguments(text, at) || (*at == '>' && (at == text || at[-1] != '-'))))
			return true;
		at = end ?: at;
	}
	return false;
}

/* A comma among template arguments does not end an item. */
static const char *item_end(const char *item)
{
	const char *end = item;

	if (strchr(item, ',') && is_cut_in_arguments(item))
		return strchr(item, '\0');
	for (; *end && *end != ','; end++)
		end = arguments_end(item, end) ?: end;
	return end;
}

char *names_take_item(const char **rest)
{
	const char *item = *rest;
	const char *end = item_end(item);

	*rest = *end ? end + 1 + strspn(end + 1, " ") : NULL;
	return xstrndup(item, end - item);
}

/* Among template arguments, a * that follows a type makes a pointer of it. */
static bool pattern_matches(const char *item, const char *end, const char *name)
{
	CLEANUP(buffer_deinit) struct buffer pattern = { 0 };
	const char *arguments = item;

	for (const char *next = item; next < end; next++) {
		if (next >= arguments)
			arguments = arguments_end(item, next) ?: arguments;
		if (*next == '*' && next < arguments && !strchr("<,: ", next[-1]))
			buffer_append(&pattern, "\\", 1);
		buffer_append(&pattern, next, 1);
	}
	return !fnmatch(buffer_string(&pattern), name, 0);
}

/* A name may hold any other comma too, so it is compared across them. */
static bool list_has(const char *list, const char *name)
{
	size_t length = strlen(name);

	for (const char *item = list;; item += 1 + strspn(item + 1, " ")) {
		const char *end = item_end(item);

		if (!strncmp(item, name, length) && (!item[length] || item[length] == ','))
			return true;
		if (memchr(item, '*', end - item) && pattern_matches(item, end, name))
			return true;
		if (!*end)
			return false;
		item = end;
	}
}

bool names_admit_image(const char *list, const char *path)
{
	return !list || list_has(list, path) || list_has(list, basename(path));
}

bool names_admit_function(const char *list, const char *name)
{
	const char *suffix = cold_suffix(name) ?: strchr(name, '@');
	AUTO_FREE char *plain =
		suffix && strcmp(suffix, "@plt") != 0 ? xstrndup(name, suffix - name) : NULL;

	return list_has(list, name) || (plain && list_has(list, plain));
}

bool names_admit_symbol(const char *list, const struct symbol *symbol)
{
	if (!list)
		return true;
	if (!symbol_own_name(symbol))
		return list_has(list, UNKNOWN_NAME) ||
		       (symbol && list_has(list, symbol_name(symbol)));
	return names_admit_function(list, symbol_name(symbol)) ||
	       names_admit_function(list, symbol->raw_name);
}
