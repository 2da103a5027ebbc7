/* Serves requests, of which one takes a rare path. With an argument, that one is slow too. */

#include <time.h>

#include "counted.h"

#define REQUESTS 1000
#define RARE_REQUEST 700

COUNTED(parse)
COUNTED(rare)
COUNTED(reply)

KEEP static void serve(int request, long delay_ms)
{
	parse();
	if (request == RARE_REQUEST) {
		rare();
		nanosleep(&(struct timespec){ delay_ms / 1000, delay_ms % 1000 * 1000000 }, NULL);
	}
	reply();
}

int main(int argc, char **argv)
{
	for (int request = 1; request <= REQUESTS; request++)
		serve(request, argc > 1 ? atol(argv[1]) : 0);
	return 0;
}
