/* Branches whose counts are known. Build it with -O0, which keeps each as it is written. */
#include <sys/prctl.h>

#define ROUNDS 10000

static volatile int sink;

static void often(void)
{
	sink += 1;
}

static void seldom(void)
{
	sink += 2;
}

static void never(void)
{
	sink += 3;
}

static void (*const handlers[])(void) = { often, often, often, seldom };

static void decide(int round)
{
	if (round % 10 == 0) /* the test */
		sink += 4;   /* one in ten */
	if (round < 0)
		never();       /* not once */
	handlers[round % 4](); /* the dispatch */
}

/* An argument is the thread's name. */
int main(int argc, char **argv)
{
	if (argc > 1)
		prctl(PR_SET_NAME, argv[1]);
	for (int round = 0; round < ROUNDS; round++)
		decide(round);
	return 0;
}
