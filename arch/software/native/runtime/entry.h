/* The routines of entry.S, and the labels by which a signal's handler tells where it struck. */
#pragma once

#include "util/base/common.h"

struct native_thread;

/* Defined by the linker script. */
extern const char runtime_start[], runtime_end[];

/* Translated code jumps to these. */
extern const char enter_by_exit[], enter_by_stop[], enter_to_stamp[], flush[], flush_spilled[];
/* From the check that no signal waits, each of these runs on to the program's code. */
extern const char leave_checks[], leave_end[], flush_checks[], flush_stops[];
/* The one instruction that makes the program's system calls. */
extern const char gate[], gate_end[];
/* The handler of every signal that is caught, and where rt_sigreturn comes back to the runtime. */
extern const char signal_entry[], enter_settled[];

/* Drops the runtime's stack, and calls dispatch() with the registers that the thread has saved. */
_Noreturn void restart_dispatch(uint64_t reason);
/* Goes on with these registers, flags and address. It does not use %gs. */
_Noreturn void jump_with_registers(const uint64_t registers[16], uint64_t flags, uint64_t pc);
_Noreturn void jump_with_mask(const uint64_t registers[16], uint64_t flags, uint64_t pc,
			      uint64_t mask);
_Noreturn void return_from_signal(const void *context);

/*
 * Makes the system call that the program's @registers describe, which starts a task. The child goes
 * to task_begin(), on the stack of @child.
 */
long start_task(const uint64_t registers[16], struct native_thread *child);
/* Ends the calling thread, whose stack may be in the @memory. */
_Noreturn void unmap_and_exit(void *memory, size_t size, int status);
