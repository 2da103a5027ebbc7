/* Calls of all sorts, recursion and system calls. It needs no library: main is its entry point. */
#include <sys/syscall.h>

#define FUNCTION __attribute__((noinline)) static

static volatile int total;

FUNCTION void leaf(int value)
{
	total += value;
}

FUNCTION void descend(int depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		descend(depth - 1);
	leaf(depth);
}

FUNCTION void enter_kernel(int number)
{
#ifdef __aarch64__
	__asm__ volatile("mov x8, %0; mov x0, 0; svc 0" : : "r"((long)number) : "x0", "x8");
#else
	__asm__ volatile("syscall" : "+a"(number) : "D"(0) : "rcx", "r11");
#endif
}

int main(void)
{
	void (*volatile steps[])(int) = { leaf, descend };

	for (int i = 0; i < 6; i++) {
		steps[i % 2](i);
		if (i > 1)
			enter_kernel(SYS_getpid);
	}
	enter_kernel(SYS_exit_group);
	return 0;
}
