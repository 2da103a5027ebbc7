/*
 * Signals: the program's handlers run translated, and see only the program's own state.
 *
 * Every signal that has a handler, or would end the process, goes to the runtime first, on a stack
 * of the runtime's, with all signals blocked. The kernel's frame stays there, postponed, while the
 * thread settles; the runtime never touches the floating-point state, which the frame holds. Then
 * the frame is copied to where the kernel would have put it, with the program's registers in it.
 *
 * So the program's signal actions and its alternate stack exist only here. Its mask is the real
 * one.
 */
#pragma once

#include "arch/software/native/runtime/thread.h"

#define ALL_SIGNALS UINT64_MAX

/* Gives the mask as it was. */
uint64_t signals_set_mask(uint64_t mask);

/* Takes over the actions that the kernel has for the calling thread's group. */
void signals_take_over(struct thread_group *group);
/* Gives the kernel the program's own again. It can discard recalls that are still pending. */
void signals_hand_back(const struct thread_group *group, bool discards_recalls);

/*
 * A recall brings a thread out of its system call, and gives it a frame to leave by. Its signal is
 * the one by which glibc reaches all threads, and which it, musl and Go keep programs from
 * blocking.
 */
#define RECALL_SIGNAL 33

/* These three need the lock, and a group that is leaving. A thread is recalled only once. */
void signals_expect_recalls(struct thread_group *group);
void signal_recall(struct native_thread *thread);
/* Postpones the thread's own recall, as a rule. All signals are blocked; @mask is the program's. */
void signal_take_recall(struct native_thread *thread, uint64_t mask);
/* Whether the postponed signal, if there is one, is that. */
bool signal_is_recall(const struct native_thread *thread);
/* Returns from that signal, to the program's own code. */
_Noreturn void signal_return_to_program(struct native_thread *thread);

/* For entry.S. */
_Noreturn void signal_catch(struct signal_frame *frame);
/* Whether the postponed signal has broken off the call in the gate, to be restarted. */
bool signal_has_restarted_call(const struct native_thread *thread);
/* For a settled thread with a postponed signal. It comes back with the thread at the handler. */
void signal_deliver(struct native_thread *thread);

/*
 * After the thread has sent a signal to its own process. If that is fatal, the kernel would not
 * have let it run on; but being caught, the signal may have gone to another thread.
 */
void signal_await_death(struct native_thread *thread, uint32_t number);

/* The program's system calls. The first two give their results. */
long signal_change_action(struct native_thread *thread, int number, uint64_t new, uint64_t old);
long signal_change_stack(struct native_thread *thread, uint64_t new, uint64_t old);
/* All signals must be blocked, and none postponed. */
_Noreturn void signal_return(struct native_thread *thread, uint64_t mask);
