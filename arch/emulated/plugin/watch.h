/*
 * Triggers on functions. A hit is sent when the thread's trace next goes off, which it makes happen
 * within a block, and the thread waits for the answer: so the snapshot ends with that very moment.
 */
#pragma once

#include "arch/emulated/plugin/process.h"

/* Takes the recorder's answer to a mapping. */
void watch_add(struct process *process, const struct message *answer);
void watch_forget(struct process *process, uint64_t start, uint64_t end);
bool watch_is_in_block(struct process *process, uint64_t block);

/* The thread has just gone from the block @previous to @block, which has a watch in it. */
void watch_enter(struct thread *thread, uint64_t previous, uint64_t block);
/* The thread is returning to @target, which may end timed calls. */
void watch_leave(struct thread *thread, uint64_t target);
/* While trace is off. */
void watch_send_hits(struct thread *thread);
