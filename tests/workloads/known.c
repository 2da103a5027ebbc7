/* A program whose counts follow from its source. The tests find lines by their comments. */
#include <stdio.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline, used))
#define ROUNDS 1000
#define DEPTH 20

/* Not static, since BOLT renames local symbols. */
void rare(void), common(void), never(void), choose(int round), descend(int depth), farewell(void);

static volatile long sink;

KEEP void rare(void)
{
	sink += 3; /* in rare */
}

KEEP void common(void)
{
	sink += 1; /* in common */
}

KEEP void never(void)
{
	if (sink > ROUNDS) /* in never */
		puts("never");
}

KEEP void choose(int round)
{
	if (round % 10 == 0) /* the choice */
		rare();
	else
		common();
	sink ^= round; /* after the choice */
}

KEEP void descend(int depth) // NOLINT(misc-no-recursion)
{
	if (depth > 1)
		descend(depth - 1);
	sink++;
}

KEEP void farewell(void)
{
	printf("%ld\n", sink);
}

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : ROUNDS;

	if (atexit(farewell))
		never();
	for (int round = 0; round < rounds; round++)
		choose(round);
	descend(DEPTH);
	return 0;
}
