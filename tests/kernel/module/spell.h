/*
 * How a program in the guest gets traced.
 *
 * The test module cannot watch a CPU, so the program tells it what it ran: one call of a routine
 * that branches on each bit of a number, and so "spells" the number. The module writes the packets
 * that hardware would have written for this call. A trace is therefore a list of numbers, the same
 * on every run, and a test knows each byte and each instruction that it must hold.
 */
#pragma once

#define SPELL_BITS 24

#ifdef __ASSEMBLER__
/* clang-format off */

/* All of the x86 routine but its return. Counts the bits of %edi that are set. */
.macro spell_x86
	mov	$SPELL_BITS, %ecx
	xor	%eax, %eax
1:	shr	%edi
	jnc	2f
	inc	%eax
2:	dec	%ecx
	jnz	1b
.endm

/* clang-format on */
#else

#include <linux/ioctl.h>
#include <linux/types.h>

#define SPELL_DEVICE "trace_units"

struct spell_request {
	__u64 x86_routine;
	__u64 a64_routine;
	/* If not 0, PT also traces the call from here, its return, and any uprobes between. */
	__u64 x86_call;
	__u32 number;
	/* Fail with EAGAIN where the trace would be lost, so that a slow reader can catch up. */
	__u16 patient;
	/* Run the module's own copy of the x86 routine. */
	__u16 in_kernel;
};

/* Returns 1 if the call was traced, else 0. */
#define SPELL_TRACE _IOW('s', 0, struct spell_request)
/* Returns 1 if a trace unit is running on this CPU, else 0. */
#define SPELL_IS_TRACING _IO('s', 1)
/* Returns how often a running unit was sampled, or disabled and enabled from another CPU. */
#define SPELL_COUNT_READS _IO('s', 2)
/* Acts as KVM does when it turns VMX on (1) or off (0), on a CPU that cannot trace meanwhile. */
#define SPELL_SET_VMX _IO('s', 3)

#endif
