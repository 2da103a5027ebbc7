/*
 * What the runtime has in place of a C library.
 *
 * The program's own library is out of bounds: it may be missing, or in the middle of a call. libc.c
 * also defines the few standard functions that the shared producer code and the compiler call.
 */
#pragma once

#include <sys/syscall.h>

#include "util/base/common.h"

#define PAGE_SIZE UINT64_C(4096)

static inline long system_call(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
			       uint64_t e, uint64_t f)
{
	register uint64_t r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

#define SYSTEM_CALL_PADDED(number, a, b, c, d, e, f, ...)                               \
	system_call(number, (uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), \
		    (uint64_t)(e), (uint64_t)(f))
/* KERNEL(SYS_munmap, memory, size) gives the result, or minus an errno. */
#define KERNEL(...) SYSTEM_CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool is_failure(long result)
{
	return result < 0 && result > -(long)PAGE_SIZE;
}

static inline uint64_t page_start(uint64_t address)
{
	return address & -PAGE_SIZE;
}

/* Private zeroed pages, or NULL. */
void *map_pages(size_t size);

/* Whether the program could access the @size bytes, at least 8, at @address. This one writes. */
bool memory_is_writable(uint64_t address, size_t size);
bool memory_is_readable(uint64_t address, size_t size);
/* These fail where the kernel would say EFAULT. @size is at least 8. */
bool copy_from_program(void *bytes, uint64_t address, size_t size);
bool copy_to_program(uint64_t address, const void *bytes, size_t size);

/* A zeroed one is free. */
struct lock {
	uint32_t state;
};

void lock_acquire(struct lock *lock);
void lock_release(struct lock *lock);

#define HEAP_CLASSES 17

struct heap {
	struct lock lock;
	char *next, *end;
	void *free_lists[HEAP_CLASSES]; /* of blocks whose size is two to the power of the index */
	struct block_header *mappings;	/* the chunks of small blocks, and the large blocks */
};

void heap_deinit(struct heap *heap);
