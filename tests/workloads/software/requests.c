/* Serves requests, of which one takes a rare path. With an argument, that one is slow too. */

#include <setjmp.h>
#include <time.h>

#include "counted.h"

#define REQUESTS 1000
#define RARE_REQUEST 700

COUNTED(parse)
COUNTED(rare)
COUNTED(reply)

static jmp_buf next_request;

static void delay(long ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
}

KEEP static void serve(int request, long delay_ms)
{
	if (!request)
		longjmp(next_request, 1);
	parse();
	if (request == RARE_REQUEST) {
		rare();
		delay(delay_ms);
	}
	reply();
}

int main(int argc, char **argv)
{
	static int request;

	/* The first call never returns, so the time after it belongs to no call. */
	if (setjmp(next_request)) {
		if (argc > 1)
			delay(atol(argv[1]));
	}
	while (request <= REQUESTS)
		serve(request++, argc > 1 ? atol(argv[1]) : 0);
	return 0;
}
