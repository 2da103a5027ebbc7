/* Code that is written while the program runs. Each piece is some no-ops and a return. */

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

#include "counted.h"

#define PAGE 4096
#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

#ifdef __x86_64__
static const uint8_t no_op[] = { 0x0f, 0x1f, 0x00 }, return_code[] = { 0xc3 };
static const uint8_t store_code[] = { 0x88, 0x07 }; /* mov %al, (%rdi) */
#else
static const uint32_t no_op[] = { 0xd503201f }, return_code[] = { 0xd65f03c0 };
static const uint32_t store_code[] = { 0x39000000 }; /* strb w0, [x0] */
#endif

typedef void code(void *);

static char *map_code(void *place)
{
	char *memory = mmap(place, 2 * PAGE, ALL_ACCESS,
			    MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Returns the end of @length instructions. */
static char *emit(char *start, int length)
{
	char *next = start;

	while (--length)
		next = mempcpy(next, no_op, sizeof(no_op));
	next = mempcpy(next, return_code, sizeof(return_code));
	__builtin___clear_cache(start, next);
	return next;
}

static void call(char *start, int count)
{
	while (count--)
		((code *)start)(start + PAGE / 2);
}

static void versions(char **arguments)
{
	char *memory = map_code(NULL);

	for (int length = 2; length <= 6; length++) {
		if (arguments[0])
			map_code(memory);
		emit(memory, length);
		call(memory, 100 * length);
	}
}

/* The third piece crosses into the next page, on x86-64 in the middle of an instruction. */
static void appended(char **arguments)
{
	char *first = map_code(NULL), *second = emit(first, 2), *third = first + PAGE - 4;

	(void)arguments;
	call(first, 100);
	emit(second, 3);
	call(second, 300);
	emit(third, 4);
	call(third, 400);
	call(first, 100);
}

/* It writes to its own page from the middle of its block. */
static void own_page(char **arguments)
{
	char *memory = map_code(NULL);

	(void)arguments;
	emit(mempcpy(mempcpy(memory, no_op, sizeof(no_op)), store_code, sizeof(store_code)), 3);
	__builtin___clear_cache(memory, memory + PAGE);
	call(memory, 50);
}

static char *volatile published;

static void *call_published(void *unused)
{
	for (int length = 2; length <= 6; length++) {
		while (!published)
			continue;
		call(published, 100 * length - 1);
		published = NULL;
	}
	return unused;
}

/* One thread writes and first runs each version. Another runs it too, and makes no system call. */
static void two_threads(char **arguments)
{
	char *memory = map_code(NULL);
	pthread_t thread;

	(void)arguments;
	pthread_create(&thread, NULL, call_published, NULL);
	for (int length = 2; length <= 6; length++) {
		emit(memory, length);
		call(memory, 1);
		for (published = memory; published;)
			sched_yield();
	}
	pthread_join(thread, NULL);
}

static volatile int sink;

KEEP static void patched(void)
{
	for (int i = 0; i < 8; i++)
		sink = sink * 3 + 1;
}

static void patch(char **arguments)
{
	char *start = (char *)patched;

	(void)arguments;
	call(start, 10);
	CHECK(!mprotect(start - (uintptr_t)start % PAGE, PAGE + 16, ALL_ACCESS));
	emit(start, 3);
	call(start, 300);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "versions", versions },	{ "appended", appended }, { "own-page", own_page },
		{ "two-threads", two_threads }, { "patch", patch },	  { 0 },
	};

	(void)argc;
	return play_scene(scenes, argv);
}
