/* Puts the runtime into a running process, and takes it out again. */
#pragma once

#include "arch/software/native/injector.h"

/* What can be known against it without touching it. */
MUST_CHECK struct error *attach_check(pid_t pid);
/*
 * On success its threads are booting, and need their messages answered. On failure it is as it was.
 * What a recorder that was killed has left in it is removed first.
 */
MUST_CHECK struct error *attach_process(const struct injector *injector, pid_t pid);
/*
 * For a closed unit: wakes the threads that sleep, waits until all have left the runtime, and
 * unmaps that. It does nothing to a process that is gone, or does not have this injector's runtime.
 */
MUST_CHECK struct error *detach_process(const struct injector *injector, pid_t pid);
