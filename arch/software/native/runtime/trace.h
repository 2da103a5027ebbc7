/*
 * Turns a thread's log into Intel PT, and switches its trace off and on.
 *
 * While its trace is off, a thread runs and logs as ever, and the log is thrown away.
 */
#pragma once

#include "arch/software/native/runtime/thread.h"

/* A poll flushes r11 from this value on. Below it, there is room for one more block's outcomes. */
#define POLL_LIMIT (UINT64_C(1) << 50)

/* Encodes the log, and after it these outcomes and this target, which may be LOG_NO_TARGET. */
void trace_encode(struct native_thread *thread, uint64_t outcomes, uint64_t target);
/*
 * Publishes what is encoded, for a thread that is not settled. False if it has to settle, and to
 * call trace_continue().
 */
bool trace_commit_in_passing(struct native_thread *thread, bool wants_time);

/* The rest are for a settled thread. These three do nothing if its trace is off. */
void trace_interrupt(struct native_thread *thread);
void trace_system_call(struct native_thread *thread);
/* Tells a turn of a cycle from the next, though the branch at @source has no packet. */
void trace_mark_turn(struct native_thread *thread, uint64_t source);

/*
 * Before the thread enters the cache: answers an alert, and has its trace on if it should be. It
 * may wait for a snapshot. False if the thread has to catch up with a generation first.
 */
bool trace_continue(struct native_thread *thread);

/* Shows its registers to the recorder, until it goes on. @system_call may be NO_SYSTEM_CALL. */
void trace_show_state(struct native_thread *thread, int64_t system_call);

/* With its trace off: waits while another thread is about to end the process. */
void trace_await_release(struct native_thread *thread);

#define RUNS_UNTRACED "it runs without trace"

/* Says, in the recording and to the user, "@subject @what; @consequence". The trace must be off. */
void trace_report_loss(struct native_thread *thread, const char *subject, const char *what,
		       const char *consequence);
