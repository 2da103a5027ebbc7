/*
 * The command that a recording runs.
 *
 * It is forked early and held just before exec, so that events can be opened on its pid, and
 * released when all is ready. If the recorder dies first, the command never runs. It gets the
 * signal mask and dispositions that itrace itself was started with.
 */
#pragma once

#include <signal.h>

#include "util/base/array.h"
#include "util/base/error.h"

struct workload {
	char *const *argv; /* as the user gave it */
	char *path;	   /* of argv[0], found through $PATH; it is executable */

	/* What is executed. Before the fork, a source may point these at its own memory. */
	const char *exec_path;
	char *const *exec_argv;
	char *const *exec_environment;
	ARRAY(int) inherited_fds; /* close-on-exec descriptors that are to survive this exec */

	bool stdout_to_stderr; /* because the recording goes to stdout */
	sigset_t signal_mask;

	pid_t pid;   /* 0 before the fork */
	int gate_fd; /* holds the child, and brings back the errno of a failed exec */
	bool is_gate_open;
	bool released;
	bool exited;
	int wait_status;
};

/* Finds the program. The workload needs its deinit even if this fails. */
MUST_CHECK struct error *workload_init(struct workload *workload, char *const *argv,
				       const sigset_t *signal_mask);
/* Ends a child that was never released. One that runs is left to run. */
void workload_deinit(struct workload *workload);

MUST_CHECK struct error *workload_fork(struct workload *workload);
/* Lets it go on to its exec, for a source that has to be there. It is still to be released. */
void workload_open_gate(struct workload *workload);
/* Returns once the exec has succeeded or failed. */
MUST_CHECK struct error *workload_release(struct workload *workload);

/* Sets ->exited if the command has ended, and returns it. */
bool workload_poll(struct workload *workload);
/* Sends @signal to a running command, unless it has just had it from the same terminal. */
void workload_pass_on(const struct workload *workload, int signal, bool from_terminal);
/* The signal that the command died of, or 0. */
int workload_fatal_signal(const struct workload *workload);
