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

/* What 'ulimit -v' has set, in bytes, or UINT64_MAX. */
uint64_t address_space_limit(void);

#define CACHE_LINE_SIZE 64
/* A loop over scattered items fetches the one that comes this many turns later. */
#define FETCH_AHEAD 8

/* Starts to bring bytes into the cache. gcc drops a call to a function that does nothing else. */
ALWAYS_INLINE void fetch_soon(const void *bytes, size_t size)
{
	for (size_t offset = 0; offset < size - 1; offset += CACHE_LINE_SIZE)
		__builtin_prefetch((const uint8_t *)bytes + offset);
	__builtin_prefetch((const uint8_t *)bytes + size - 1);
}

_Noreturn void memory_exhausted(void);
/* Has memory_exhausted() call @prepare before it prints, so that a full screen can be left. */
void memory_on_exhaustion(void (*prepare)(void));

static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

/* Frees the variable's memory when it goes out of scope. */
#define AUTO_FREE CLEANUP(free_pointer)

/*
 * Decoding builds and drops large arrays in quick succession. Left to itself, malloc() maps each
 * anew, and faulting them in a page at a time takes a tenth of a report.
 */

/* Makes malloc() keep its memory, in huge pages. That holds for the process: not for a library. */
void malloc_tune(void);
