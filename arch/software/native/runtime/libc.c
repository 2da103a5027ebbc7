#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include "arch/software/native/runtime/leave.h"

#define HEAP_CHUNK_SIZE (4 * MIB)
#define INVALID_HOW (-1)

/* The parameters have other names in the library's headers. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

void *mempcpy(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
	return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
	void *end = to;

	__asm__ volatile("rep movsb" : "+D"(end), "+S"(from), "+c"(size) : : "memory");
	return to;
}

void *memmove(void *to, const void *from, size_t size)
{
	if ((uintptr_t)to - (uintptr_t)from >= size)
		return memcpy(to, from, size);
	for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t)) {
		size_t last = size - sizeof(uint64_t);

		memcpy((char *)to + last, &(uint64_t){ load_le64((const char *)from + last) },
		       sizeof(uint64_t));
	}
	while (size--)
		((volatile char *)to)[size] = ((const char *)from)[size];
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	void *end = to;

	__asm__ volatile("rep stosb" : "+D"(end), "+c"(size) : "a"(byte) : "memory");
	return to;
}

int memcmp(const void *first, const void *second, size_t size)
{
	const uint8_t *a = first, *b = second;

	for (; size && *a == *b; size--)
		a++, b++;
	return size ? *a - *b : 0;
}

size_t strlen(const char *text)
{
	const volatile char *end = text;

	while (*end)
		end++;
	return end - text;
}

int strcmp(const char *first, const char *second)
{
	return memcmp(first, second, strlen(first) + 1);
}

int *__errno_location(void)
{
	return &thread_current()->errnum;
}

static long with_errno(long result)
{
	if (!is_failure(result))
		return result;
	errno = -result;
	return -1;
}

/* For futexes, which take four arguments at most. */
long syscall(long number, ...)
{
	uint64_t words[4];
	va_list arguments;

	va_start(arguments, number);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = va_arg(arguments, uint64_t);
	va_end(arguments);
	return with_errno(KERNEL(number, words[0], words[1], words[2], words[3]));
}

/* For PR_GET_NAME, which takes one. */
int prctl(int option, ...)
{
	va_list arguments;

	va_start(arguments, option);

	uint64_t word = va_arg(arguments, uint64_t);

	va_end(arguments);
	return with_errno(KERNEL(SYS_prctl, option, word));
}

void *shmat(int id, const void *place, int flags)
{
	return (void *)with_errno(KERNEL(SYS_shmat, id, place, flags));
}

int shmdt(const void *place)
{
	return with_errno(KERNEL(SYS_shmdt, place));
}

int shmctl(int id, int command, struct shmid_ds *status)
{
	return with_errno(KERNEL(SYS_shmctl, id, command, status));
}

int madvise(void *memory, size_t size, int advice)
{
	return with_errno(KERNEL(SYS_madvise, memory, size, advice));
}

pid_t getpid(void)
{
	return KERNEL(SYS_getpid);
}

pid_t gettid(void)
{
	return KERNEL(SYS_gettid);
}

uid_t geteuid(void)
{
	return KERNEL(SYS_geteuid);
}

uint64_t monotonic_ns(void)
{
	int (*read_clock)(clockid_t, struct timespec *) = thread_current()->process->clock_gettime;
	struct timespec now = { 0 };

	if (read_clock)
		read_clock(CLOCK_MONOTONIC, &now);
	else
		KERNEL(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

void *map_pages(size_t size)
{
	long memory = KERNEL(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

	return is_failure(memory) ? NULL : (void *)memory;
}

/*
 * rt_sigprocmask tries a word in each page, and changes nothing. Unlike a plain access, that needs
 * no handler for a signal that the program may have blocked.
 */
static bool can_access(uint64_t address, size_t size, bool writes)
{
	for (uint64_t at = address; at - address < size; at = page_start(at) + PAGE_SIZE) {
		uint64_t word = min_u64(at, address + size - sizeof(word));

		if (!word || KERNEL(SYS_rt_sigprocmask, INVALID_HOW, writes ? 0 : word,
				    writes ? word : 0, sizeof(word)) == -EFAULT)
			return false;
	}
	return true;
}

bool memory_is_writable(uint64_t address, size_t size)
{
	return can_access(address, size, true);
}

bool memory_is_readable(uint64_t address, size_t size)
{
	return can_access(address, size, false);
}

bool copy_from_program(void *bytes, uint64_t address, size_t size)
{
	return memory_is_readable(address, size) && memcpy(bytes, (const void *)address, size);
}

bool copy_to_program(uint64_t address, const void *bytes, size_t size)
{
	return memory_is_writable(address, size) && memcpy((void *)address, bytes, size);
}

enum {
	LOCK_FREE,
	LOCK_HELD,
	LOCK_AWAITED,
};

void lock_acquire(struct lock *lock)
{
	if (__sync_bool_compare_and_swap(&lock->state, LOCK_FREE, LOCK_HELD))
		return;
	while (__atomic_exchange_n(&lock->state, LOCK_AWAITED, __ATOMIC_ACQUIRE) != LOCK_FREE)
		KERNEL(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, LOCK_AWAITED);
}

void lock_release(struct lock *lock)
{
	if (__atomic_exchange_n(&lock->state, LOCK_FREE, __ATOMIC_RELEASE) == LOCK_AWAITED)
		KERNEL(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}

/* A block's size is a power of two, and stands before it. A large one is a mapping of its own. */
struct block_header {
	size_t size;
	struct block_header *next; /* in a free list, or among the mappings */
};

static struct block_header *map_block(struct heap *heap, size_t size)
{
	struct block_header *block = map_pages(size);

	if (block) {
		*block = (struct block_header){ size, heap->mappings };
		heap->mappings = block;
	}
	return block;
}

static void unmap_block(struct heap *heap, struct block_header *block)
{
	struct block_header **link = &heap->mappings;

	while (*link != block)
		link = &(*link)->next;
	*link = block->next;
	KERNEL(SYS_munmap, block, block->size);
}

void heap_deinit(struct heap *heap)
{
	while (heap->mappings)
		unmap_block(heap, heap->mappings);
}

static struct block_header *take_small_block(struct heap *heap, size_t size)
{
	void **list = &heap->free_lists[__builtin_ctzll(size)];
	struct block_header *block = *list;

	if (block) {
		*list = block->next;
		return memset(block, 0, size);
	}
	if ((size_t)(heap->end - heap->next) < size) {
		char *chunk = (char *)map_block(heap, HEAP_CHUNK_SIZE);

		if (!chunk)
			return NULL;
		heap->next = chunk + sizeof(*block);
		heap->end = chunk + HEAP_CHUNK_SIZE;
	}
	heap->next += size;
	return (void *)(heap->next - size);
}

void *xcalloc(size_t count, size_t item_size)
{
	struct heap *heap = &thread_current()->process->heap;
	size_t size = round_up_to_power_of_two(sizeof(struct block_header) + count * item_size);

	lock_acquire(&heap->lock);

	struct block_header *block =
		size >> HEAP_CLASSES ? map_block(heap, size) : take_small_block(heap, size);

	lock_release(&heap->lock);
	if (!block)
		memory_exhausted();
	block->size = size;
	return block + 1;
}

void free(void *memory)
{
	if (!memory)
		return;

	struct heap *heap = &thread_current()->process->heap;
	struct block_header *block = (struct block_header *)memory - 1;

	lock_acquire(&heap->lock);
	if (block->size >> HEAP_CLASSES) {
		unmap_block(heap, block);
	} else {
		void **list = &heap->free_lists[__builtin_ctzll(block->size)];

		block->next = *list;
		*list = block;
	}
	lock_release(&heap->lock);
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
	void *moved = xcalloc(count, size);

	if (memory) {
		const struct block_header *block = (struct block_header *)memory - 1;

		memcpy(moved, memory, min_u64(block->size - sizeof(*block), count * size));
	}
	free(memory);
	return moved;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void memory_exhausted(void)
{
	struct native_thread *thread = thread_current();

	if (thread->holds_lock)
		process_unlock(thread);
	task_give_up(thread, NO_MEMORY_OBSTACLE);
}
