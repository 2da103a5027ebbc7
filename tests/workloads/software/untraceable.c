/* Things that the native unit cannot trace, or only with care. Each scene then has a signal
 * handled. */

#include <asm/prctl.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

#define MAX_REFUSED 32

COUNTED(work)

static volatile long steps;

static void on_signal(UNUSED int number)
{
	work();
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *await_release(void *unused)
{
	steps = 1;
	pthread_mutex_lock(&lock);
	raise(SIGUSR1);
	return unused;
}

static pthread_t start_sleeper(void)
{
	pthread_t thread;

	pthread_mutex_lock(&lock);
	pthread_create(&thread, NULL, await_release, NULL);
	while (!steps)
		sched_yield();
	return thread;
}

static void finish_sleeper(pthread_t thread)
{
	pthread_mutex_unlock(&lock);
	pthread_join(thread, NULL);
}

static void use_gs(UNUSED char **arguments)
{
	static long word = 42;
	pthread_t sleeper = start_sleeper();
	long read;

	CHECK(!syscall(SYS_arch_prctl, ARCH_SET_GS, &word));
	__asm__ volatile("mov %%gs:0, %0" : "=r"(read));
	finish_sleeper(sleeper);
	printf("%ld\n", read);
}

static void gs_prefix(UNUSED char **arguments)
{
	static long word = 42;
	long read;

	__asm__ volatile("mov %%gs:(%1), %0" : "=r"(read) : "r"(&word), "m"(word));
	printf("%ld\n", read);
}

static void far_return(UNUSED char **arguments)
{
	__asm__ volatile("push $0x33; lea 1f(%%rip), %%rax; push %%rax; lretq; 1:" : : : "rax");
}

/* Its descriptor is in no section that would give it away. */
static void critical_section(UNUSED char **arguments)
{
	struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);

	CHECK(__rseq_size);
	for (int i = 0; i < 100000; i++)
		__asm__ volatile(
			".pushsection .data; .balign 32; 3: .long 0, 0; .quad 1f, 2f - 1f, 4f;"
			".popsection; jmp 4f; .long %c2;"
			"4: lea 3b(%%rip), %%rax; mov %%rax, %0; 1: incq %1; 2:"
			: "=m"(area->rseq_cs), "+m"(steps)
			: "i"(RSEQ_SIG)
			: "rax");
	printf("%ld\n", steps);
}

static void count_step(UNUSED int number)
{
	steps++;
}

static void single_steps(UNUSED char **arguments)
{
	signal(SIGTRAP, count_step);
	__asm__ volatile("pushf; orl $0x100, (%rsp); popf; .rept 20; nop; .endr;"
			 "pushf; andl $~0x100, (%rsp); popf");
	printf("%d\n", steps >= 20);
}

static void debugged(UNUSED char **arguments)
{
	int status;
	pid_t child = fork();

	if (!child) {
		CHECK(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		execl("/bin/true", "true", NULL);
	}
	waitpid(child, &status, 0);
	printf("%x\n", status);
	ptrace(PTRACE_DETACH, child, NULL, NULL);
	waitpid(child, &status, 0);
}

static void refuse(const int *numbers, size_t count, unsigned int verdict)
{
	struct sock_filter rules[2 * MAX_REFUSED + 2] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	struct sock_fprog program = { 1, rules };

	for (size_t i = 0; i < count; i++) {
		rules[program.len++] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, numbers[i], 0, 1);
		rules[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET, verdict);
	}
	rules[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
}

static void sandbox(UNUSED char **arguments)
{
	pthread_t sleeper = start_sleeper();

	refuse((int[]){ SYS_shmat, SYS_shmctl, SYS_shmdt, SYS_arch_prctl }, 4,
	       SECCOMP_RET_KILL_PROCESS);
	finish_sleeper(sleeper);
}

static void trapped_fork(UNUSED char **arguments)
{
	signal(SIGSYS, on_signal);
	refuse((int[]){ SYS_fork }, 1, SECCOMP_RET_TRAP);
	syscall(SYS_fork);
}

/* Runs a command without the calls that containers commonly refuse, and then without ptrace too. */
static void contain(char **arguments)
{
	static const int refused[] = { SYS_perf_event_open,   SYS_bpf,	  SYS_userfaultfd,
				       SYS_unshare,	      SYS_setns,  SYS_mount,
				       SYS_personality,	      SYS_kcmp,	  SYS_process_vm_readv,
				       SYS_process_vm_writev, SYS_keyctl, SYS_pidfd_getfd,
				       SYS_io_uring_setup,    SYS_mbind };

	refuse(refused, sizeof(refused) / sizeof(*refused), SECCOMP_RET_ERRNO | EPERM);
	refuse((int[]){ SYS_clone3 }, 1, SECCOMP_RET_ERRNO | ENOSYS);
	if (!strcmp(arguments[0], "no-ptrace"))
		refuse((int[]){ SYS_ptrace }, 1, SECCOMP_RET_ERRNO | EPERM);
	CHECK(!execvp(arguments[1], arguments + 1));
}

int main(UNUSED int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "use-gs", use_gs },
		{ "gs-prefix", gs_prefix },
		{ "far-return", far_return },
		{ "critical-section", critical_section },
		{ "single-steps", single_steps },
		{ "debugged", debugged },
		{ "sandbox", sandbox },
		{ "trapped-fork", trapped_fork },
		{ "contain", contain },
		{ 0 },
	};

	signal(SIGUSR1, on_signal);
	work();

	int status = play_scene(scenes, argv);

	raise(SIGUSR1);
	PRINT_CALLS(work);
	return status;
}
