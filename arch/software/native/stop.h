/* Stops all threads of a running process with ptrace, for a moment. */
#pragma once

#include "arch/software/native/remote.h"
#include "util/base/array.h"

struct stopped_process {
	pid_t pid;
	ARRAY(struct stopped_thread) threads; /* at least one; the main thread first, if it lives */
};

/*
 * Runs @action while the process is stopped. Whatever fails, all threads go on afterwards, and make
 * their interrupted system calls again. An error's errnum is ESRCH if the process has exited.
 */
MUST_CHECK struct error *
process_while_stopped(pid_t pid,
		      struct error *(*action)(struct stopped_process *process, void *context),
		      void *context);

/* A thread that has not exited, or 0. The main thread may end before the others. */
pid_t process_find_live_thread(pid_t pid);
