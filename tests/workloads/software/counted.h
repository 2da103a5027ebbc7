/* A workload counts the calls of some functions, and prints "NAME CALLS" for the test to compare.
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline, used))
#define UNUSED __attribute__((unused))

#define COUNTED(name)                                                   \
	static long name##_calls;                                       \
	KEEP static void name(void)                                     \
	{                                                               \
		__atomic_add_fetch(&name##_calls, 1, __ATOMIC_RELAXED); \
	}

#define PRINT_CALLS(name) (printf(#name " %ld\n", name##_calls), fflush(stdout))

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(99)))

struct scene {
	const char *name;
	void (*play)(char **arguments);
};

/* Plays the scene that the first argument names. The list ends with a zeroed one. */
static inline int play_scene(const struct scene *scene, char **argv)
{
	for (; scene->name && argv[1]; scene++) {
		if (!strcmp(scene->name, argv[1])) {
			scene->play(argv + 2);
			return 0;
		}
	}
	return 98;
}
