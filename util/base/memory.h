/*
 * Allocation that does not return failure.
 *
 * A size that comes from input is checked against a limit before it gets here, so failure means
 * that the machine is out of memory. That ends the process, with one line and status 1.
 */
#pragma once

#include <stdlib.h>

#include "util/base/common.h"

#define HUGE_PAGE_SIZE (2 * MIB)

#define ALLOCATOR __attribute__((returns_nonnull, warn_unused_result))

ALLOCATOR void *xmalloc(size_t size);
ALLOCATOR void *xcalloc(size_t count, size_t size);
ALLOCATOR void *xreallocarray(void *memory, size_t count, size_t size);
ALLOCATOR void *xmemdup(const void *memory, size_t size);
ALLOCATOR char *xstrdup(const char *string);
ALLOCATOR char *xstrndup(const char *string, size_t length);
ALLOCATOR char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);

/* Zeroed pages for a big table that is read at random: huge ones where the kernel gives them. */
ALLOCATOR void *pages_alloc(size_t size);
void pages_free(void *pages, size_t size);

_Noreturn void memory_exhausted(void);

static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

/* Frees the variable's memory when it goes out of scope. */
#define AUTO_FREE CLEANUP(free_pointer)
