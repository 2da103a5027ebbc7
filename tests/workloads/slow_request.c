/* Serves 50 requests. The last but one sleeps, and with an argument then scans many items. */
#include <time.h>

#if __has_attribute(noipa)
#define APART __attribute__((noipa))
#else
#define APART __attribute__((noinline))
#endif
#define REQUESTS 50
#define SLOW_NS 250000000
#define FEW_ITEMS 10
#define MANY_ITEMS 300000

static volatile long sum;
static long slow_items;

APART static void step(long item)
{
	if (item % 3)
		sum++;
}

static void (*volatile visit)(long) = step;

APART static void scan(long items)
{
	for (long item = 0; item < items; item++)
		visit(item);
	sum++;
}

APART static void fetch(long nanoseconds)
{
	nanosleep(&(struct timespec){ .tv_nsec = nanoseconds }, NULL);
	sum++;
}

APART static void look_up(int is_slow)
{
	fetch(is_slow * SLOW_NS);
	scan(is_slow ? slow_items : FEW_ITEMS);
	sum++;
}

APART static void handle(int is_slow)
{
	look_up(is_slow);
	sum++;
}

/* Its frame is gone while the work is done. */
APART static void forward(int is_slow)
{
	handle(is_slow);
}

int main(int argc, char **argv __attribute__((unused)))
{
	slow_items = argc > 1 ? MANY_ITEMS : FEW_ITEMS;
	for (int request = 0; request < REQUESTS; request++)
		forward(request == REQUESTS - 2);
}
