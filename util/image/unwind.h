/*
 * Unwinding: from a thread's registers and the memory of its stack to its chain of callers.
 *
 * Each step follows the call frame information of the image that the code is in. Code that has
 * none, as a JIT compiler's, is left through the frame pointer if that leads up the stack and to
 * code. Any thread may unwind. The traced machine need not be this one.
 */
#pragma once

#include "util/image/image.h"

#define UNWIND_REGISTERS 32

/* DWARF's numbers. Those of AArch64 are N for xN, and 31 for sp. */
enum unwind_x86_64_register {
	UNWIND_RAX,
	UNWIND_RDX,
	UNWIND_RCX,
	UNWIND_RBX,
	UNWIND_RSI,
	UNWIND_RDI,
	UNWIND_RBP,
	UNWIND_RSP,
	UNWIND_R8, /* r9 to r15 follow */
};

struct unwind_registers {
	unsigned int machine; /* EM_X86_64, EM_386 or EM_AARCH64 */
	uint64_t pc;
	uint64_t values[UNWIND_REGISTERS];
	uint32_t known; /* a bit for each of ->values */
};

static inline void unwind_set_register(struct unwind_registers *registers, unsigned int number,
				       uint64_t value)
{
	registers->values[number] = value;
	registers->known |= UINT32_C(1) << number;
}

/* 0 if it is not known. */
uint64_t unwind_stack_pointer(const struct unwind_registers *registers);

/* The thread's process. */
struct unwind_target {
	/* Copies @size bytes of its stack, at most 8. False if they are not at hand. */
	bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
	/* False if no code is at @address. *@image may be NULL for code that is in no file. */
	bool (*find_code)(void *context, uint64_t address, struct image **image, uint64_t *offset);
	void *context;
};

struct unwind_frame {
	uint64_t address;
	uint64_t stack_pointer; /* as it is when the thread goes on at ->address */
	/* Else the thread was stopped there: in the first frame, or by a signal. */
	bool is_return_address;
};

/* An address inside the instruction that the frame is at. A call may be its function's last. */
static inline uint64_t unwind_frame_site(const struct unwind_frame *frame)
{
	return frame->address - frame->is_return_address;
}

enum unwind_end {
	UNWIND_COMPLETE,  /* the last frame has no caller */
	UNWIND_NO_MEMORY, /* the stack goes on beyond what could be read */
	UNWIND_NO_RULE,	  /* nothing says where the last frame's caller is */
	UNWIND_TOO_DEEP,  /* there was no room for more frames */
};

/* Stores the frames, innermost first, and returns their number. The first is at ->pc. */
size_t unwind_stack(const struct unwind_registers *registers, const struct unwind_target *target,
		    struct unwind_frame *frames, size_t capacity, enum unwind_end *end);
