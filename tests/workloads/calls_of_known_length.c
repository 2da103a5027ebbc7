/* Calls whose instruction counts differ in known ways, for 'itrace latency'. */
#include <pthread.h>
#include <stdlib.h>

static volatile int sink;

static __attribute__((noinline)) void spin(int rounds)
{
	for (int i = 0; i < rounds; i++)
		sink = i;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	sink = depth;
}

static __attribute__((noinline)) void quit_if(int asked)
{
	if (asked)
		exit(0);
}

static void *spin_often(void *last)
{
	for (int i = 0; i < 49; i++)
		spin(10);
	spin(*(int *)last);
	return NULL;
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, spin_often, &(int){ 100000 });
	spin_often(&(int){ 10 });
	pthread_join(thread, NULL);
	descend(9);
	for (int i = 0; i < 4; i++)
		quit_if(sink = i == 3);
	return 1;
}
