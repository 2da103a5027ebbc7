/* Judges a seccomp filter. The runtime does for one that is being installed, the recorder at
 * attach. */
#pragma once

#include <linux/filter.h>

#include "util/base/common.h"

/* Whether the filter is sure to allow each system call that the runtime makes for itself. */
bool seccomp_spares_runtime(const struct sock_fprog *program);
