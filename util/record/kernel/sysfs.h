/*
 * The small text files of /sys and /proc.
 *
 * Which of them exist depends on the kernel, so a missing one is an answer and not an error.
 * Functions in this folder that take a @root put it before such paths: it is HOST_ROOT, or a
 * tree that a test has built.
 */
#pragma once

#include "util/base/units.h"

#define HOST_ROOT ""

struct name_list {
	ARRAY(char *) names;
};

void name_list_deinit(struct name_list *list);
/* "a, b, c", or "none". The caller frees it. */
char *name_list_join(const struct name_list *list);

bool sysfs_exists(const char *directory, const char *name);
/* The content without its last newline, or NULL. The caller frees it. */
char *sysfs_text(const char *directory, const char *name);
/* A number in @base, or @fallback. A negative one is sign-extended. */
uint64_t sysfs_number(const char *directory, const char *name, int base, uint64_t fallback);
/* Adds the entries of a directory, in the order of strverscmp(). */
void sysfs_list(const char *directory, const char *name, struct name_list *list);

MUST_CHECK struct error *sysfs_online_cpus(const char *root, struct id_list *cpus);
