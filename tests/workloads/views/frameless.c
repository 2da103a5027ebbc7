/* Spins at the end of known chains of calls, for samples whose stacks have to be unwound. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEPT __attribute__((noinline))

static volatile unsigned long sink;

/* For a tenth of a second on the CPU, of which some is in the vDSO and the kernel. */
static KEPT void spin(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) {
		for (int i = 0; i < 20000; i++)
			sink++;
	}
}

static KEPT int compare(const void *a, const void *b)
{
	spin();
	return *(const int *)a - *(const int *)b;
}

static KEPT void handler(int number)
{
	spin();
	sink += number;
}

/* Its frame is found through an expression, since it aligns a stack of varying size. */
static KEPT void aligned(int size)
{
	_Alignas(64) volatile char block[64];
	volatile char *room = __builtin_alloca(size);

	block[0] = room[0] = 1;
	spin();
	sink += block[0] + room[0];
}

/* The default copy of a stack does not reach its caller. */
static KEPT void bulky(void)
{
	volatile char room[12000];

	/* The kernel copies only as far as the pages are present. */
	for (size_t i = 0; i < sizeof(room); i++)
		room[i] = 1;
	spin();
	sink += room[0];
}

int main(int argc, char **argv)
{
	int pair[] = { 2, 1 };

	qsort(pair, 2, sizeof(*pair), compare);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
	raise(SIGUSR1);
	aligned(strlen(argv[argc - 1]));
	bulky();
	return 0;
}
