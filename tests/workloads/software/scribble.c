/*
 * Writes over the memory that a software unit shares with the recorder, as a wild pointer might.
 * Arguments: the byte to write or -1 for random ones, and the offsets from and to in each segment.
 */

#include <pthread.h>

#include "counted.h"

COUNTED(work)

static void *work_hard(void *unused)
{
	for (int i = 0; i < 100000; i++)
		work();
	return unused;
}

static int scribble(int byte, size_t from, size_t to)
{
	/* QEMU shows only the program's own mappings in /proc/self/maps. */
	FILE *maps = fopen("/proc/thread-self/maps", "r");
	int segments = 0;
	char line[512];

	while (maps && fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "/SYSV") || !strstr(line, " rw-s "))
			continue;

		char *dash, *start = (char *)strtoul(line, &dash, 16);
		char *end = (char *)strtoul(dash + 1, NULL, 16);

		for (char *at = start + from; at < end && at < start + to; at++)
			*at = byte < 0 ? random() : byte;
		segments++;
	}
	return segments;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	CHECK(argc == 4);
	work_hard(NULL);
	CHECK(scribble(atoi(argv[1]), atol(argv[2]), atol(argv[3])) == 2);
	work_hard(NULL);
	pthread_create(&thread, NULL, work_hard, NULL);
	pthread_join(thread, NULL);
	PRINT_CALLS(work);
	return 0;
}
