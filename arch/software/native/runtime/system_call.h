/*
 * The program's system calls.
 *
 * Trace goes off before each. Most then go through the gate as they are, with all of the program's
 * registers. The runtime makes those itself that change code, signal handling or tasks.
 */
#pragma once

#include "arch/software/native/runtime/thread.h"

/* The settled thread has come to a syscall instruction that ends at @end, and now owes the call. */
void system_call_arrive(struct native_thread *thread, uint64_t end);
/* True if the thread is ready for the gate. Else the call is done, or a signal comes first. */
bool system_call_make(struct native_thread *thread);
/* The thread is back from the gate: with a result, or because a signal came first. */
void system_call_return(struct native_thread *thread);
void system_call_retreat(struct native_thread *thread);
/* Settles the thread after its call. */
void system_call_finish(struct native_thread *thread, long result);

/* Turns a call of the vsyscall page into its system call. False if the kernel would not. */
bool system_call_by_vsyscall(struct native_thread *thread);
/* Reads the signal mask that the thread's last call has waited with, if it had one. */
void system_call_read_mask(const struct native_thread *thread, uint64_t *mask);

static inline uint64_t system_call_argument(const struct native_thread *thread, size_t index)
{
	static const uint8_t registers[] = { RDI, RSI, RDX, R10, R8, R9 };

	return thread->registers[registers[index]];
}
