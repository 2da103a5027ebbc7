/*
 * The copy of the running kernel's code that --kcore makes.
 *
 * The kernel patches itself as it boots and runs, so its trace decodes only against its memory.
 * The copy is an ELF core file with the code alone, beside kallsyms and modules, as perf has it.
 */
#pragma once

#include "util/base/error.h"

/* NULL if /proc/kcore can be read. */
MUST_CHECK struct error *kcore_check(const char *root);
/* Creates @directory, and the files kcore, kallsyms and modules in it. */
MUST_CHECK struct error *kcore_save(const char *root, const char *directory);
