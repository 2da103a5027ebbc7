/*
 * How the injector hands a stopped thread to the runtime.
 *
 * It attaches the runtime's image, which is position-independent and has no data of its own, and
 * maps the thread's memory. At the start of that it puts a struct boot. Then it sets the thread off
 * at the image's first byte, with that address in rdi, and with all signals blocked.
 */
#pragma once

#include "arch/software/protocol.h"

/* A thread's memory is its stacks and its state, and then the place for its segment. */
#define THREAD_PRIVATE_SIZE (104 * KIB)
/* Until the runtime has a stack of its own. */
#define BOOT_STACK_SIZE (16 * KIB)

struct boot {
	uint64_t registers[16]; /* in the order of their encodings */
	uint64_t flags, pc;
	uint64_t signal_mask;
	uint64_t settings_id;
	uint64_t memory_size;
	uint64_t entry_point;	/* of the program, near which the code cache should be */
	uint64_t clock_gettime; /* in the vDSO, or 0 */
	uint32_t has_fast_pdep, has_protection_keys;
};
