/* Some of every kind of branch: calls of all sorts, recursion, longjmp, the kernel. */
#include <setjmp.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) static

static jmp_buf escape;
static volatile int total;

FUNCTION void leaf(int value)
{
	total += value;
}

FUNCTION void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	leaf(depth);
}

FUNCTION void flee(int depth)
{
	if (depth == 2)
		longjmp(escape, 1);
	leaf(depth);
}

int main(void)
{
	void (*volatile steps[])(int) = { leaf, descend, flee };

	if (!setjmp(escape)) {
		for (int i = 0; i < 5; i++)
			steps[i % 3](i);
	}
	return getpid() <= 0;
}
