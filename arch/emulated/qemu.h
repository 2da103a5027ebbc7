/* Finds QEMU and the plugin. */
#pragma once

#include "arch/emulated/program.h"

/* Fills in the paths of both for the emulator's ISA, if that QEMU can load the plugin. */
MUST_CHECK struct error *qemu_find(struct emulator *emulator);
