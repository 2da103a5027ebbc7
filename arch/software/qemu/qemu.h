/*
 * The emulated trace unit: the command runs under QEMU's user mode with a plugin, in plugin/, that
 * writes Intel PT for x86-64 and ETMv4 for AArch64, on any host.
 */
#pragma once

#include "arch/software/unit.h"

extern const struct unit_ops qemu_unit;

/* For doctor: names the QEMU for each ISA, if it works with the plugin. */
MUST_CHECK struct error *qemu_check_x86_64(struct buffer *found);
MUST_CHECK struct error *qemu_check_aarch64(struct buffer *found);
