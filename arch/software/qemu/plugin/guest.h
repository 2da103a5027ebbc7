/*
 * The emulated program's memory, registers and system calls, for both ISAs.
 *
 * Before version 9, QEMU tells a plugin nothing about registers, signals or faults. Exact counts
 * need all three, so registers are read from where generated code keeps them: a structure that has
 * always begun with the general registers and the program counter, and whose address is in a fixed
 * host register. That is checked in each thread, against the address of its first block.
 */
#pragma once

#include "arch/software/program.h"
#include "util/isa/isa.h"

struct guest {
	enum guest_isa isa;
	uintptr_t base; /* where its address 0 is in QEMU's own address space */
};

static inline void *guest_pointer(const struct guest *guest, uint64_t address)
{
	return (void *)(guest->base + address);
}

/* These fail, where the program would get EFAULT. The caller frees the string. */
bool guest_read(const struct guest *guest, uint64_t address, void *bytes, size_t size);
char *guest_read_string(const struct guest *guest, uint64_t address);
bool guest_read_words(const struct guest *guest, uint64_t address, struct words *words);

/* The instruction in the @size mapped bytes at @address. What is not one is no branch. */
struct instruction guest_decode(const struct guest *guest, uint64_t address, size_t size);

/* The registers that tell of calls and signal handlers. */
struct guest_state {
	uint64_t pc; /* QEMU keeps it up to date only while no block runs */
	uint64_t sp;
	uint64_t arguments[3];
	uint64_t link; /* A64's x30 */
};

/* From under the callback of a thread's first block, at @pc. NULL if the check fails. */
const uint64_t *guest_find_registers(const struct guest *guest, uint64_t pc);
struct guest_state guest_read_state(const struct guest *guest, const uint64_t *registers);
/* At a function's entry. */
uint64_t guest_return_address(const struct guest *guest, const struct guest_state *state);
/* If @state is that of a handler's entry with a signal frame, gives the state in the frame. */
bool guest_unwind_signal(const struct guest *guest, const struct guest_state *state,
			 struct guest_state *interrupted);

enum guest_call {
	CALL_OTHER,
	CALL_CLONE,
	CALL_EXECVE,
	CALL_EXECVEAT,
	CALL_EXIT, /* of the thread or of the process */
	CALL_FORK, /* or vfork */
	CALL_MMAP,
	CALL_MREMAP,
	CALL_MUNMAP,
	CALL_PRCTL,
	CALL_SIGACTION,
	CALL_SIGRETURN,
};

enum guest_call guest_classify_call(const struct guest *guest, int64_t number);
