#include "arch/software/native/runtime/system_call.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include "arch/software/native/runtime/entry.h"
#include "arch/software/native/runtime/leave.h"
#include "arch/software/native/runtime/signals.h"
#include "arch/software/native/runtime/tasks.h"
#include "arch/software/native/runtime/trace.h"
#include "arch/software/native/runtime/translate.h"
#include "arch/software/native/seccomp.h"

#define ARGUMENT(index) system_call_argument(thread, index)

/* These are newer than some distributions' headers. */
#define ARCH_ENABLE_SHADOW_STACK 0x5001
#define ARCH_SHADOW_STACK_STATUS 0x5005
#define CPUID_HAS_SHADOW_STACK (1 << 7)
#define PR_DISPATCH_SYSTEM_CALLS 59
#define CALL_EPOLL_PWAIT2 441

#define VSYSCALL_SPACING 1024

static long make_directly(const struct native_thread *thread)
{
	return KERNEL(thread->call_number, ARGUMENT(0), ARGUMENT(1), ARGUMENT(2), ARGUMENT(3),
		      ARGUMENT(4), ARGUMENT(5));
}

void system_call_arrive(struct native_thread *thread, uint64_t end)
{
	trace_system_call(thread);
	thread->pc = end - SYSCALL_LENGTH;
	thread->owes_system_call = true;
}

void system_call_finish(struct native_thread *thread, long result)
{
	thread->pc += SYSCALL_LENGTH;
	thread->registers[RAX] = result;
	thread->registers[RCX] = thread->pc;
	thread->registers[R11] = thread->flags;
	thread->owes_system_call = false;
	thread->restart = RESTART_NONE;
}

static uint64_t range_end(uint64_t start, uint64_t size)
{
	return align_up(start + size, PAGE_SIZE);
}

static bool may_change_code(const struct native_thread *thread)
{
	const struct regions *regions = &thread->process->regions;
	bool touches_code =
		regions_overlap(regions, ARGUMENT(0), range_end(ARGUMENT(0), ARGUMENT(1)));

	switch (thread->call_number) {
	case SYS_mmap:
		return ARGUMENT(2) & PROT_EXEC || (touches_code && ARGUMENT(3) & MAP_FIXED);
	case SYS_munmap:
		return touches_code;
	case SYS_mremap:
		return touches_code || ARGUMENT(3) & MREMAP_FIXED;
	default:
		return touches_code || ARGUMENT(2) & PROT_EXEC;
	}
}

static void note_change(struct native_thread *thread, uint64_t result)
{
	uint64_t start = ARGUMENT(0), end = range_end(start, ARGUMENT(1));

	switch (thread->call_number) {
	case SYS_mmap:
		regions_map(thread, result, range_end(result, ARGUMENT(1)), ARGUMENT(2),
			    ARGUMENT(3));
		break;
	case SYS_mremap:
		regions_unmap(thread, result, range_end(result, ARGUMENT(2)));
		regions_unmap(thread, start, end);
		break;
	case SYS_munmap:
		regions_unmap(thread, start, end);
		break;
	default:
		regions_protect(thread, start, end, ARGUMENT(2));
	}
}

/* Under the lock, no other thread can run new code at these addresses before they are noted. */
static bool change_memory(struct native_thread *thread)
{
	process_lock(thread);

	bool concerns_code = may_change_code(thread);

	if (concerns_code) {
		long result = make_directly(thread);

		system_call_finish(thread, result);
		if (!is_failure(result))
			note_change(thread, result);
	}
	process_unlock(thread);
	return concerns_code;
}

static bool can_have_shadow_stack(void)
{
	unsigned int eax, ebx, ecx, edx;

	__cpuid_count(7, 0, eax, ebx, ecx, edx);
	return ecx & CPUID_HAS_SHADOW_STACK &&
	       !KERNEL(SYS_arch_prctl, ARCH_SHADOW_STACK_STATUS, &(uint64_t){ 0 });
}

/* The kernel refuses a filter that it cannot read. */
static bool is_harmless_filter(uint64_t address)
{
	struct sock_fprog program;

	return !copy_from_program(&program, address, sizeof(program)) || !program.len ||
	       !memory_is_readable((uintptr_t)program.filter,
				   program.len * sizeof(*program.filter)) ||
	       seccomp_spares_runtime(&program);
}

static const char *seccomp_obstacle(struct native_thread *thread, bool is_strict, uint64_t filter)
{
	if (!is_strict && is_harmless_filter(filter))
		return NULL;
	thread->group->sandboxer = thread;
	return "restricts its system calls with seccomp";
}

/* Why the program could not be traced after this call, or NULL. */
static const char *find_obstacle(struct native_thread *thread)
{
	int request = ARGUMENT(0);

	switch (thread->call_number) {
	case SYS_arch_prctl:
		if (request == ARCH_ENABLE_SHADOW_STACK && can_have_shadow_stack())
			return "turns on a CET shadow stack";
		return request == ARCH_SET_GS ? "uses %gs" : NULL;
	case SYS_ptrace:
		return request == PTRACE_TRACEME ? "asks for a debugger" : NULL;
	case SYS_seccomp:
		if (request > SECCOMP_SET_MODE_FILTER)
			return NULL;
		return seccomp_obstacle(thread, request == SECCOMP_SET_MODE_STRICT && !ARGUMENT(1),
					ARGUMENT(2));
	case SYS_prctl:
		if (request == PR_SET_SECCOMP)
			return seccomp_obstacle(thread, ARGUMENT(1) == SECCOMP_MODE_STRICT,
						ARGUMENT(2));
		if (request == PR_SET_TSC && ARGUMENT(1) == PR_TSC_SIGSEGV)
			return "turns off its clock";
		return request == PR_DISPATCH_SYSTEM_CALLS && ARGUMENT(1) ?
			       "intercepts its own system calls" :
			       NULL;
	default:
		return NULL;
	}
}

/* For calls that no signal may interrupt. The mask is only restored if the call returns. */
static void make_undisturbed(struct native_thread *thread)
{
	uint64_t mask = signals_set_mask(ALL_SIGNALS);

	if (thread->postponed)
		return;
	if (thread->call_number == SYS_rt_sigreturn)
		signal_return(thread, mask);
	if (thread->call_number == SYS_exit)
		task_exit(thread);
	system_call_finish(thread, task_clone(thread, mask));
	signals_set_mask(mask);
}

static bool is_tight_limit(uint32_t resource, uint64_t address)
{
	struct rlimit limit;

	return (resource == RLIMIT_AS || resource == RLIMIT_DATA) &&
	       copy_from_program(&limit, address, sizeof(limit)) && limit.rlim_cur < TIGHT_LIMIT;
}

/* The cache's address space would count against the program. */
static void shrink_cache_if_wanted(struct native_thread *thread)
{
	uint64_t number = thread->call_number;

	if (!(number == SYS_mlockall ||
	      (number == SYS_setrlimit && is_tight_limit(ARGUMENT(0), ARGUMENT(1))) ||
	      (number == SYS_prlimit64 && is_tight_limit(ARGUMENT(1), ARGUMENT(2)))))
		return;
	process_lock(thread);
	if (!thread->process->cache.is_small)
		translate_anew(thread, true);
	process_unlock(thread);
}

/* Returns whether the gate is not needed. */
static bool intercept(struct native_thread *thread)
{
	switch (thread->call_number) {
	case SYS_mmap:
	case SYS_munmap:
	case SYS_mremap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return change_memory(thread);
	case SYS_rt_sigaction:
		if ((uint32_t)ARGUMENT(0) - 1 >= SIGNAL_COUNT || ARGUMENT(3) != sizeof(uint64_t))
			return false;
		system_call_finish(thread, signal_change_action(thread, ARGUMENT(0), ARGUMENT(1),
								ARGUMENT(2)));
		return true;
	case SYS_sigaltstack:
		system_call_finish(thread, signal_change_stack(thread, ARGUMENT(0), ARGUMENT(1)));
		return true;
	case SYS_arch_prctl:
		if ((int)ARGUMENT(0) != ARCH_GET_GS)
			return false;
		system_call_finish(
			thread, copy_to_program(ARGUMENT(1), &(uint64_t){ 0 }, sizeof(uint64_t)) ?
					0 :
					-EFAULT);
		return true;
	case SYS_rt_sigreturn:
	case SYS_exit:
	case SYS_clone:
	case SYS_clone3:
	case SYS_fork:
	case SYS_vfork:
		make_undisturbed(thread);
		return true;
	case SYS_execve:
		task_prepare_exec(thread, AT_FDCWD, ARGUMENT(0), 0);
		return false;
	case SYS_execveat:
		task_prepare_exec(thread, ARGUMENT(0), ARGUMENT(1), ARGUMENT(4));
		return false;
	case SYS_exit_group:
		producer_check_name(&thread->producer);
		task_halt_others(thread);
		return false;
	default:
		return false;
	}
}

static void set_may_sleep(struct native_thread *thread, bool may_sleep)
{
	__atomic_store_n(&thread->may_sleep, may_sleep, __ATOMIC_RELEASE);
}

bool system_call_make(struct native_thread *thread)
{
	thread->call_number = (uint32_t)thread->registers[RAX];
	trace_await_release(thread);
	producer_send_hits(&thread->producer);
	producer_check_name_if_due(&thread->producer);

	const char *obstacle = find_obstacle(thread);

	if (obstacle)
		task_give_up(thread, obstacle);
	shrink_cache_if_wanted(thread);
	if (intercept(thread))
		return false;
	trace_show_state(thread, thread->call_number);
	/* The instruction sets rcx, which tells a call that was restarted from one not yet made. */
	thread->registers[RCX] = 0;
	thread->resume = (uintptr_t)gate;
	/* Not in an exec: a recall would stay pending for the new program. */
	set_may_sleep(thread, !thread->halts_others);
	return true;
}

static void distrust_code(struct native_thread *thread)
{
	process_lock(thread);
	regions_distrust_all(thread);
	process_unlock(thread);
}

/* Writes to /proc/PID/mem change code that is not writable. A file of that name only costs time. */
static void check_opened_file(struct native_thread *thread, const char *path, uint64_t flags)
{
	if ((flags & O_ACCMODE) == O_RDONLY)
		return;

	const char *name = path + strlen(path);

	while (name > path && name[-1] != '/')
		name--;
	if (!strcmp(name, "mem"))
		distrust_code(thread);
}

/*
 * Whether a detach has interrupted the call, which must then be made again. The recorder's ptrace
 * leaves a restart code as the result; a recall leaves EINTR, as any signal does.
 */
static enum call_restart find_restart(struct native_thread *thread, long result)
{
	if (thread->call_number == SYS_rt_sigtimedwait && result == RECALL_SIGNAL) {
		process_lock(thread);

		bool was_recall = thread->is_recalled;

		thread->is_recalled = false;
		process_unlock(thread);
		return was_recall ? RESTART_UNLESS_HANDLED : RESTART_NONE;
	}
	/* restart_syscall cannot be repeated after a signal, and close has closed its file. */
	if (thread->call_number == SYS_restart_syscall || thread->call_number == SYS_close)
		return RESTART_NONE;
	/* The recall that woke the thread may have been discarded, if the leader timed out. */
	if (result == -EINTR &&
	    (thread->postponed ? signal_is_recall(thread) : shared_load(thread->is_recalled)))
		return RESTART_UNLESS_HANDLED;
	return call_restart_of(result);
}

void system_call_return(struct native_thread *thread)
{
	long result = thread->registers[RAX];

	set_may_sleep(thread, false);
	thread->restart = find_restart(thread, result);
	if (thread->restart) {
		thread->registers[RAX] = thread->call_number;
		thread->next_liveness_check = 0;
		task_live_on(thread);
		return;
	}
	if (call_restart_of(result))
		result = -EINTR;
	system_call_finish(thread, result);
	task_live_on(thread);
	if (is_failure(result))
		return;
	if (thread->call_number == SYS_prctl)
		producer_check_name(&thread->producer);
	else if (thread->call_number == SYS_rseq)
		thread->rseq = ARGUMENT(2) ? 0 : ARGUMENT(0);
	else if (thread->call_number == SYS_shmat && ARGUMENT(2) & SHM_REMAP)
		distrust_code(thread);
	else if (thread->call_number == SYS_open)
		check_opened_file(thread, (const char *)ARGUMENT(0), ARGUMENT(1));
	else if (thread->call_number == SYS_openat)
		check_opened_file(thread, (const char *)ARGUMENT(1), ARGUMENT(2));
	else if (thread->call_number == SYS_openat2)
		check_opened_file(thread, (const char *)ARGUMENT(1),
				  load_le64((const void *)ARGUMENT(2)));
	else if ((thread->call_number == SYS_kill || thread->call_number == SYS_rt_sigqueueinfo) &&
		 (!(pid_t)ARGUMENT(0) || (pid_t)ARGUMENT(0) == thread->fork.pid))
		signal_await_death(thread, ARGUMENT(1));
}

void system_call_retreat(struct native_thread *thread)
{
	thread->registers[RCX] = thread->pc + SYSCALL_LENGTH;
	/* A restarted call's instruction runs, and counts, a second time. */
	thread->owes_system_call = !signal_has_restarted_call(thread);
	if (!thread->owes_system_call)
		thread->restart = signal_is_recall(thread) ? RESTART_IF_ASKED : RESTART_NONE;
	set_may_sleep(thread, false);
	task_live_on(thread);
}

bool system_call_by_vsyscall(struct native_thread *thread)
{
	static const uint16_t numbers[] = { SYS_gettimeofday, SYS_time, SYS_getcpu };
	size_t index = thread->pc % PAGE_SIZE / VSYSCALL_SPACING;

	if (thread->pc % VSYSCALL_SPACING || index >= ARRAY_SIZE(numbers) ||
	    !copy_from_program(&thread->pc, thread->registers[RSP], sizeof(thread->pc)))
		return false;
	thread->registers[RAX] = KERNEL(numbers[index], ARGUMENT(0), ARGUMENT(1));
	thread->registers[RSP] += sizeof(thread->pc);
	return true;
}

void system_call_read_mask(const struct native_thread *thread, uint64_t *mask)
{
	uint64_t address = 0;

	if (thread->call_number == SYS_rt_sigsuspend)
		address = ARGUMENT(0);
	else if (thread->call_number == SYS_ppoll)
		address = ARGUMENT(3);
	else if (thread->call_number == SYS_epoll_pwait || thread->call_number == CALL_EPOLL_PWAIT2)
		address = ARGUMENT(4);
	else if (thread->call_number == SYS_pselect6 || thread->call_number == SYS_io_pgetevents)
		copy_from_program(&address, ARGUMENT(5), sizeof(address));
	copy_from_program(mask, address, sizeof(*mask));
}
