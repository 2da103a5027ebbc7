#include "arch/software/native/stop.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "util/record/kernel/proc.h"
#include "util/record/kernel/sysfs.h"

#define POLL_NS (20 * NS_PER_US)
/*
 * How long to wait for a thread to stop: one in uninterruptible sleep, and one that only lacks a
 * CPU. The first is short, because the other threads are stopped meanwhile.
 */
#define BLOCKED_THREAD_TIMEOUT_NS (500 * NS_PER_MS)
#define TIMEOUT_NS (10 * NS_PER_SECOND)
#define COLLECT_PERIOD_NS (100 * NS_PER_MS)

#define QUEUED_SIGNALS_AT_ONCE 32
/* In /proc/TID/stat: io_uring's workers are threads that never run user code. */
#define FIELDS_FROM_STATE_TO_FLAGS 6
#define FLAG_IO_WORKER 0x10

/* The letter that ps shows; 'X', for dead, also for a thread that the kernel runs. */
static char thread_state(pid_t tid)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d/task/%d", tid, tid);
	AUTO_FREE char *stat = sysfs_text(directory, "stat");
	const char *state = stat ? strrchr(stat, ')') : NULL, *field = state;

	for (int i = 0; field && i <= FIELDS_FROM_STATE_TO_FLAGS; i++)
		field = strchr(field + 1, ' ');
	return !field || strtoul(field, NULL, 10) & FLAG_IO_WORKER ? 'X' : state[2];
}

static bool is_live(pid_t tid)
{
	return !strchr("XZ", thread_state(tid));
}

pid_t process_find_live_thread(pid_t pid)
{
	CLEANUP(id_list_deinit) struct id_list tids = { 0 };

	if (is_live(pid))
		return pid;
	proc_list_threads(pid, &tids);
	array_for_each(tid, &tids.ids) {
		if (is_live(*tid))
			return *tid;
	}
	return 0;
}

#ifdef __x86_64__

struct tracer {
	struct stopped_process process;
	pid_t tid;
	struct id_list seen;
	struct id_list running; /* they are seized, and have yet to stop */
	struct error *(*action)(struct stopped_process *process, void *context);
	void *context;
};

static struct error *explain_refusal(pid_t tid, int errnum)
{
	pid_t other = proc_status_id(tid, "TracerPid");
	uint64_t scope = sysfs_number("/proc/sys/kernel/yama", "ptrace_scope", 10, 0);

	if (other > 0)
		return error_hint(error_create("process %d is tracing it", other),
				  "detach that debugger or strace first");

	struct error *error = error_errno(errnum, "ptrace is refused");

	if (geteuid() && (uid_t)proc_status_id(tid, "Uid") != geteuid())
		return error_hint(error, "it belongs to another user: run itrace with sudo");
	if (scope > 2)
		return error_hint(error, "kernel.yama.ptrace_scope is 3, which holds until a "
					 "reboot; -e cpu-clock can sample it");
	if (scope && geteuid())
		return error_hint(error, "Yama forbids it: run itrace with sudo, or set "
					 "kernel.yama.ptrace_scope to 0");
	return error_hint(error, "run itrace as root; in a container, with CAP_SYS_PTRACE");
}

/* Where threads come and go fast, the id of one that was just listed may be another task's now. */
static bool is_thread_of(pid_t pid, pid_t tid)
{
	return !tgkill(pid, tid, 0) || errno != ESRCH;
}

static struct error *seize_new_threads(struct tracer *tracer)
{
	CLEANUP(id_list_deinit) struct id_list tids = { 0 };

	proc_list_threads(tracer->process.pid, &tids);
	array_for_each(tid, &tids.ids) {
		if (id_list_contains(&tracer->seen, *tid))
			continue;
		array_push(&tracer->seen.ids, *tid);
		if (!is_live(*tid))
			continue;

		int errnum = ptrace(PTRACE_SEIZE, *tid, NULL, PTRACE_O_TRACESYSGOOD) ? errno : 0;

		if (!is_thread_of(tracer->process.pid, *tid))
			continue;
		if (!errnum)
			array_push(&tracer->running.ids, *tid);
		else if (errnum != ESRCH && is_live(*tid))
			return explain_refusal(*tid, errnum);
	}
	/* Interrupt only once all are seized, so that a refusal has disturbed none. */
	array_for_each(tid, &tracer->running.ids)
		ptrace(PTRACE_INTERRUPT, *tid, NULL, NULL);
	return NULL;
}

/* A queued fault must be delivered first, or its handler would see the runtime's pc. */
static bool has_queued_fault(pid_t tid)
{
	struct __ptrace_peeksiginfo_args range = { .nr = QUEUED_SIGNALS_AT_ONCE };
	siginfo_t queued[QUEUED_SIGNALS_AT_ONCE];

	for (long count; (count = ptrace(PTRACE_PEEKSIGINFO, tid, &range, queued)) > 0;) {
		for (const siginfo_t *info = queued; info < queued + count; info++) {
			int number = info->si_signo;

			if (info->si_code > 0 &&
			    (number == SIGSEGV || number == SIGBUS || number == SIGILL ||
			     number == SIGFPE || number == SIGTRAP || number == SIGSYS))
				return true;
		}
		range.off += count;
	}
	return false;
}

/*
 * Some calls, as epoll_wait, fail with EINTR at a mere stop. Others would go on as restart_syscall,
 * which a detach cannot interrupt and make again. Both are made anew, unless a handler runs.
 */
static void arrange_restart(struct stopped_thread *thread)
{
	struct user_regs_struct *state = &thread->state;

	if ((int32_t)state->orig_rax < 0 || state->orig_rax == SYS_close ||
	    ((int64_t)state->rax != -EINTR && (int64_t)state->rax != -RESTART_WITH_TIME_LEFT))
		return;
	state->rax = -RESTART_UNLESS_HANDLED;
	ptrace(PTRACE_SETREGS, thread->tid, NULL, state);
}

/* Sets *@is_running if the thread has yet to stop. */
static struct error *poll_thread(struct tracer *tracer, pid_t tid, bool *is_running)
{
	siginfo_t status = remote_peek_status(tid, false);
	struct stopped_thread thread = { .tid = tid };

	/* waitid() does not report the exit of a main thread while other threads live. */
	*is_running = !status.si_code && (tid != tracer->process.pid || is_live(tid));
	if (status.si_code != CLD_TRAPPED || !stopped_thread_read(&thread))
		return NULL;
	if (status.si_status >> 8 == PTRACE_EVENT_STOP && (status.si_status & 0xff) != SIGTRAP)
		return error_hint(error_create("it is stopped"), "let it go on, with kill -CONT %d",
				  tracer->process.pid);
	arrange_restart(&thread);
	*is_running = status.si_status < NSIG || has_queued_fault(tid);
	if (!*is_running) {
		array_push(&tracer->process.threads, thread);
	} else if (status.si_status < NSIG) {
		ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
		ptrace(PTRACE_CONT, tid, NULL, (long)status.si_status);
	} else {
		ptrace(PTRACE_CONT, tid, NULL, NULL);
	}
	return NULL;
}

static struct error *await_stops(struct tracer *tracer, uint64_t start)
{
	struct id_list *running = &tracer->running;

	for (;;) {
		for (size_t i = running->ids.count; i-- > 0;) {
			bool is_running;

			TRY(poll_thread(tracer, running->ids.items[i], &is_running));
			if (!is_running)
				running->ids.items[i] = running->ids.items[--running->ids.count];
		}
		if (!running->ids.count)
			return NULL;

		uint64_t waited = monotonic_ns() - start;
		pid_t tid = running->ids.items[0];

		if (waited > TIMEOUT_NS ||
		    (waited > BLOCKED_THREAD_TIMEOUT_NS && thread_state(tid) == 'D'))
			return error_hint(error_create("its thread %d does not stop", tid),
					  "it may be waiting for a disk, or in vfork; try again");
		nanosleep(&(struct timespec){ .tv_nsec = POLL_NS }, NULL);
	}
}

static struct error *stop_all(struct tracer *tracer)
{
	struct stopped_process *process = &tracer->process;
	uint64_t start = monotonic_ns();

	for (size_t seen = SIZE_MAX; seen != tracer->seen.ids.count;) {
		seen = tracer->seen.ids.count;
		TRY(seize_new_threads(tracer));
		TRY(await_stops(tracer, start));
	}
	if (!process->threads.count)
		return error_errno(ESRCH, "it has exited");
	array_for_each(thread, &process->threads) {
		/* One that had yet to stop may have ended the process, or executed a program. */
		if (!stopped_thread_read(thread))
			return error_errno(ESRCH, "it has exited, or executed another program");
		if (thread->tid == process->pid) {
			struct stopped_thread first = process->threads.items[0];

			process->threads.items[0] = *thread;
			*thread = first;
		}
	}
	return NULL;
}

static void *trace(void *argument)
{
	struct tracer *tracer = argument;

	tracer->tid = gettid();

	struct error *error = stop_all(tracer) ?: tracer->action(&tracer->process, tracer->context);

	array_for_each(thread, &tracer->process.threads)
		ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
	return error;
}

/* An exec, and the report of a process's exit, block until the tracer reaps its dead threads. */
static void collect_dead_threads(pid_t pid)
{
	CLEANUP(id_list_deinit) struct id_list tids = { 0 };

	proc_list_threads(pid, &tids);
	array_for_each(tid, &tids.ids) {
		if (*tid != pid && thread_state(*tid) == 'Z')
			waitid(P_PID, *tid, &(siginfo_t){ 0 }, WEXITED | __WALL | WNOHANG);
	}
}

/*
 * The tracer is a thread of its own. PTRACE_DETACH works only on a stopped thread, but a tracer's
 * exit releases them all.
 */
struct error *process_while_stopped(pid_t pid,
				    struct error *(*action)(struct stopped_process *process,
							    void *context),
				    void *context)
{
	struct tracer tracer = { .process.pid = pid, .action = action, .context = context };
	pthread_t thread;
	void *error = NULL;
	int errnum = pthread_create(&thread, NULL, trace, &tracer);

	if (errnum)
		return error_errno(errnum, "cannot start a thread");
	for (;;) {
		struct timespec until;

		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_nsec += COLLECT_PERIOD_NS;
		until.tv_sec += until.tv_nsec / NS_PER_SECOND;
		until.tv_nsec %= NS_PER_SECOND;
		if (pthread_timedjoin_np(thread, &error, &until) != ETIMEDOUT)
			break;
		collect_dead_threads(pid);
	}
	/* A thread can be joined a moment before the kernel releases its tracees. */
	while (is_thread_of(getpid(), tracer.tid))
		nanosleep(&(struct timespec){ .tv_nsec = POLL_NS }, NULL);
	array_deinit(&tracer.process.threads);
	id_list_deinit(&tracer.seen);
	id_list_deinit(&tracer.running);
	return error;
}

#endif
