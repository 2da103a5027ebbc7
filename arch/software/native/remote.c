#include "arch/software/native/remote.h"

#include <elf.h>
#include <errno.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "util/base/cursor.h"
#include "util/base/file.h"
#include "util/base/memory.h"

#ifdef __x86_64__

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
#define MAX_AUXV_SIZE (4 * KIB)

/*
 * Makes one system call, restores the signal mask and the registers from the struct saved_context
 * that follows it, and jumps back. It changes no flag.
 */
__asm__(".pushsection .rodata\n"
	"remote_code:\n"
	"	syscall\n"
	"	mov $14, %eax\n" /* rt_sigprocmask */
	"	mov $2, %edi\n"	 /* SIG_SETMASK */
	"	lea 1f(%rip), %rsi\n"
	"	mov $0, %edx\n"
	"	mov $8, %r10d\n"
	"	syscall\n"
	"	mov 1f + 16(%rip), %rax\n"
	"	mov 1f + 24(%rip), %rcx\n"
	"	mov 1f + 32(%rip), %rdx\n"
	"	mov 1f + 40(%rip), %rsi\n"
	"	mov 1f + 48(%rip), %rdi\n"
	"	mov 1f + 56(%rip), %r8\n"
	"	mov 1f + 64(%rip), %r9\n"
	"	mov 1f + 72(%rip), %r10\n"
	"	mov 1f + 80(%rip), %r11\n"
	"	jmp *1f + 8(%rip)\n"
	"	.org remote_code + 128\n"
	"1:\n"
	".popsection");
extern const uint8_t remote_code[128] __attribute__((visibility("hidden")));

struct saved_context {
	uint64_t signal_mask, pc;
	uint64_t rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11;
};

bool stopped_thread_read(struct stopped_thread *thread)
{
	return !ptrace(PTRACE_GETREGS, thread->tid, NULL, &thread->state) &&
	       !ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(uint64_t), &thread->signal_mask);
}

enum call_restart stopped_thread_restart(const struct stopped_thread *thread)
{
	return (int32_t)thread->state.orig_rax < 0 ? RESTART_NONE :
						     call_restart_of(thread->state.rax);
}

struct user_regs_struct stopped_thread_rewound(const struct stopped_thread *thread)
{
	struct user_regs_struct state = thread->state;

	if (stopped_thread_restart(thread)) {
		state.rax = state.orig_rax;
		state.rip -= SYSCALL_LENGTH;
	}
	state.orig_rax = -1;
	return state;
}

bool remote_read(pid_t tid, uint64_t address, void *bytes, size_t size)
{
	errno = 0;
	for (size_t at = 0; at < size && !errno; at += sizeof(long))
		memcpy((char *)bytes + at,
		       &(long){ ptrace(PTRACE_PEEKDATA, tid, address + at, NULL) }, sizeof(long));
	return !errno;
}

bool remote_write(pid_t tid, uint64_t address, const void *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(long)) {
		if (ptrace(PTRACE_POKEDATA, tid, address + at, load_le64((const char *)bytes + at)))
			return false;
	}
	return true;
}

siginfo_t remote_peek_status(pid_t tid, bool waits)
{
	siginfo_t info = { 0 };
	int options = WSTOPPED | WEXITED | __WALL | WNOWAIT | (waits ? 0 : WNOHANG);

	if (TEMP_FAILURE_RETRY(waitid(P_PID, tid, &info, options)))
		info.si_code = CLD_EXITED;
	return info;
}

static void read_auxiliary_vector(struct remote *remote)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/auxv", remote->thread->tid);
	CLEANUP(buffer_deinit) struct buffer vector = { 0 };

	error_destroy(file_read_all(path, MAX_AUXV_SIZE, &vector));
	for (struct cursor cursor = cursor_over(vector.bytes, vector.size); cursor_left(&cursor);) {
		uint64_t type = cursor_u64(&cursor), value = cursor_u64(&cursor);

		if (type == AT_ENTRY)
			remote->entry_point = value;
		else if (type == AT_SYSINFO_EHDR)
			remote->vdso = value;
	}
}

/* The vDSO ends with its section headers, and zeros up to the end of the page. */
static bool find_room(struct remote *remote)
{
	pid_t tid = remote->thread->tid;
	Elf64_Ehdr header = { 0 };

	if (!remote->vdso || !remote_read(tid, remote->vdso, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return false;

	uint64_t size = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;

	remote->code = align_up(remote->vdso + size, GUEST_PAGE_SIZE) - sizeof(remote->overwritten);
	return remote_read(tid, remote->code, remote->overwritten, sizeof(remote->overwritten));
}

struct error *remote_begin(struct remote *remote, const struct stopped_thread *thread)
{
	struct user_regs_struct to = stopped_thread_rewound(thread);
	struct {
		uint8_t code[sizeof(remote_code)];
		struct saved_context saved_context;
	} piece = { .saved_context = { thread->signal_mask, to.rip, to.rax, to.rcx, to.rdx, to.rsi,
				       to.rdi, to.r8, to.r9, to.r10, to.r11 } };

	_Static_assert(sizeof(piece) <= sizeof(remote->overwritten), "all of it is put back");
	*remote = (struct remote){ .thread = thread };
	read_auxiliary_vector(remote);
	if (!find_room(remote))
		return error_create("its vDSO is missing, or its memory cannot be read");
	memcpy(piece.code, remote_code, sizeof(piece.code));
	if (!remote_write(thread->tid, remote->code, &piece, sizeof(piece)))
		return error_create("its vDSO cannot be written to");
	return NULL;
}

/* @wanted is a ptrace event, or 0 for a system call's entry or exit. */
static bool run_to_stop(struct remote *remote, int wanted)
{
	pid_t tid = remote->thread->tid;

	for (;;) {
		if ((wanted && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL)) ||
		    ptrace(PTRACE_SYSCALL, tid, NULL, NULL))
			return false;

		siginfo_t status = remote_peek_status(tid, true);

		if (status.si_code != CLD_TRAPPED)
			return false;
		if (wanted ? status.si_status >> 8 == wanted : status.si_status == SYSTEM_CALL_STOP)
			return true;
		remote->owes_stop |= status.si_status == SIGSTOP;
	}
}

long remote_call(struct remote *remote, long number, const uint64_t arguments[4])
{
	struct user_regs_struct call = stopped_thread_rewound(remote->thread);
	pid_t tid = remote->thread->tid;

	call.rip = remote->code;
	call.rax = number;
	call.rdi = arguments[0];
	call.rsi = arguments[1];
	call.rdx = arguments[2];
	call.r10 = arguments[3];
	call.r8 = -1;
	call.r9 = 0;
	/* The mask changes only once the thread is in the code that would restore it. */
	if (ptrace(PTRACE_SETREGS, tid, NULL, &call) ||
	    ptrace(PTRACE_SETSIGMASK, tid, sizeof(uint64_t), &(uint64_t){ UINT64_MAX }) ||
	    !run_to_stop(remote, 0) || !run_to_stop(remote, 0) ||
	    ptrace(PTRACE_GETREGS, tid, NULL, &call))
		return -ESRCH;
	return call.rax;
}

void remote_end(struct remote *remote)
{
	const struct stopped_thread *thread = remote->thread;
	struct user_regs_struct now;

	/* The kernel restarts a call only on its way back from looking for signals. */
	if (stopped_thread_restart(thread) && !ptrace(PTRACE_GETREGS, thread->tid, NULL, &now) &&
	    now.rip == remote->code + SYSCALL_LENGTH)
		run_to_stop(remote, PTRACE_EVENT_STOP);
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(uint64_t), &thread->signal_mask);
	ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->state);
	remote_write(thread->tid, remote->code, remote->overwritten, sizeof(remote->overwritten));
	if (remote->owes_stop)
		kill(thread->tid, SIGSTOP);
}

#endif
