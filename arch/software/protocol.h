/*
 * What the recorder shares with a producer: the code inside the traced process that writes its
 * trace, which is the native unit's runtime or the emulated unit's QEMU plugin.
 *
 * The traced program shares the producer's descriptors and may close them, so the two talk through
 * System V shared memory alone. The recorder creates each segment and marks it for removal at once:
 * it can still be attached by its id, and goes away with its last user, however that one ends.
 *
 * - The settings are copied after each exec. Only the recorder stays attached to them, so they
 *   also show whether it still lives.
 * - The control segment has the unit's state, and a bell that wakes the recorder.
 * - Each thread has a segment with its mailbox and its ring. A free one is always on offer.
 *
 * The program can write over the last two. The recorder copies what it reads, and checks it.
 */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "util/base/common.h"

/* It changes with the layout, so that a plugin of another release is refused. */
#define SHARED_MAGIC UINT64_C(0x3330656361727469) /* "itrace03" */

/* QEMU's exit status when it has loaded the plugin with the argument "probe=on". */
#define PLUGIN_PROBE_STATUS 86

#define COMM_SIZE 16
#define GUEST_PAGE_SIZE 4096

enum guest_isa {
	GUEST_X86_64,  /* traced as Intel PT */
	GUEST_AARCH64, /* traced as ETMv4 */
};

/* What it takes to start a program under the emulator. */
struct emulator {
	char qemu[PATH_MAX];
	char plugin[PATH_MAX];
	char sysroot[PATH_MAX]; /* "" without one */
};

struct unit_settings {
	uint64_t magic;
	uint32_t isa; /* enum guest_isa */
	int32_t settings_id;
	uint64_t ring_size;
	/* The most bytes that a thread writes between two checks of the unit's state. */
	uint32_t step_size;
	uint32_t sync_period; /* bytes between sync points */
	int32_t control_id;
	int32_t crash_trigger; /* its index in the plan, or -1 */
	bool overwrite;
	bool precise;
	bool stamp_calls;
	bool compress_returns;
	bool logs_branches; /* ->log has a thread's unwritten branches, not ->progress */
	bool times_calls;   /* a trigger waits for returns */
	bool inherit;	    /* new threads and processes are traced too */
	struct emulator emulator;
};

enum unit_state {
	UNIT_TRACING,
	UNIT_DISABLED, /* threads run on without trace */
	UNIT_HELD,     /* threads wait, while a snapshot is taken */
	UNIT_CLOSED,   /* the recording is over */
};

enum {
	OFFER_TAKEN = -1,
	OFFER_FAILED = -2, /* no segment could be created */
};

#define NO_USER UINT32_MAX

struct shared_control {
	uint32_t bell;	/* a futex that a producer increments to wake the recorder */
	uint32_t state; /* a futex: enum unit_state */
	uint32_t offer; /* a futex: a free segment's id, or an OFFER_ value */
	uint32_t user;	/* set by a process that has changed its user id and needs access */
	uint32_t untraced_threads;
	uint64_t triggers_muted_until; /* hits before this time would be ignored */
};

enum message_type {
	MESSAGE_EXEC,	 /* ->text is the new name */
	MESSAGE_FORK,	 /* of a thread or a process */
	MESSAGE_RENAME,	 /* ->text is the new name */
	MESSAGE_MAPPING, /* ->text is the path, or ""; the answer is in ->watches */
	MESSAGE_CODE,	 /* ->text has code that is in no file */
	MESSAGE_TRIGGER, /* answered after the snapshot */
	MESSAGE_LOSS,	 /* ->text says what will not be traced */
	/* The rest are the native unit's. */
	MESSAGE_QUERY_CODE, /* which code is mapped; answered in ->query and ->watches */
	MESSAGE_LIST_CODE,  /* the mappings from ->query.address on, in ->listed */
	MESSAGE_READ_FILE,  /* the answer, in ->text, is a mapped page as its file has it */
	MESSAGE_EXEC_AHEAD, /* an exec is about to happen; ->text is the program */
	MESSAGE_EXEC_FAILED,
	MESSAGE_DEATH,	   /* a signal ends its process; the other threads have halted */
	MESSAGE_CORE_DUMP, /* the process's other threads have halted for one */
	MESSAGE_ATTACH,	   /* a thread that was running; ->text is its name */
	MESSAGE_BOOTED,	   /* all threads of an attached process are running again */
};

/* Both sides of a fork report it, because either may go on first. */
struct fork_message {
	int32_t pid, tid;
	int32_t parent_pid, parent_tid;
	uint64_t nonce; /* the same in both reports */
};

struct mapping_message {
	uint64_t address, size, offset;
	uint64_t inode;
	uint32_t major, minor;
};

struct code_message {
	uint64_t address, size;
};

/* Where a decoder finds a mapping's code. */
enum code_origin {
	CODE_ABSENT, /* or not known yet */
	CODE_IN_FILE,
	CODE_OVER_FILE, /* in its file, but for what the program has written over it */
	CODE_GENERATED,
	CODE_VSYSCALL, /* nowhere: the kernel emulates a call to that page */
};

/* Asks for the first code that ends after ->address. The answer narrows ->start and ->end to it. */
struct code_query {
	uint64_t address, start, end;
	uint8_t origin; /* enum code_origin */
	uint8_t protection;
	uint8_t is_volatile; /* it can change without a system call of its process */
	uint8_t has_rseq;    /* its file has critical sections */
};

struct trigger_message {
	uint64_t trigger; /* its index in the plan */
	uint64_t duration_ns;
};

/* As in siginfo. */
struct death_message {
	int32_t signal, code;
	uint64_t address;
};

/* A function that a trigger names. */
struct watch {
	uint64_t address;
	uint64_t duration_ns; /* 0 to fire on entry */
	uint32_t size;
	uint32_t trigger;
};

#define MAX_WATCHES 256 /* in one mapping */
#define MAX_LISTED 64

/*
 * A thread waits until its message is answered. So the recorder can give each its time, which puts
 * the side-band in order, and can read a mapped file while the process still lives.
 */
struct message {
	uint32_t type;
	uint32_t watch_count;
	union {
		struct fork_message fork;
		struct mapping_message mapping;
		struct code_message code;
		struct code_query query;
		struct trigger_message trigger;
		struct death_message death;
	};
	union {
		char text[GUEST_PAGE_SIZE];
		struct watch watches[MAX_WATCHES];
		/*
		 * Ends at an entry whose ->end is 0. An entry of CODE_ABSENT still needs a query.
		 */
		struct code_query listed[MAX_LISTED];
	};
};

/*
 * A translated block in one word, from the top: its size less one, the length of its last
 * instruction, and its address. No block is longer than a page.
 */
#define BLOCK_ADDRESS_BITS 48
#define BLOCK_LENGTH_BITS 4
#define BLOCK_SIZE_SHIFT (BLOCK_ADDRESS_BITS + BLOCK_LENGTH_BITS)
#define BLOCK_NONE 0	 /* trace is off */
#define BLOCK_CHANGING 1 /* the head is being moved */

static inline uint64_t block_pack(uint64_t start, uint64_t last, uint64_t end)
{
	return (end - start - 1) << BLOCK_SIZE_SHIFT | (end - last) << BLOCK_ADDRESS_BITS | start;
}

static inline uint64_t block_start(uint64_t block)
{
	return block & low_bits(BLOCK_ADDRESS_BITS);
}

static inline uint32_t block_size(uint64_t block)
{
	return (block >> BLOCK_SIZE_SHIFT) + 1;
}

static inline uint64_t block_end(uint64_t block)
{
	return block_start(block) + block_size(block);
}

static inline uint64_t block_last(uint64_t block)
{
	return block_end(block) - (block >> BLOCK_ADDRESS_BITS & low_bits(BLOCK_LENGTH_BITS));
}

static inline bool block_contains(uint64_t block, uint64_t address)
{
	return address >= block_start(block) && address <= block_last(block);
}

/* Branch outcomes that are not in the ring yet are bits, oldest highest, under a stop bit. */
#define NO_OUTCOMES 1
#define MOST_OUTCOMES 60
/* From this value on, only one more outcome fits. */
#define OUTCOME_LIMIT (UINT64_C(1) << (MOST_OUTCOMES - 1))

/*
 * What a thread has run since its ring's head: the outcomes that are not encoded yet, and the block
 * that it is in. One instruction stores both, so that the recorder can finish the trace after
 * SIGKILL at any moment.
 */
typedef uint64_t thread_progress __attribute__((vector_size(16)));
enum {
	PROGRESS_OUTCOMES,
	PROGRESS_BLOCK
};

#define LOG_ENTRIES 32
#define LOG_STEP 2 /* the words of an entry */
#define LOG_EMPTY (LOG_ENTRIES * LOG_STEP)
#define LOG_NO_TARGET UINT64_C(0xffffffff80000003)

struct log_entry {
	uint64_t outcomes, target;
};

/*
 * The native unit's progress: branches that are not encoded yet. It fills from the last entry down
 * to entry 1, and ->left is LOG_STEP times the index of the next one.
 */
struct branch_log {
	union {
		uint8_t left;
		struct log_entry entries[1 + LOG_ENTRIES];
	};
};

#define NO_SYSTEM_CALL (-1)

/* The program's own registers. A native thread publishes them while its trace is off. */
struct shown_state {
	uint64_t version;	/* a sequence count: odd while the rest is valid */
	uint64_t registers[16]; /* in the order of their encoding: rax, rcx, rdx and so on */
	uint64_t pc, flags;
	int64_t system_call; /* the number of the one that it is in, or NO_SYSTEM_CALL */
};

enum thread_fate {
	THREAD_RUNS,
	THREAD_EXITS,
	THREAD_EXECUTES, /* it is in exec, and will go on with another segment */
	THREAD_LEAVES,	 /* it goes back to the program's own code */
};

#define MOST_STEP_SIZE 768

struct shared_thread {
	thread_progress progress;
	/*
	 * A thread takes its slow path when its word of outcomes reaches this value. Storing 0
	 * alerts it: it then checks the unit's state.
	 */
	uint64_t outcome_limit;
	uint64_t instruction; /* with the term precise: the one that is running */
	uint64_t head;	      /* a running total, between packets */
	uint64_t cut;	      /* ETM: the last place, up to the head, where a sync point follows */

	uint64_t magic; /* cleared by the recorder when it gives up on this segment */
	uint64_t tail;
	int32_t pid, tid;
	uint32_t fate;	  /* enum thread_fate */
	uint32_t posted;  /* set with a message, cleared with its answer */
	uint32_t answers; /* a futex that changes after an answer, or after the tail has moved */
	uint64_t clock_offset; /* by which its time namespace is ahead of the recorder's */
	struct branch_log log __attribute__((aligned(64)));
	struct shown_state state;
	struct message message;

	/* The ring, and step_size spare bytes so that a packet can be written across its end. */
	uint8_t ring[] __attribute__((aligned(64)));
};

static inline size_t shared_thread_size(const struct unit_settings *settings)
{
	return sizeof(struct shared_thread) + settings->ring_size + settings->step_size;
}

#define shared_load(word) __atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define shared_store(word, value) __atomic_store_n(&(word), value, __ATOMIC_SEQ_CST)

/* Sleeps while *@word is @value, for less than a second. It may return early. */
static inline void futex_wait(uint32_t *word, uint32_t value, uint64_t timeout_ns)
{
	syscall(SYS_futex, word, FUTEX_WAIT, value, &(struct timespec){ .tv_nsec = timeout_ns });
}

static inline void futex_wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

static inline void futex_advance(uint32_t *word)
{
	__atomic_add_fetch(word, 1, __ATOMIC_SEQ_CST);
	futex_wake(word);
}
