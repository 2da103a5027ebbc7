/* Code that is in no ELF file, for x86-64. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "counted.h"

#define PAGE 4096
#define NOP 0x90
#define RET 0xc3
#define MOV_TO_EAX 0xb8

typedef int code(void);

/* Two versions of one file: 1,000 calls of 10 instructions, and 1,000 of 100. */
static void code_file(UNUSED char **arguments)
{
	for (int nops = 9; nops <= 99; nops += 90) {
		unsigned char bytes[PAGE] = { 0 };

		memset(bytes, NOP, nops);
		bytes[nops] = RET;
		unlink("code.bin");

		int fd = open("code.bin", O_RDWR | O_CREAT, 0755);

		CHECK(write(fd, bytes, PAGE) == PAGE);

		code *function = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

		CHECK(function != MAP_FAILED);
		for (int i = 0; i < 1000; i++)
			function();
		munmap(function, PAGE);
		close(fd);
	}
}

/* COUNT functions of two instructions, which return FIRST and on, each in a mapping of its own. */
static void mappings(char **arguments)
{
	for (int i = 0, value = atoi(arguments[1]); i < atoi(arguments[0]); i++, value++) {
		unsigned char *page =
			mmap(NULL, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		CHECK(page != MAP_FAILED && !mprotect(page, PAGE, PROT_READ | PROT_WRITE));
		page[0] = MOV_TO_EAX;
		memcpy(page + 1, &value, sizeof(value));
		page[1 + sizeof(value)] = RET;
		CHECK(!mprotect(page, PAGE, PROT_READ | PROT_EXEC));
		CHECK(((code *)page)() == value);
	}
}

int main(UNUSED int argc, char **argv)
{
	static const struct scene scenes[] = { { "code-file", code_file },
					       { "mappings", mappings },
					       { 0 } };

	return play_scene(scenes, argv);
}
