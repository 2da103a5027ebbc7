/* The beginnings and ends of threads and processes. */
#pragma once

#include "arch/software/native/runtime/thread.h"

/* For entry.S: a thread that the injector hands over, and a new one, with its new stack pointer or
 * 0. */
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
