/*
 * The ways between the program's code and the runtime's C code.
 *
 * Nothing here touches the program's stack. The runtime's own stack ends where %gs points.
 */
#include <asm/unistd.h>

#include "arch/software/native/runtime/layout.h"

#define RSP_INDEX 4
#define SET_MASK 2

	.macro	routine name
	.globl	\name
	.hidden	\name
\name:
	.endm

	/* Applies a macro to each register but rsp, with its number. */
	.macro	each_register action
	.set	index, 0
	.irp	name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	.if	index != RSP_INDEX
	\action	%\name, index
	.endif
	.set	index, index + 1
	.endr
	.endm

	.macro	save name, index
	mov	\name, %gs:GS_REGISTERS + 8 * \index
	.endm

	.macro	restore name, index
	mov	%gs:GS_REGISTERS + 8 * \index, \name
	.endm

	.macro	load_from_stack name, index
	mov	8 * \index(%rsp), \name
	.endm

	.macro	clear_flags
	pushq	$0
	popfq
	.endm

	/* Turns the offset in GS_EXIT into the address in GS_RESUME. It changes rcx and r11. */
	.macro	find_resume
	mov	%gs:GS_EXIT, %r11d
	mov	%gs:GS_CODE, %rcx
	lea	(%rcx, %r11), %rcx
	mov	%rcx, %gs:GS_RESUME
	.endm

	.section .text.start, "ax"
	call	runtime_boot

	.text
routine	enter_by_exit
	movq	$REASON_EXIT, %gs:GS_REASON
	jmp	enter

routine	enter_to_stamp
	movq	$REASON_STAMP, %gs:GS_REASON
	jmp	1f

routine	enter_by_stop
	movq	$REASON_STOP, %gs:GS_REASON
1:	each_register save
	find_resume
	jmp	enter_saved

routine	gate
	syscall
routine	gate_end
	movq	$REASON_SYSTEM_CALL, %gs:GS_REASON
enter:
	each_register save
enter_saved:
	save	%rsp, RSP_INDEX
	mov	%gs:GS_SELF, %rsp
	pushfq
	pop	%rax
	mov	%rax, %gs:GS_FLAGS
	test	$FLAGS_UNFIT_FOR_C, %eax
	jz	1f
	clear_flags
1:	mov	%gs:GS_REASON, %rdi
routine	restart_dispatch
	mov	%rdi, %rsi
	mov	%gs:GS_SELF, %rdi
	mov	%rdi, %rsp
	call	dispatch

	/* A signal that strikes from here on makes the thread start again at restart_dispatch. */
routine	leave_checks
	mov	$REASON_STOP, %edi
	cmpq	$0, %gs:GS_POSTPONED
	jne	restart_dispatch
	pushq	%gs:GS_FLAGS
	popfq
	each_register restore
	restore	%rsp, RSP_INDEX
	jmp	*%gs:GS_RESUME
routine	leave_end

routine	enter_settled
	mov	$REASON_SETTLED, %edi
	jmp	restart_dispatch

/* Moves the outcomes from r11 to the log, for a poll. It keeps the flags. */
	.p2align 5
routine	flush
	mov	%rcx, %gs:GS_SPILL
routine	flush_spilled
	movzbl	%gs:GS_LOG_LEFT, %ecx
	mov	%r11, %gs:GS_LOG_OUTCOMES(, %rcx, 8)
	movq	$GS_LOG_NO_TARGET, %gs:GS_LOG_TARGET(, %rcx, 8)
	lea	-GS_LOG_STEP(%rcx), %ecx
	mov	%cl, %gs:GS_LOG_LEFT
	find_resume
	mov	$1, %r11d
	movzbl	%gs:GS_LOG_LEFT, %ecx
	jrcxz	flush_stops
	/* A signal that strikes from here on makes the thread go to flush_stops. */
routine	flush_checks
	mov	%gs:GS_OUTCOME_LIMIT, %rcx
	jrcxz	flush_stops
	mov	%gs:GS_SPILL, %rcx
	jmp	*%gs:GS_RESUME
routine	flush_stops
	mov	%gs:GS_SPILL, %rcx
	jmp	enter_by_stop

routine	signal_entry
	clear_flags
	mov	%rsp, %rdi
	jmp	signal_catch

routine	return_from_signal
	mov	%rdi, %rsp
	mov	$__NR_rt_sigreturn, %eax
	syscall

/* A signal that has waited for the mask is handled on the program's stack. */
routine	jump_with_mask
	push	%rdi
	push	%rsi
	push	%rdx
	push	%rcx
	mov	%rsp, %rbx
	mov	8 * RSP_INDEX(%rdi), %rsp
	mov	$__NR_rt_sigprocmask, %eax
	mov	$SET_MASK, %edi
	mov	%rbx, %rsi
	xor	%edx, %edx
	mov	$8, %r10d
	syscall
	lea	8(%rbx), %rsp
	pop	%rdx
	pop	%rsi
	pop	%rdi

/* Only iretq loads the stack pointer, the flags and the address without a register to spare. */
routine	jump_with_registers
	mov	%ss, %eax
	push	%rax
	pushq	8 * RSP_INDEX(%rdi)
	push	%rsi
	mov	%cs, %eax
	push	%rax
	push	%rdx
	mov	$16, %ecx
1:	pushq	-8(%rdi, %rcx, 8)
	loop	1b
	each_register load_from_stack
	add	$8 * 16, %rsp
	iretq

routine	start_task
	push	%rbx
	mov	%rsi, %rbx
	mov	%rsp, %r9
	mov	%rdi, %r11
	mov	8 * 0(%r11), %rax
	mov	8 * 7(%r11), %rdi
	mov	8 * 6(%r11), %rsi
	mov	8 * 2(%r11), %rdx
	mov	8 * 10(%r11), %r10
	mov	8 * 8(%r11), %r8
	syscall
	test	%rax, %rax
	jz	1f
	pop	%rbx
	ret
	/* The child: the stack pointer is new only if the program has asked for that. */
1:	xor	%esi, %esi
	cmp	%rsp, %r9
	cmovne	%rsp, %rsi
	mov	%rbx, %rdi
	mov	%rbx, %rsp
	call	task_begin

routine	unmap_and_exit
	mov	$__NR_munmap, %eax
	syscall
	mov	%edx, %edi
	mov	$__NR_exit, %eax
	syscall

	.section .note.GNU-stack, "", @progbits
