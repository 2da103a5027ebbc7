/* Leaves four calls by longjmp, and then calls a wild address from three calls deep. */
#include <setjmp.h>

static jmp_buf saved;
static void (*volatile wild)(void) = (void (*)(void))0xdead0000;
static volatile int returns, leaves = 1;

__attribute__((noinline)) static void give_up(int depth) // NOLINT(misc-no-recursion)
{
	if (depth)
		give_up(depth - 1);
	else if (leaves)
		longjmp(saved, 1);
	returns++;
}

__attribute__((noinline)) static void recover(int depth) // NOLINT(misc-no-recursion)
{
	if (depth)
		recover(depth - 1);
	else if (setjmp(saved))
		wild();
	else
		give_up(3);
	returns++;
}

int main(void)
{
	recover(2);
	return returns;
}
