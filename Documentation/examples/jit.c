/* Generates x86-64 code, runs it, and then generates other code at the same address. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_SIZE 4096

/* Makes a function of @additions + 2 instructions that returns @additions, and calls it. */
static int generate_and_call(unsigned char *page, int additions, int calls)
{
	static const unsigned char clear[] = { 0x31, 0xc0 }, add_one[] = { 0xff, 0xc0 }, ret = 0xc3;
	unsigned char *next = mempcpy(page, clear, sizeof(clear));
	int sum = 0;

	for (int i = 0; i < additions; i++)
		next = mempcpy(next, add_one, sizeof(add_one));
	*next = ret;
	for (int i = 0; i < calls; i++)
		sum += ((int (*)(void))page)();
	return sum;
}

int main(void)
{
	unsigned char *page = mmap(NULL, PAGE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return 1;
	printf("%d\n", generate_and_call(page, 8, 50000));
	printf("%d\n", generate_and_call(page, 18, 70000));
	return 0;
}
