/* Gives the program the start that it would have had without QEMU. */
#pragma once

#include "arch/software/qemu/plugin/process.h"

/* When the plugin is installed, before QEMU has taken over the signals. */
void startup_process(struct guest_process *process, const char *name);
/* From the callback of a thread's first block, at @pc. */
void startup_thread(struct guest_thread *thread, uint64_t pc);

/* Whether QEMU must keep its own handler for @signal, whatever the program asks for. */
bool startup_qemu_needs_signal(int signal);
