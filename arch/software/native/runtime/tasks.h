/* The beginnings and ends of threads and processes, and how one goes back to its own code. */
#pragma once

#include "arch/software/native/boot.h"
#include "arch/software/native/runtime/thread.h"

/* For entry.S: the first thread after an exec, and any other, with its new stack pointer or 0. */
_Noreturn void runtime_boot(struct boot *boot);
_Noreturn void task_begin(struct native_thread *thread, uint64_t sp);

/* The program's system calls. These two need all signals blocked; @mask is the program's. */
long task_clone(struct native_thread *thread, uint64_t mask);
_Noreturn void task_exit(struct native_thread *thread);
/* Has the recorder stand by to inject the runtime again. */
void task_prepare_exec(struct native_thread *thread, int directory, uint64_t path, int flags);

/* Before the process ends or executes: the other threads finish their trace, and wait. */
void task_halt_others(struct native_thread *thread);
/* Undoes that, and task_prepare_exec(), if the process is still there. */
void task_live_on(struct native_thread *thread);
/* Before a core file is written: has the halted threads given the program's registers. */
void task_show_program_state(struct native_thread *thread);

/* The program @what, and so runs on without trace. The thread must be settled, without the lock. */
_Noreturn void task_give_up(struct native_thread *thread, const char *what);
/* Whether the thread is to go back to the program's own code. */
bool task_must_leave(struct native_thread *thread);
/* It returns only if a signal has to be delivered first. */
void task_leave(struct native_thread *thread);
