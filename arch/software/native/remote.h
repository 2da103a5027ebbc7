/*
 * Makes system calls in a thread that is stopped under ptrace.
 *
 * The recorder can be killed at any moment, and the thread then runs on as it is. So the calls are
 * made by a few instructions that go on to restore the thread's mask and registers by themselves.
 * They lie at the end of the vDSO, where there is no code, and use no stack.
 */
#pragma once

#include <signal.h>
#include <sys/user.h>

#include "arch/software/native/boot.h"
#include "util/base/error.h"

#define REMOTE_CODE_SIZE 256

/* The general registers in the order of their encodings. */
#define ALL_REGISTERS(of)                                                                          \
	{                                                                                          \
		&(of).rax, &(of).rcx, &(of).rdx, &(of).rbx, &(of).rsp, &(of).rbp, &(of).rsi,       \
			&(of).rdi, &(of).r8, &(of).r9, &(of).r10, &(of).r11, &(of).r12, &(of).r13, \
			&(of).r14, &(of).r15                                                       \
	}

struct stopped_thread {
	pid_t tid;
	struct user_regs_struct state;
	uint64_t signal_mask;
};

/* False if it is not stopped, or has been killed. */
MUST_CHECK bool stopped_thread_read(struct stopped_thread *thread);
/* How the system call that the stop has interrupted would go on. */
enum call_restart stopped_thread_restart(const struct stopped_thread *thread);
/* Its registers, set back to before that call. */
struct user_regs_struct stopped_thread_rewound(const struct stopped_thread *thread);

/* These move whole words. */
MUST_CHECK bool remote_read(pid_t tid, uint64_t address, void *bytes, size_t size);
bool remote_write(pid_t tid, uint64_t address, const void *bytes, size_t size);

/* waitid() with WNOWAIT. The stop stays pending, so a signal is not lost if the recorder dies. */
siginfo_t remote_peek_status(pid_t tid, bool waits);

struct remote {
	const struct stopped_thread *thread;
	uint64_t vdso, entry_point;
	uint64_t code; /* its address */
	uint8_t overwritten[REMOTE_CODE_SIZE];
	bool owes_stop; /* SIGSTOP has come, which cannot be blocked */
};

MUST_CHECK struct error *remote_begin(struct remote *remote, const struct stopped_thread *thread);
/* Gives the result, or minus an errno. */
long remote_call(struct remote *remote, long number, const uint64_t arguments[4]);
/* The thread is stopped as it was before. */
void remote_end(struct remote *remote);
