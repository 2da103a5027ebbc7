/* Puts the runtime into a running process, and takes it out again. */
#pragma once

#include "arch/software/native/injector.h"

/* Fails for the obstacles that /proc shows, without stopping the process. */
MUST_CHECK struct error *attach_check(pid_t pid);
/*
 * On success the process's threads are booting the runtime, and need their messages answered. On
 * failure the process is unchanged. A runtime that a killed recorder left in it is removed first.
 */
MUST_CHECK struct error *attach_process(const struct injector *injector, pid_t pid);
/*
 * For a closed unit: wakes the threads that sleep, waits until all have left the runtime, and
 * unmaps that. It does nothing to a process that is gone, or does not have this injector's runtime.
 */
MUST_CHECK struct error *detach_process(const struct injector *injector, pid_t pid);
