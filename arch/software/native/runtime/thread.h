/*
 * The native unit's runtime: it runs inside the traced program, translates its code into a code
 * cache, and turns what that code logs into Intel PT. Documentation/native.md has the design.
 *
 * This is its state. A thread is "settled" when ->registers and ->pc are the program's own, and all
 * that it has done is in its trace. All C code but the encoding of a full log runs settled.
 */
#pragma once

#include <signal.h>

#include "arch/software/native/boot.h"
#include "arch/software/native/runtime/cache.h"
#include "arch/software/native/runtime/libc.h"
#include "arch/software/native/runtime/packets.h"
#include "arch/software/native/runtime/regions.h"
#include "arch/software/producer/producer.h"

#define SIGNAL_COUNT 64
#define SIGNAL_STACK_SIZE (32 * KIB)

#define NO_MEMORY_OBSTACLE "leaves no memory for its translation"
#define RSEQ_OBSTACLE "has rseq critical sections"

/* As rt_sigaction takes it. */
struct signal_action {
	uint64_t handler, flags, restorer, mask;
};

/* Threads that share their signal actions: as a rule a process, or the child of a vfork. */
struct thread_group {
	struct signal_action actions[SIGNAL_COUNT]; /* the program's, from signal 1 */
	uint32_t thread_count;
	/*
	 * Held by the thread that has halted the others, so that only one ends the process or
	 * executes. Two could deadlock: an exec waits for the recorder to reap the threads that it
	 * has seized, and seizing another thread waits for the exec.
	 */
	struct lock ending;
	bool is_leaving;   /* its threads go back to the program's own code */
	bool has_leader;   /* one of them waits for the others to park */
	uint32_t has_left; /* a futex: the kernel has the program's own actions again */
	/*
	 * The thread that is about to install a seccomp filter, or NULL. The filter could kill the
	 * other threads for a system call that they make while leaving.
	 */
	struct native_thread *sandboxer;
};

/* All that belongs to an address space. */
struct native_process {
	struct runtime_header *header;
	struct link link;
	struct heap heap;
	int (*clock_gettime)(clockid_t clock, struct timespec *time);
	size_t thread_size; /* of each one's memory */
	bool has_protection_keys;
	bool is_pinned; /* see RUNTIME_PINNED */
	struct packet_tables packet_tables;

	/*
	 * Counts changes of the code that a decoder knows, and of the cache. A thread's trace goes
	 * off and on between two generations, so that each side has its own time.
	 */
	uint64_t generation;

	struct lock lock;	    /* for changes of the generation, and for all below */
	uint64_t common_generation; /* no thread in the cache is behind it */
	struct native_thread *threads;
	struct cache cache;
	struct regions regions;
	struct watch_list watches;
};

struct native_thread {
	/* These are at the offsets of layout.h. */
	struct native_thread *self;
	uint64_t spill;		  /* the program's value of a borrowed register, as a rule rcx */
	uint64_t program_r11;	  /* while r11 has the outcomes */
	uint64_t parked_outcomes; /* while it has not */
	uint64_t operand;	  /* of an indirect branch that names a borrowed register */
	uint64_t resume;
	uint32_t exit;
	uint8_t return_top;		/* 4 for each of ->returns that is in use */
	struct signal_frame *postponed; /* a signal that has come, and is not delivered yet */
	uint64_t code;			/* the cache's address */
	uint64_t reason;
	const void *entries[5];
	uint64_t flags;
	uint64_t registers[REGISTER_COUNT];
	/* Where in the cache the calls that a decoder remembers return to, from index 1. */
	uint64_t returns[1 + PT_RETURN_STACK_DEPTH];
	uint64_t pc;
	uint64_t may_sleep; /* in a system call; a recorder that wakes it clears this */

	struct producer producer;
	struct native_process *process;
	struct thread_group *group;
	struct native_thread *next;
	int errnum;
	bool holds_lock;
	bool is_excluded; /* by --no-inherit */
	bool has_untraced_calls;
	uint64_t generation;
	uint64_t next_liveness_check;
	uint32_t untraced_logs;
	uint32_t rounds;      /* through the main loop */
	const char *obstacle; /* why it has to go back to the program's own code, or NULL */
	bool is_vfork_child;  /* its parent frees its memory */
	bool halts_others;
	bool is_recalled, is_parked; /* as it leaves; these need the lock */

	/* Other threads read the first two, and write the last. */
	bool is_in_cache;
	bool is_tracing;
	uint32_t is_halted; /* a futex: it must not trace, as its process is about to end */

	/* Of the system call that it is making. */
	uint64_t call_number;
	bool owes_system_call; /* the one at ->pc is in the trace, but a signal came before it */
	enum call_restart restart; /* an attach or a detach has interrupted the one at ->pc */

	stack_t alternate_stack; /* the program's */
	uint64_t rseq;		 /* the area that the program has registered, or 0 */

	/* Set by its parent, for task_begin(). */
	uint64_t clone_flags, signal_mask;
	struct fork_message fork;
};

static inline struct native_thread *thread_current(void)
{
	struct native_thread *thread;

	__asm__("mov %%gs:0, %0" : "=r"(thread));
	return thread;
}

static inline struct shared_thread *thread_segment(struct native_thread *thread)
{
	return (void *)((char *)thread + GS_SEGMENT);
}

/* Of the thread's stacks, its state and its segment. The signal stack comes first. */
void *thread_memory(struct native_thread *thread);
struct native_thread *thread_in(void *memory);
/* Sets up a thread in zeroed @memory, without adding it to its process. */
struct native_thread *thread_init(void *memory, struct native_process *process);
/* For the calling thread: points %gs to it, and gets it a segment. */
void thread_become_current(struct native_thread *thread);
void thread_claim_segment(struct native_thread *thread);

static inline bool thread_is_sibling(const struct native_thread *thread,
				     const struct native_thread *other)
{
	return other != thread && other->group == thread->group;
}

/* Makes the thread enter the runtime soon. */
static inline void thread_alert(struct native_thread *thread)
{
	shared_store(thread_segment(thread)->outcome_limit, 0);
}

/* No return to a call that the thread has made so far will be compressed. */
static inline void thread_forget_calls(struct native_thread *thread)
{
	thread->return_top = 0;
}

void process_lock(struct native_thread *thread);
void process_unlock(struct native_thread *thread);

/* The rest need the lock, and a settled thread. */
void process_add_thread(struct native_process *process, struct native_thread *thread);
void process_remove_thread(struct native_process *process, struct native_thread *thread);
/* Ends the thread's trace in its generation, if there is a newer one. */
void thread_catch_up(struct native_thread *thread);
/* Before the code that a decoder knows, or the cache, changes. */
void process_begin_generation(struct native_thread *thread);
/* Whether no thread in the cache is behind @generation. */
bool process_has_reached(struct native_process *process, uint64_t generation);
/* Begins a generation and waits for it: no thread is in the cache until the lock is released. */
void process_empty_cache_of_threads(struct native_thread *thread);

/*
 * Sleeps briefly, in a loop that waits for other threads. *@deadline starts at 0. Returns false
 * after ten seconds.
 */
bool pause_until(uint64_t *deadline);
