/* The vDSO is code that the kernel maps into every process. It has no file. */
#pragma once

#include "util/base/common.h"

/* This process's own. Returns its size, which is 0 if there is none. */
size_t vdso_of_running_kernel(const void **bytes);
