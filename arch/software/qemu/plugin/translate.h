/* Looks at each block that QEMU translates, and gives it its callbacks. */
#pragma once

#include "arch/software/qemu/plugin/process.h"
#include "arch/software/qemu/plugin/qemu_api.h"

qemu_translate_callback translate_block;

/* Announces code while the trace is off, so that its first block need not interrupt it. */
void translate_expect_code(struct guest_thread *thread, uint64_t start, uint64_t end);
