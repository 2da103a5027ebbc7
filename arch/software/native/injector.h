/*
 * Loads the runtime into a program, with ptrace. The recorder holds a thread only for moments, so
 * that the program can have a debugger, or be one.
 *
 * In these, @command is the recorder's own child, whose exit status must be left to be collected.
 */
#pragma once

#include "arch/software/native/remote.h"
#include "arch/software/segment.h"

enum tracee_status {
	TRACEE_BUSY,
	TRACEE_EXECUTED, /* it is stopped at the new program's first instruction */
	TRACEE_GONE,
};

/* The thread runs on, until it has executed a program. */
MUST_CHECK struct error *tracee_seize(pid_t tid);
/* Collects the thread's next ptrace stop. If that is for a signal, it passes the signal on. */
enum tracee_status tracee_poll(pid_t tid, pid_t command, bool waits);
bool tracee_is_held(pid_t tid);
void tracee_release(pid_t tid, pid_t command);
/*
 * For a core dump: stops a thread that waits in the runtime, and loads the program's registers into
 * it. It must not run again.
 */
void tracee_show_program_state(pid_t tid);

/* A zeroed one may be deinitialized. */
struct injector {
	struct segment image;
	const struct unit_settings *settings;
	uint64_t clock_offset; /* in the vDSO, or 0 */
	bool has_fast_pdep, has_protection_keys;
};

/* Why this machine, or this user, cannot have the native unit, or NULL. */
MUST_CHECK struct error *injector_check_processor(void);
MUST_CHECK struct error *injector_check_ptrace(void);
/* tracee_seize() for the command, with the cure for a refusal. */
MUST_CHECK struct error *injector_seize_child(pid_t pid);
MUST_CHECK struct error *injector_init(struct injector *injector,
				       const struct unit_settings *settings);
void injector_deinit(struct injector *injector);
/* The @threads are all of their process. They stay stopped, and on failure are as they were. */
MUST_CHECK struct error *injector_hand_over(const struct injector *injector,
					    const struct stopped_thread *threads, size_t count,
					    bool has_executed);
/* For a thread that has executed. It is released, into the runtime or else to its own code. */
MUST_CHECK struct error *injector_take_over(const struct injector *injector, pid_t tid);
