/* Built with several values of ROUNDS, which gives different code at the same offsets. */

#ifndef ROUNDS
#define ROUNDS 1
#endif

void enter(void);

__attribute__((noinline)) static void step(void)
{
	__asm__ volatile("");
}

void enter(void)
{
	for (volatile int i = 0; i < ROUNDS; i++)
		step();
}
