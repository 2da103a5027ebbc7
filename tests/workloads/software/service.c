/*
 * A program to attach to. It answers each line of its input with the line's letter:
 *
 *	w  the main thread calls work()      t  a thread that has been asleep calls it
 *	n  a new thread calls it             f  a child process calls it
 *	s  slow() is called, and sleeps      x  it executes itself again
 *	p  it raises SIGCHLD, which is blocked P  it takes that signal, which must be pending
 *	h  it patches a function             H  it calls that
 *	c  it crashes                        m  the main thread exits, and another goes on
 *
 * Threads sleep in several kinds of system call all the while. With the argument "busy", others
 * compute, fault, take timer signals, queue signals to each other, and start threads and processes.
 * Each checks its results. At the end of the input it prints what went wrong, and how often.
 */
#include <asm/prctl.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "counted.h"

#define CALLS 1000
#define STACK_SIZE (64 * 1024)
#define SLEEPERS 6
#define DEAF_SLEEPER 4
#define NAP_US 300

static atomic_bool is_ending;
static atomic_long wrong_results, wrong_faults, wrong_signals, foreign_addresses, interruptions;
static atomic_long sent, received;
static int gate[2];
static sem_t asked, answered, delivered, ended;
static char *page;
static pthread_t threads[32], receiver;
static int thread_count;

KEEP static long work(long value)
{
	__asm__ volatile("" : "+r"(value));
	return value * 3 + 1;
}

KEEP static long slow(void)
{
	return usleep(30000) + 1;
}

/* Its first instruction is to become a return. */
__asm__(".text; .type patched, @function; patched: nop; nop; nop; ret; .size patched, 4");
void patched(void);

static void patch(void)
{
	char *code = (char *)patched, *start = code - (uintptr_t)code % getpagesize();

	CHECK(!mprotect(start, 1, PROT_READ | PROT_WRITE | PROT_EXEC));
	*code = code[3];
	CHECK(!mprotect(start, 1, PROT_READ | PROT_EXEC));
}

static void *do_work(void *unused)
{
	for (int i = 0; i < CALLS; i++)
		wrong_results += work(i) != 3 * i + 1;
	return unused;
}

static void change_mask(int how, int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	pthread_sigmask(how, &set, NULL);
}

static void *work_when_asked(void *unused)
{
	while (!sem_wait(&asked) && !is_ending) {
		do_work(NULL);
		sem_post(&answered);
	}
	return unused;
}

static long wait_once(long kind, int epoll)
{
	struct pollfd readable = { .fd = gate[0], .events = POLLIN };
	fd_set set;

	FD_ZERO(&set);
	FD_SET(gate[0], &set);
	switch (kind) {
	case 0:
		return epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, -1);
	case 1:
		return poll(&readable, 1, 3600 * 1000);
	case 2:
		return select(gate[0] + 1, &set, NULL, NULL, NULL);
	case 3:
		return sem_wait(&ended) ?: 1;
	default:
		return read(gate[0], &(char){ 0 }, 1) + 1 ?: -1;
	}
}

static void *sleep_in_call(void *kind)
{
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	epoll_ctl(epoll, EPOLL_CTL_ADD, gate[0], &(struct epoll_event){ .events = EPOLLIN });
	/* Unlike glibc's own, this leaves no signal out. */
	if ((long)kind == DEAF_SLEEPER)
		syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){ UINT64_MAX }, NULL, 8);
	sem_post(&answered);
	while (wait_once((long)kind, epoll) != 1 || !is_ending)
		interruptions++;
	return NULL;
}

static bool is_own_address(uintptr_t pc)
{
	struct dl_find_object object;

	/* The recorder borrows the end of the vDSO, which this thread never calls. */
	return !_dl_find_object((void *)pc, &object) &&
	       (uintptr_t)object.dlfo_map_start != getauxval(AT_SYSINFO_EHDR);
}

static void on_timer(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
	foreign_addresses += !is_own_address(((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
}

static double sum_series(void)
{
	double sum = 0;

	for (int i = 1; i < 20000; i++)
		sum += (i % 3 ? 1.5 : -0.25) / i;
	return sum;
}

static void *compute(void *unused)
{
	double (*volatile function)(void) = sum_series;
	double right = function();

	change_mask(SIG_UNBLOCK, SIGALRM);
	while (!is_ending) {
		wrong_results += function() != right;
		usleep(NAP_US);
	}
	return unused;
}

extern char faulting_store[];
static __thread char *own_stack;

static void on_fault(UNUSED int number, siginfo_t *info, void *context)
{
	uintptr_t pc = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];

	wrong_faults += pc != (uintptr_t)faulting_store || info->si_addr != page ||
			(uintptr_t)((char *)&pc - own_stack) > STACK_SIZE;
	mprotect(page, 1, PROT_WRITE);
}

static void *fault(void *unused)
{
	own_stack = malloc(STACK_SIZE);
	sigaltstack(&(stack_t){ .ss_sp = own_stack, .ss_size = STACK_SIZE }, NULL);
	for (int i = 0; !is_ending; i++) {
		mprotect(page, 1, PROT_NONE);
		__asm__ volatile("faulting_store: movb $1, %0" : "=m"(*page));
		if (i % 16 == 0)
			usleep(NAP_US);
	}
	return unused;
}

static void on_queued(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
	wrong_signals += info->si_value.sival_int != (int)received++;
	sem_post(&delivered);
}

static void *receive(void *unused)
{
	sigset_t set;

	pthread_sigmask(SIG_BLOCK, NULL, &set);
	sigdelset(&set, SIGRTMIN);
	for (long before = received;; before = received) {
		sigsuspend(&set);
		interruptions += received == before;
	}
	return unused;
}

static void send_one(void)
{
	while (pthread_sigqueue(receiver, SIGRTMIN, (union sigval){ sent }) == EAGAIN)
		continue;
	sent++;
}

static void *send_signals(void *unused)
{
	while (!is_ending) {
		for (int i = 0; i < 4; i++)
			send_one();
		for (int i = 0; i < 4; i++)
			sem_wait(&delivered);
		usleep(NAP_US);
	}
	return unused;
}

static void run_thread(void *(*routine)(void *))
{
	pthread_t thread;

	wrong_results += pthread_create(&thread, NULL, routine, NULL) || pthread_join(thread, NULL);
}

static void run_child(void *(*routine)(void *))
{
	pid_t child = fork();
	int status = -1;

	if (!child)
		_exit(routine(NULL) || wrong_results);
	wrong_results += waitpid(child, &status, 0) != child || status;
}

static void *do_nothing(void *unused)
{
	return unused;
}

static void *start_tasks(void *unused)
{
	while (!is_ending) {
		run_thread(do_nothing);
		run_child(do_nothing);
		usleep(10 * NAP_US);
	}
	return unused;
}

static pthread_t start(void *(*routine)(void *), long argument)
{
	pthread_create(&threads[thread_count], NULL, routine, (void *)argument);
	return threads[thread_count++];
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
	sigaction(number,
		  &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags },
		  NULL);
}

static void get_busy(void)
{
	page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	handle(SIGSEGV, on_fault, SA_ONSTACK);
	handle(SIGALRM, on_timer, 0);
	handle(SIGRTMIN, on_queued, 0);
	change_mask(SIG_BLOCK, SIGRTMIN);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, NAP_US }, { 0, NAP_US } }, NULL);
	pthread_create(&receiver, NULL, receive, NULL);
	start(send_signals, 0);
	start(compute, 0);
	start(fault, 0);
	start(start_tasks, 0);
}

static void take_pending(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	wrong_signals += sigtimedwait(&set, NULL, &(struct timespec){ 0 }) != number;
}

static void finish(void)
{
	is_ending = true;
	close(gate[1]);
	sem_post(&asked);
	sem_post(&ended);
	for (int i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	printf("results %ld faults %ld signals %ld addresses %ld interruptions %ld\n",
	       wrong_results, wrong_faults, wrong_signals + received - sent, foreign_addresses,
	       interruptions);
	exit(0);
}

static void *obey(void *argv)
{
	for (char line[2] = "r\n"; write(STDOUT_FILENO, line, 2) == 2;) {
		if (read(STDIN_FILENO, line, 2) != 2)
			break;
		if (*line == 'w') {
			do_work(NULL);
		} else if (*line == 'h') {
			patch();
		} else if (*line == 'H') {
			patched();
		} else if (*line == 't') {
			sem_post(&asked);
			sem_wait(&answered);
		} else if (*line == 'n') {
			run_thread(do_work);
		} else if (*line == 'f') {
			run_child(do_work);
		} else if (*line == 's') {
			slow();
		} else if (*line == 'x') {
			execv(*(char **)argv, argv);
		} else if (*line == 'p') {
			raise(SIGCHLD);
		} else if (*line == 'P') {
			take_pending(SIGCHLD);
		} else if (*line == 'c') {
			*(volatile char *)page = 0;
		} else if (*line == 'm') {
			pthread_create(&(pthread_t){ 0 }, NULL, obey, argv);
			pthread_exit(NULL);
		}
	}
	finish();
	return NULL;
}

#ifdef HAS_RSEQ
__attribute__((section("__rseq_cs"))) long critical_section = 1;
#endif

static void forbid_shmat(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_shmat, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, steps });
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (pipe2(gate, O_CLOEXEC))
		return 1;
	change_mask(SIG_BLOCK, SIGCHLD);
	change_mask(SIG_BLOCK, SIGALRM);
	start(work_when_asked, 0);
	for (long kind = 0; kind < SLEEPERS; kind++)
		start(sleep_in_call, kind);
	for (long kind = 0; kind < SLEEPERS; kind++)
		sem_wait(&answered);
	if (!strcmp(mode, "busy"))
		get_busy();
	else if (!strcmp(mode, "gs"))
		syscall(SYS_arch_prctl, ARCH_SET_GS, &gate);
	else if (!strcmp(mode, "sandbox"))
		forbid_shmat();
	obey(argv);
}
