/*
 * The way back to the program's own code, at the end of the recording or at an obstacle.
 *
 * It needs no recorder. The threads of a group leave together, so that no handler sees the runtime:
 * each parks in the frame of a recall signal, with all signals blocked. The first to park recalls
 * those that sleep in system calls, and gives the program its handlers back. Then each thread
 * returns from its frame, which restores registers, mask and alternate stack in one step.
 *
 * The last thread unmaps all but the image, the process's state and the threads' stacks, which are
 * in use to the end. The recorder removes those, or else the next one does.
 */
#pragma once

#include "arch/software/native/runtime/thread.h"

/* The program @what, and so runs on without trace. The thread must be settled, without the lock. */
_Noreturn void task_give_up(struct native_thread *thread, const char *what);
/* Whether the thread is to go back to the program's own code. */
bool task_must_leave(struct native_thread *thread);
/* It returns only if a signal has to be delivered first. */
void task_leave(struct native_thread *thread);
