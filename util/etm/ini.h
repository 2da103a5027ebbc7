/*
 * The ini files of an Arm snapshot directory.
 *
 * Names of sections and keys have no case. Line ends of any kind, a byte order mark, UTF-16,
 * spaces around anything, quotes around a value and comments after ';' or '#' are all taken.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/error.h"

struct ini_entry {
	const char *section; /* all entries under one heading have the same pointer */
	const char *key;
	const char *value;
	unsigned int line;
};

struct ini {
	char *path;
	char *text;
	size_t size;
	ARRAY(struct ini_entry) entries; /* in the file's order; a key may repeat */
};

/* @ini needs ini_deinit() also after a failure. */
MUST_CHECK struct error *ini_read(struct ini *ini, const char *path);
void ini_deinit(struct ini *ini);

/* The first entry with @key, or NULL. A key's suffix in parentheses, as in PC(size:64), is cut. */
const struct ini_entry *ini_find(const struct ini *ini, const char *section, const char *key);
/* The same, but its absence is an error. */
MUST_CHECK struct error *ini_require(const struct ini *ini, const char *section, const char *key,
				     const char **value);
/* Decimal, or hexadecimal after 0x. Leaves *@value alone if there is no such key. */
MUST_CHECK struct error *ini_number(const struct ini *ini, const char *section, const char *key,
				    uint64_t *value);
