/* Finds the entries and returns that triggers on functions wait for, among QEMU's blocks. */
#pragma once

#include "arch/software/qemu/plugin/process.h"

bool watch_is_in_block(struct guest_process *process, uint64_t block);

/* The thread has just gone from the block @previous to @block, which has a watch in it. */
void watch_enter(struct guest_thread *thread, uint64_t previous, uint64_t block);
/* The thread is returning to @target, which may end timed calls. */
void watch_leave(struct guest_thread *thread, uint64_t target);
