#include "util/analysis/names.h"

#include <fnmatch.h>
#include <string.h>

#include "util/base/memory.h"

/* A name may hold commas itself, as a template's does, so every stretch between commas is tried. */
static bool list_has(const char *list, const char *name)
{
	size_t length = strlen(name);

	for (const char *item = list;; item++) {
		if (!strncmp(item, name, length) && (!item[length] || item[length] == ','))
			return true;

		const char *end = strchrnul(item, ',');

		if (memchr(item, '*', end - item)) {
			AUTO_FREE char *pattern = xstrndup(item, end - item);

			if (!fnmatch(pattern, name, 0))
				return true;
		}
		if (!*end)
			return false;
		item = end;
	}
}

bool names_admit_image(const char *list, const char *path)
{
	return !list || list_has(list, path) || list_has(list, basename(path));
}

bool names_admit_symbol(const char *list, const struct symbol *symbol)
{
	if (!list)
		return true;
	if (!symbol)
		return list_has(list, UNKNOWN_NAME);
	return list_has(list, symbol_name(symbol)) || list_has(list, symbol->raw_name);
}
