/*
 * Makes functions at run time, in one page, and announces them in a jitdump file whose header has
 * the time of day, as that of Node.js has. One is patched later, and one is replaced.
 */
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096

static int dump;

static void put(const void *bytes, size_t size)
{
	if (write(dump, bytes, size) != (ssize_t)size)
		exit(1);
}

/* A function of 2 * @rounds + 2 instructions. Returns its size. */
static size_t write_loop(char *at, uint32_t rounds)
{
#ifdef __aarch64__
	/* mov w0, #ROUNDS; 1: subs w0, w0, #1; b.ne 1b; ret */
	uint32_t code[] = { 0x52800000 | rounds << 5, 0x71000400, 0x54ffffe1, 0xd65f03c0 };
#else
	/* mov ecx, ROUNDS; 1: dec ecx; jnz 1b; ret */
	uint8_t code[] = { 0xb9, rounds, rounds >> 8, 0, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3 };
#endif
	memcpy(at, code, sizeof(code));
	__builtin___clear_cache(at, at + sizeof(code));
	return sizeof(code);
}

static void announce(const char *name, char *at, size_t size)
{
	static uint64_t index;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	uint64_t body[] = { now.tv_sec * UINT64_C(1000000000) + now.tv_nsec,
			    (uint64_t)gettid() << 32 | getpid(),
			    (uintptr_t)at,
			    (uintptr_t)at,
			    size,
			    ++index };
	uint32_t head[] = { 0, 2 * sizeof(uint32_t) + sizeof(body) + strlen(name) + 1 + size };

	put(head, sizeof(head));
	put(body, sizeof(body));
	put(name, strlen(name) + 1);
	put(at, size);
}

static void call(char *at)
{
	((void (*)(void))at)();
}

int main(void)
{
	uint32_t header[] = { 0x4a695444, 1, 40, EM_NONE, 0, getpid() };
	uint64_t time_and_flags[] = { time(NULL) * UINT64_C(1000000), 0 };
	char path[64];

	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	dump = open(path, O_CREAT | O_TRUNC | O_RDWR, 0600);
	put(header, sizeof(header));
	put(time_and_flags, sizeof(time_and_flags));

	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED ||
	    mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) == MAP_FAILED)
		return 1;
	announce("first", page, write_loop(page, 1000));
	announce("patched", page + 64, write_loop(page + 64, 100));
	call(page);
	call(page + 64);
	write_loop(page + 64, 200);
	call(page + 64);
	announce("second", page, write_loop(page, 3000));
	call(page);
	write_loop(page + 128, 60000);
	call(page + 128);
	return 0;
}
