/* Looks at each block that QEMU translates, and gives it its callbacks. */
#pragma once

#include "arch/software/qemu/plugin/process.h"
#include "arch/software/qemu/plugin/qemu_api.h"

qemu_translate_callback translate_block;

/* While trace is off: announces code ahead of its first block, so that trace need not break then.
 */
void translate_expect_code(struct guest_thread *thread, uint64_t start, uint64_t end);
