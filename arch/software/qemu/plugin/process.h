/* The plugin's state: the emulated process, and each of its threads. */
#pragma once

#include <pthread.h>

#include "arch/software/producer/producer.h"
#include "arch/software/qemu/plugin/code_map.h"

/* What the start of a thread's next block will tell about the block that it is in. */
enum block_exit {
	EXIT_PLAIN,   /* nothing: there is one way on, and the trace has no packet for it */
	EXIT_OUTCOME, /* one bit */
	EXIT_RETURN,  /* one bit, if the return can be compressed */
	EXIT_INDIRECT,
	EXIT_FAR,
	EXIT_LEFT,	  /* the branch has been followed, and waits to be committed */
	EXIT_OFF,	  /* trace is off */
	EXIT_TURN,	  /* the block closes a cycle that has no packet, and each turn is marked */
	EXIT_WATCHED = 8, /* a flag: a trigger or a timestamp waits for this exit */
};

#define SYSTEM_CALL_ARGUMENTS 4 /* no more are ever needed */

struct guest_thread {
	/* Used by every block. */
	uint64_t outcomes;
	/* The next block's address if the outcome is 0. 32 bits are enough to tell. */
	uint32_t fall_through;
	uint32_t exit; /* enum block_exit */
	uint32_t call_exit, indirect_call_exit, return_exit;
	struct producer producer;

	struct guest_process *process;
	const uint64_t *registers;
	uint64_t generation; /* of the process, when trace last went on */

	/* The signal frame that it last entered, and the address saved in that. */
	uint64_t frame_sp, frame_pc;

	uint64_t call_arguments[SYSTEM_CALL_ARGUMENTS]; /* of the system call that it is in */
	struct fork_message fork;
};

/* Blocks that were ever translated, by the low bits of their addresses. */
#define TRANSLATED_BITS (1 << 20)

struct guest_process {
	struct link link;
	struct guest guest;
	char *program;		    /* its path */
	bool started;		    /* its first thread has been announced */
	bool running;		    /* and has reached its first block */
	uint64_t inherited_ignores; /* signals, from bit 0 for 1, that QEMU was started to ignore */
	/* Counts changes of its code. Trace must go off and on again between two generations. */
	uint64_t generation;

	pthread_mutex_t lock; /* recursive, for all below */
	ARRAY(struct guest_thread *) threads;
	struct code_map code;
	struct watch_list watches;
	struct hashmap silent_blocks; /* see cycles.h */
	struct hashmap handlers;      /* every address that was ever a signal handler's */
	uint8_t translated[TRANSLATED_BITS / 8];
};

/* QEMU gives its callbacks no context, so these two are global. */
extern struct guest_process this_process;
/* Never NULL: a thread without state of its own has a stand-in, whose trace is off. */
extern __thread struct guest_thread *this_thread __attribute__((tls_model("initial-exec")));

void process_init(struct guest_process *process);
void process_lock(struct guest_process *process);
void process_unlock(struct guest_process *process);
/* Makes every thread break its trace before its next block. */
void process_change_generation(struct guest_process *process);

/* The calling thread's state. At first use it is created, and the thread is announced. */
struct guest_thread *thread_get(void);
/* For the calling thread, with its trace off. */
void thread_exit(struct guest_thread *thread);
/* In a new child process: the thread that forked becomes its first. */
void thread_become_child(struct guest_thread *thread);

static inline bool thread_trace_is_on(const struct guest_thread *thread)
{
	return thread->exit != EXIT_OFF;
}

/* The block that a thread is in while its trace is on. */
static inline uint64_t thread_block(const struct guest_thread *thread)
{
	return thread->producer.writer.shared->progress[PROGRESS_BLOCK];
}
