/* Preloaded, this kills its process before the ptrace request that $FATAL_REQUEST counts to. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PEEK_DATA 2
#define POKE_DATA 5
/* Most requests only move a word. */
#define POKES_PER_STEP 11

long ptrace(int request, pid_t tid, void *address, void *data);

long ptrace(int request, pid_t tid, void *address, void *data)
{
	static long steps, pokes;
	const char *fatal = getenv("FATAL_REQUEST");
	long word;

	if (request == PEEK_DATA)
		return syscall(SYS_ptrace, request, tid, address, &word) ?: word;
	if ((request != POKE_DATA || ++pokes % POKES_PER_STEP == 0) && fatal &&
	    ++steps == strtol(fatal, NULL, 10))
		kill(getpid(), SIGKILL);
	return syscall(SYS_ptrace, request, tid, address, data);
}
