/*
 * A bundle holds the unpacked files of an archive.
 *
 * Each is a temporary file without a name, and the names from the archive are only keys to them.
 * So no name can lead anywhere, and nothing stays on disk however the process ends.
 */
#pragma once

#include "util/base/error.h"

struct bundle;

struct bundle *bundle_create(void);
void bundle_destroy(struct bundle *bundle);

/* A new, empty file. The descriptor stays the bundle's. */
MUST_CHECK struct error *bundle_add(struct bundle *bundle, const char *name, int *fd);
/* Gives a file another name. False if there is no @target. */
bool bundle_link(struct bundle *bundle, const char *name, const char *target);
/* A path that opens the file called @name, or NULL. @bundle may be NULL. */
const char *bundle_path(const struct bundle *bundle, const char *name);

/* @path as a name in an archive: relative, and without "." or "..". The caller frees it. */
char *bundle_name(const char *path);
