/*
 * A private temporary directory that does not outlive its users. If this process is killed, a
 * small one of its own, the sweeper, removes the directory.
 */
#pragma once

#include <sys/types.h>

#include "util/base/error.h"

struct scratch {
	char *path;
	pid_t sweeper; /* or 0 */
};

/* A zeroed one needs neither of these. */
MUST_CHECK struct error *scratch_init(struct scratch *scratch);
void scratch_deinit(struct scratch *scratch);

/* Starts the sweeper, which also waits for the child @writer. Call it before any thread starts. */
void scratch_guard(struct scratch *scratch, pid_t writer);
