/*
 * QEMU hands an exec to the kernel, and the new program would run without it. So the plugin gets
 * there first, and executes a new QEMU on that program.
 */
#pragma once

#include "arch/software/qemu/plugin/process.h"

/*
 * Takes the arguments of execveat(). Returns if the exec would fail or cannot be followed, and so
 * leaves it to QEMU.
 */
void exec_follow(struct guest_thread *thread, int directory, uint64_t path, uint64_t argv,
		 uint64_t envp);
