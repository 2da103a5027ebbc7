#include "util/base/malloc_tuning.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/base/memory.h"

/* Only addresses, until they are used. */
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

	/* Advice does not pass to what the heap gains later, so it is made to grow all at once. */
	mallopt(M_TOP_PAD, RESERVE);
	void *volatile filler = malloc(MIB);
	mallopt(M_TOP_PAD, MIB);
	free(filler);

	uintptr_t end = (uintptr_t)sbrk(0);

	if (start < end)
		madvise((void *)start, end - start, MADV_HUGEPAGE);
}
