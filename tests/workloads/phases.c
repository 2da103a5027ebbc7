/*
 * Spins in apple(), or in banana() while a file named "banana" exists, until one named "stop" does.
 * It then exits with 7. With an argument, it writes that and a number on both streams all the time.
 */
#include <stdio.h>
#include <unistd.h>

#define ROUNDS 200000

static volatile unsigned int total;

static __attribute__((noinline)) void apple(void)
{
	for (int i = 0; i < ROUNDS; i++)
		total += 1;
}

static __attribute__((noinline)) void banana(void)
{
	for (int i = 0; i < ROUNDS; i++)
		total += 2;
}

int main(int argc, char **argv)
{
	FILE *identity = fopen("pid", "w");

	if (!identity)
		return 1;
	fprintf(identity, "%d\n", getpid());
	fclose(identity);
	for (unsigned long turn = 0; access("stop", F_OK); turn++) {
		(access("banana", F_OK) ? apple : banana)();
		if (argc > 1) {
			printf("%s %lu\n", argv[1], turn);
			fprintf(stderr, "%s %lu\n", argv[1], turn);
		}
		/* It leaves the CPU to the other tests. */
		usleep(5000);
	}
	return 7;
}
