/* A timer sends the signal that is named while a tight loop runs. Prints its instructions. */
#include <signal.h>
#include <time.h>

#include "counted.h"

#define TURNS 1000
#define ENOUGH_SIGNALS 200

static volatile int caught;

#ifdef __x86_64__
__asm__(".type tight, @function; tight: nop; 1: nop; dec %rdi; jnz 1b; ret; .size tight, . - tight");
#else
__asm__(".type tight, %function; tight: nop; 1: nop; subs x0, x0, 1; b.ne 1b; ret; .size tight, . - tight");
#endif
void tight(long turns);

static void count(UNUSED int number)
{
	caught++;
}

int main(UNUSED int argc, char **argv)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = atoi(argv[1]) };
	long instructions = 0;
	timer_t timer;

	signal(event.sigev_signo, count);
	CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
	timer_settime(timer, 0, &(struct itimerspec){ { 0, 300000 }, { 0, 300000 } }, NULL);
	for (; caught < ENOUGH_SIGNALS; instructions += 3 * TURNS + 2)
		tight(TURNS);
	timer_delete(timer);
	printf("%ld\n", instructions);
	return 0;
}
