/*
 * How the injector hands stopped threads to the runtime, and finds what that leaves behind.
 *
 * The injector maps the runtime's image, which is position-independent and has no data of its own.
 * The process's state follows the image, and begins with a struct runtime_header. Each thread has
 * memory of its own, which begins with a struct boot. The thread starts at the image's first byte,
 * with the address of its struct boot in rdi, and with all signals blocked.
 */
#pragma once

#include "arch/software/protocol.h"

#define USER_CODE_SEGMENT 0x33
#define SYSCALL_LENGTH 2
/* The bytes below the stack pointer that the ABI lets a function use. */
#define RED_ZONE_SIZE 128

#define RUNTIME_STATE_SIZE (32 * KIB)
/* A thread's memory is its stacks and its state, and then the place for its segment. */
#define THREAD_PRIVATE_SIZE (104 * KIB)
/* The stack that a thread boots on, at the start of its memory. */
#define BOOT_STACK_SIZE (16 * KIB)

/* It changes with the header's layout. */
#define RUNTIME_MAGIC UINT64_C(0x313065766974616e) /* "native01" */

enum runtime_phase {
	/* A thread that runs in this phase has lost its recorder, and goes straight back. */
	RUNTIME_LOADING,
	RUNTIME_BOOTING, /* the other threads wait for the first */
	RUNTIME_RUNNING,
	RUNTIME_LEFT,	/* it can be unmapped once no thread's pc is in it */
	RUNTIME_PINNED, /* left too, but it must stay mapped: a handler may return into it */
};

struct runtime_header {
	uint64_t magic;
	uint32_t phase; /* a futex: enum runtime_phase */
	int32_t settings_id;
	uint64_t threads, thread_count, thread_size; /* their memory is in one piece */
	uint64_t entry_point;	/* of the program, near which the code cache should be */
	uint64_t clock_gettime; /* in the vDSO, or 0 */
	bool has_executed;	/* else the process is one that was running */
	bool has_fast_pdep, has_protection_keys, locks_memory;

	/* The runtime writes these. */
	uint64_t gate_end; /* the pc of a thread in one of the program's system calls */
	/* A list of the memory of threads that have left, linked by its first word. */
	uint64_t left_threads;
};

/* The kernel's ERESTART codes, which ptrace shows as the result of an interrupted call. */
enum call_restart {
	RESTART_NONE,
	RESTART_IF_ASKED = 512, /* by the SA_RESTART of a handler that runs */
	RESTART_ALWAYS = 513,
	RESTART_UNLESS_HANDLED = 514,
	RESTART_WITH_TIME_LEFT = 516, /* the same, but as restart_syscall */
};

static inline enum call_restart call_restart_of(int64_t result)
{
	return result == -RESTART_WITH_TIME_LEFT ||
			       (result <= -RESTART_IF_ASKED && result >= -RESTART_UNLESS_HANDLED) ?
		       (enum call_restart)(-result) :
		       RESTART_NONE;
}

struct boot {
	uint64_t registers[16]; /* in the order of their encodings */
	uint64_t flags, pc;
	uint64_t signal_mask;
	uint64_t restart; /* enum call_restart: the call at ->pc has been interrupted */
	uint64_t rseq;	  /* the area that the thread has registered, or 0 */
	uint64_t header;
};
