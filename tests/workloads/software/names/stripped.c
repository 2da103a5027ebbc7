/* Functions with known numbers of calls, for a program that is then stripped. */
#include <stdlib.h>

#define OWN __attribute__((noinline))

static volatile long sink;

OWN static void leaf(int rounds)
{
	for (int i = 0; i < rounds; i++)
		sink += i;
}

OWN static void by_pointer(void)
{
	leaf(10);
	sink++;
}

static void (*volatile pointer)(void) = by_pointer;

OWN static void middle(void)
{
	leaf(1000);
	pointer();
	sink += atoi("1");
}

int main(void)
{
	for (int i = 0; i < 100; i++)
		middle();
	return 0;
}
