/* When preloaded, it makes any work seem long: a second passes between two looks at the clock. */
#include <time.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	static _Atomic time_t seconds;

	(void)clock;
	*time = (struct timespec){ .tv_sec = ++seconds };
	return 0;
}
