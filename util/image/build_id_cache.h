/*
 * perf's build-id cache, which keeps a copy of each traced file so that a recording still decodes
 * after the file was rebuilt or deleted:
 *
 *	CACHE/usr/bin/gzip/ID/elf	the copy; "vdso" for [vdso], "kallsyms" for the kernel
 *	CACHE/.build-id/I/D		a link to that directory, split after two digits
 */
#pragma once

#include "util/elf/build_id.h"

#define VDSO_NAME "[vdso]"
#define VDSO_PREFIX "[vdso" /* of its 32-bit forms too */
#define KERNEL_NAME "[kernel.kallsyms]"

/* $PERF_BUILDID_DIR, else ~/.debug, else NULL. The caller frees it. */
char *build_id_cache_default(void);

/*
 * These copy a file into the cache, unless it is there. An entry appears whole or not at all.
 * @name is the path as recorded; whatever it holds, nothing is written outside @cache.
 */
MUST_CHECK struct error *build_id_cache_add_fd(const char *cache, const char *name,
					       const struct build_id *id, int fd);
MUST_CHECK struct error *build_id_cache_add_bytes(const char *cache, const char *name,
						  const struct build_id *id, const void *bytes,
						  size_t size);

/* Marks an entry as just used. */
void build_id_cache_touch(const char *cache, const struct build_id *id);
/* Removes all but the @kept entries of @name that were added or used last. */
void build_id_cache_trim(const char *cache, const char *name, size_t kept);

/* "CACHE/.build-id/I/D" and @suffix, which the caller frees. Debug files are laid out alike. */
char *build_id_path(const char *cache, const struct build_id *id, const char *suffix);
/* The suffix of the copy of the file that was recorded as @name: "/elf", "/vdso" or "/kallsyms". */
const char *build_id_cache_leaf(const char *name);
