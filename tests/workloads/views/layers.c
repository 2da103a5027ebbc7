/* Inlined functions of known length, around and inside a real one. */
#include <stdlib.h>

#define INLINED static inline __attribute__((always_inline))

INLINED void leaf(void)
{
	__asm__ volatile("nop; nop; nop"); /* in leaf */
}

static __attribute__((noinline)) void real(void)
{
	leaf();
}

INLINED void middle(void)
{
	leaf(); /* middle calls leaf */
	real();
	__asm__ volatile("nop; nop");
}

int main(int argc, char **argv)
{
	for (long rounds = argc > 1 ? atol(argv[1]) : 1000; rounds; rounds--)
		middle(); /* main calls middle */
	leaf();
	return 0;
}
