/*
 * Checks a seccomp filter against the runtime's own system calls. The runtime does so when the
 * program installs one, and the recorder at an attach.
 */
#pragma once

#include <linux/filter.h>

#include "util/base/common.h"

/* Whether the filter is sure to allow each system call that the runtime makes for itself. */
bool seccomp_spares_runtime(const struct sock_fprog *program);
