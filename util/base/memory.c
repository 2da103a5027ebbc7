#include "util/base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static void (*prepare_for_exit)(void);

void memory_on_exhaustion(void (*prepare)(void))
{
	prepare_for_exit = prepare;
}

void memory_exhausted(void)
{
	if (prepare_for_exit)
		prepare_for_exit();
	fputs("itrace: out of memory\n", stderr);
	_exit(EXIT_FAILURE);
}

static void *checked(void *memory)
{
	if (!memory)
		memory_exhausted();
	return memory;
}

void *xmalloc(size_t size)
{
	return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
	return checked(reallocarray(memory, count ? count : 1, size ? size : 1));
}

void *xmemdup(const void *memory, size_t size)
{
	void *copy = xmalloc(size);

	return size ? memcpy(copy, memory, size) : copy;
}

char *xstrdup(const char *string)
{
	return checked(strdup(string));
}

char *xstrndup(const char *string, size_t length)
{
	return checked(strndup(string, length));
}

char *xasprintf(const char *format, ...)
{
	va_list arguments;
	char *string;

	va_start(arguments, format);
	int length = vasprintf(&string, format, arguments);
	va_end(arguments);
	return checked(length < 0 ? NULL : string);
}

static uint8_t *map_zeroed(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return checked(pages == MAP_FAILED ? NULL : pages);
}

/* Clearing a huge page costs about as much as faulting in an eighth of it in small ones. */
static bool wants_huge_pages(size_t size)
{
	return size >= HUGE_PAGE_SIZE / 8;
}

void *pages_alloc(size_t size)
{
	if (!wants_huge_pages(size))
		return map_zeroed(size);

	size = align_up(size, HUGE_PAGE_SIZE);
	uint8_t *area = map_zeroed(size + HUGE_PAGE_SIZE);
	size_t lead = align_up((uintptr_t)area, HUGE_PAGE_SIZE) - (uintptr_t)area;

	if (lead)
		munmap(area, lead);
	munmap(area + lead + size, HUGE_PAGE_SIZE - lead);
	madvise(area + lead, size, MADV_HUGEPAGE);
	return area + lead;
}

void pages_free(void *pages, size_t size)
{
	if (pages)
		munmap(pages, wants_huge_pages(size) ? align_up(size, HUGE_PAGE_SIZE) : size);
}

uint64_t address_space_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX :
										 limit.rlim_cur;
}

/* The heap's first size. It costs only address space until it is used. */
#define RESERVE (96 * MIB)
#define LARGEST_ON_HEAP (32 * MIB)

void malloc_tune(void)
{
	/* Where addresses are scarce, none are set aside, neither here nor for each thread. */
	if (address_space_limit() != UINT64_MAX) {
		mallopt(M_ARENA_MAX, 1);
		return;
	}

	uintptr_t start = align_up((uintptr_t)sbrk(0), HUGE_PAGE_SIZE);

	mallopt(M_MMAP_THRESHOLD, LARGEST_ON_HEAP);
	mallopt(M_TRIM_THRESHOLD, 2 * RESERVE);

	/* madvise() does not apply to what the heap gains later, so it is grown all at once. */
	mallopt(M_TOP_PAD, RESERVE);
	void *volatile filler = malloc(MIB);
	mallopt(M_TOP_PAD, MIB);
	free(filler);

	uintptr_t end = (uintptr_t)sbrk(0);

	if (start < end)
		madvise((void *)start, end - start, MADV_HUGEPAGE);
}
