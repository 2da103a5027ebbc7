/* The beginnings and ends of threads and processes. */
#pragma once

#include "arch/software/native/runtime/thread.h"

/*
 * For entry.S: the start of a thread that the injector hands over, and of one that the program has
 * cloned. @sp is the new stack pointer that the program asked for, or 0.
 */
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
/* Before a core dump: has the recorder load the program's registers into the halted threads. */
void task_show_program_state(struct native_thread *thread);
