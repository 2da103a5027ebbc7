#include "arch/software/qemu/plugin/guest.h"

#include <errno.h>
#include <sys/uio.h>
#include <unwind.h>

#include "util/base/buffer.h"

/* The DWARF number of the host register that points at the guest's. */
#if defined(__x86_64__)
#define HOST_STATE_REGISTER 6 /* rbp */
#elif defined(__aarch64__)
#define HOST_STATE_REGISTER 19
#else
#define HOST_STATE_REGISTER 0 /* not known, so the check will fail */
#endif

/* More than the kernel takes for execve(). */
#define MAX_STRING_SIZE MIB
#define MAX_WORDS MIB

/* Where registers are in an array of 64-bit words. */
struct register_layout {
	uint8_t pc, sp, arguments[3], link;
};

#define LAYOUT_WORDS 41

static const struct register_layout in_qemu[] = {
	[GUEST_X86_64] = { .pc = 16, .sp = 4, .arguments = { 7, 6, 2 } },
	/* Eight words of AArch32 registers come first. */
	[GUEST_AARCH64] = { .pc = 40, .sp = 39, .arguments = { 8, 9, 10 }, .link = 38 },
};

static const struct register_layout in_signal_frame[] = {
	[GUEST_X86_64] = { .pc = 16, .sp = 15, .arguments = { 8, 9, 12 } },
	[GUEST_AARCH64] = { .pc = 32, .sp = 31, .arguments = { 0, 1, 2 }, .link = 30 },
};

/* From a handler's stack pointer to the saved registers. */
static const uint64_t saved_registers_offset[] = { [GUEST_X86_64] = 48, [GUEST_AARCH64] = 312 };

#define X86_UCONTEXT_SIZE 304
#define A64_SIGRETURN_CODE UINT64_C(0xd4000001d2801168) /* mov x8, #139; svc #0 */

static const uint8_t x86_calls[] = {
	[9] = CALL_MMAP,       [11] = CALL_MUNMAP, [13] = CALL_SIGACTION, [15] = CALL_SIGRETURN,
	[25] = CALL_MREMAP,    [56] = CALL_CLONE,  [57] = CALL_FORK,	  [58] = CALL_FORK,
	[59] = CALL_EXECVE,    [60] = CALL_EXIT,   [157] = CALL_PRCTL,	  [231] = CALL_EXIT,
	[322] = CALL_EXECVEAT,
};

static const uint8_t a64_calls[ARRAY_SIZE(x86_calls)] = {
	[93] = CALL_EXIT,    [94] = CALL_EXIT,	  [134] = CALL_SIGACTION, [139] = CALL_SIGRETURN,
	[167] = CALL_PRCTL,  [215] = CALL_MUNMAP, [216] = CALL_MREMAP,	  [220] = CALL_CLONE,
	[221] = CALL_EXECVE, [222] = CALL_MMAP,	  [281] = CALL_EXECVEAT,
};

enum guest_call guest_classify_call(const struct guest *guest, int64_t number)
{
	if ((uint64_t)number >= ARRAY_SIZE(x86_calls))
		return CALL_OTHER;
	return guest->isa == GUEST_X86_64 ? x86_calls[number] : a64_calls[number];
}

static bool read_own_memory(const void *from, void *to, size_t size)
{
	struct iovec local = { to, size }, remote = { (void *)from, size };
	ssize_t copied = process_vm_readv(gettid(), &local, 1, &remote, 1, 0);

	/* Where a sandbox forbids that system call, the address has to be trusted. */
	if (copied < 0 && errno != EFAULT && from)
		return memcpy(to, from, size);
	return copied == (ssize_t)size;
}

bool guest_read(const struct guest *guest, uint64_t address, void *bytes, size_t size)
{
	return read_own_memory(guest_pointer(guest, address), bytes, size);
}

char *guest_read_string(const struct guest *guest, uint64_t address)
{
	const size_t step = 256; /* divides a page, so no step runs into an unmapped one */
	struct buffer text = { 0 };

	while (text.size < MAX_STRING_SIZE) {
		size_t size = step - address % step;
		char *piece = buffer_extend(&text, size);

		if (!guest_read(guest, address, piece, size))
			break;
		if (memchr(piece, '\0', size))
			return (char *)text.bytes;
		address += size;
	}
	buffer_deinit(&text);
	return NULL;
}

bool guest_read_words(const struct guest *guest, uint64_t address, struct words *words)
{
	for (uint64_t pointer; address; address += sizeof(pointer)) {
		if (words->list.count > MAX_WORDS ||
		    !guest_read(guest, address, &pointer, sizeof(pointer)))
			return false;
		if (!pointer)
			break;

		char *word = guest_read_string(guest, pointer);

		if (!word)
			return false;
		words_append(words, word);
	}
	return true;
}

struct instruction guest_decode(const struct guest *guest, uint64_t address, size_t size)
{
	struct instruction instruction;

	if (isa_decode(guest->isa == GUEST_X86_64 ? ISA_X86_64 : ISA_A64,
		       guest_pointer(guest, address), size, address, &instruction) != ISA_DECODED)
		return (struct instruction){ .kind = BRANCH_NONE };
	return instruction;
}

static _Unwind_Reason_Code note_state_register(struct _Unwind_Context *frame, void *value)
{
	*(uintptr_t *)value = _Unwind_GetGR(frame, HOST_STATE_REGISTER);
	return _URC_NO_REASON;
}

const uint64_t *guest_find_registers(const struct guest *guest, uint64_t pc)
{
	uintptr_t address = 0;
	uint64_t found;

	/* Generated code has no unwind table, so its frame is the last that is visited. */
	if (HOST_STATE_REGISTER)
		_Unwind_Backtrace(note_state_register, &address);

	const uint64_t *registers = (const uint64_t *)address;

	if (!registers ||
	    !read_own_memory(registers + in_qemu[guest->isa].pc, &found, sizeof(found)))
		return NULL;
	return found == pc ? registers : NULL;
}

static struct guest_state pick_state(const struct register_layout *layout, const uint64_t *words)
{
	struct guest_state state = { .pc = words[layout->pc],
				     .sp = words[layout->sp],
				     .link = words[layout->link] };

	for (size_t i = 0; i < ARRAY_SIZE(state.arguments); i++)
		state.arguments[i] = words[layout->arguments[i]];
	return state;
}

struct guest_state guest_read_state(const struct guest *guest, const uint64_t *registers)
{
	return pick_state(&in_qemu[guest->isa], registers);
}

uint64_t guest_return_address(const struct guest *guest, const struct guest_state *state)
{
	uint64_t address = 0;

	if (guest->isa == GUEST_AARCH64)
		return state->link;
	guest_read(guest, state->sp, &address, sizeof(address));
	return address;
}

static bool has_signal_frame(const struct guest *guest, const struct guest_state *state)
{
	uint64_t code;

	/* On x86-64 every handler is given the ucontext, and the siginfo that lies after it. */
	if (guest->isa == GUEST_X86_64)
		return state->arguments[2] == state->sp + sizeof(uint64_t) &&
		       state->arguments[1] == state->arguments[2] + X86_UCONTEXT_SIZE;
	return guest_read(guest, state->link, &code, sizeof(code)) && code == A64_SIGRETURN_CODE;
}

bool guest_unwind_signal(const struct guest *guest, const struct guest_state *state,
			 struct guest_state *interrupted)
{
	uint64_t saved[LAYOUT_WORDS];

	if (!has_signal_frame(guest, state) ||
	    !guest_read(guest, state->sp + saved_registers_offset[guest->isa], saved,
			sizeof(saved)))
		return false;
	*interrupted = pick_state(&in_signal_frame[guest->isa], saved);
	return true;
}
