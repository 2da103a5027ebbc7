/* Serves 3,000 requests. One in a thousand finds its cache stale, and takes much longer. */
#include <stdio.h>
#include <time.h>

#define REQUESTS 3000
#define CACHE_SIZE 64

static unsigned int cache[CACHE_SIZE];

static __attribute__((noinline)) void refill_cache(unsigned int seed)
{
	const struct timespec fetch_time = { .tv_nsec = 200000000 };

	nanosleep(&fetch_time, NULL);
	for (unsigned int i = 0; i < CACHE_SIZE; i++)
		cache[i] = seed * i;
}

static __attribute__((noinline)) unsigned int handle(unsigned int request)
{
	unsigned int sum = 0;

	if (request % 1000 == 999) /* the slow branch */
		refill_cache(request);
	for (unsigned int i = 0; i < CACHE_SIZE; i++)
		sum += cache[i] ^ request;
	return sum;
}

int main(void)
{
	unsigned int sum = 0;

	for (unsigned int request = 0; request < REQUESTS; request++)
		sum += handle(request);
	printf("%u\n", sum);
	return 0;
}
