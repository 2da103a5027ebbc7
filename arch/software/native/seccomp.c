#include "arch/software/native/seccomp.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#ifdef __x86_64__

/* clang-format off */
static const uint16_t runtime_calls[] = {
	SYS_arch_prctl, SYS_clock_gettime, SYS_futex, SYS_getegid, SYS_geteuid, SYS_getpid,
	SYS_gettid, SYS_getxattr, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_newfstatat,
	SYS_prctl, SYS_prlimit64, SYS_rt_sigaction, SYS_rt_sigpending, SYS_rt_sigprocmask,
	SYS_rt_sigreturn, SYS_rt_tgsigqueueinfo, SYS_shmat, SYS_shmctl, SYS_shmdt, SYS_sigaltstack,
};
/* These are made with all signals blocked, so the SIGSYS of a trap would kill. */
static const uint16_t undisturbed_calls[] = { SYS_clone, SYS_clone3, SYS_exit, SYS_fork, SYS_vfork };
/* clang-format on */

static bool is_taken(const struct sock_filter *step, uint32_t value)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return value == step->k;
	case BPF_JGT:
		return value > step->k;
	case BPF_JGE:
		return value >= step->k;
	default:
		return value & step->k;
	}
}

/* A verdict that depends on more than the call's number is taken for the worst. */
static uint32_t verdict_on(const struct sock_fprog *program, uint32_t number)
{
	uint32_t value = 0;

	for (size_t i = 0; i < program->len; i++) {
		const struct sock_filter *step = &program->filter[i];
		bool loads = step->code == (BPF_LD | BPF_W | BPF_ABS);

		if (loads && step->k == offsetof(struct seccomp_data, nr))
			value = number;
		else if (loads && step->k == offsetof(struct seccomp_data, arch))
			value = AUDIT_ARCH_X86_64;
		else if (step->code == (BPF_ALU | BPF_AND))
			value &= step->k;
		else if (step->code == (BPF_JMP | BPF_JA))
			i += step->k;
		else if (BPF_CLASS(step->code) == BPF_JMP && BPF_SRC(step->code) == BPF_K)
			i += is_taken(step, value) ? step->jt : step->jf;
		else
			return step->code == BPF_RET ? step->k & SECCOMP_RET_ACTION_FULL :
						       SECCOMP_RET_KILL;
	}
	return SECCOMP_RET_KILL;
}

bool seccomp_spares_runtime(const struct sock_fprog *program)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtime_calls); i++) {
		uint32_t verdict = verdict_on(program, runtime_calls[i]);

		if (verdict != SECCOMP_RET_ALLOW && verdict != SECCOMP_RET_LOG)
			return false;
	}
	for (size_t i = 0; i < ARRAY_SIZE(undisturbed_calls); i++) {
		if (verdict_on(program, undisturbed_calls[i]) == SECCOMP_RET_TRAP)
			return false;
	}
	return true;
}

#endif
