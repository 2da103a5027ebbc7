/* Loops, branches and calls whose counts are known. The tests find lines by the words after them.
 */
#include <pthread.h>
#include <stdlib.h>

#if __has_attribute(noipa)
#define KEEP __attribute__((noipa))
#else
#define KEEP __attribute__((noinline))
#endif
#define INLINE static inline __attribute__((always_inline))

static volatile unsigned int sink;

KEEP static void leaf(void)
{
	sink++;
}

KEEP static void repeat(int times)
{
#pragma GCC unroll 1
	for (int i = 0; i < times; i++)
		leaf();
}

KEEP static void few(void)
{
	repeat(3);
	leaf();
	sink++;
}

KEEP static void nest(int rows, int columns)
{
	for (int row = 0; row < rows; row++) {
		for (int column = 0; column < columns; column++)
			sink++;
	}
}

KEEP static void rare(void)
{
	sink += 2;
}

KEEP static void choose(int number)
{
	if (number % 4 == 0) /* decision */
		rare();
	sink++;
}

KEEP static void dispatch(void (*function)(void))
{
	function();
	sink++;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KEEP static unsigned int fibonacci(unsigned int n)
{
	unsigned int sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);

	sink++;
	return sum;
}

INLINE void inner(void)
{
	sink ^= 5; /* inner */
}

INLINE void outer(void)
{
	inner(); /* outer */
}

KEEP static void host(int both)
{
	outer(); /* first site */
	if (both)
		inner(); /* second site */
}

KEEP static void *work(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	repeat(5000);
	return unused;
}

int main(void)
{
	pthread_t thread;

	few();
	for (int i = 0; i < 7; i++)
		nest(10, 25);
	for (int i = 0; i < 100; i++) {
		choose(i);
		dispatch(i < 70 ? leaf : rare);
		host(i < 30);
	}
	fibonacci(15);
	if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL))
		abort();
	return 0;
}
