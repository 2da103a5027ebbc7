/* A filter that the program installs also judges the runtime's own system calls. */
#pragma once

#include "util/base/common.h"

/* Whether the struct sock_fprog at @address allows them all, or cannot be installed at all. */
bool seccomp_spares_runtime(uint64_t address);
