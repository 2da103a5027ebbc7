/* Trace is off during a system call. Some calls change what there is to trace. */
#pragma once

#include "arch/software/qemu/plugin/process.h"

void system_call_enter(int64_t number, const uint64_t *arguments);
/* Returns whether all blocks must be translated again. */
bool system_call_return(int64_t number, int64_t result);
