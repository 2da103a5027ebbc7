#include "arch/software/native/attach.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/shm.h>

#include "arch/software/native/mappings.h"
#include "arch/software/native/runtime/layout.h"
#include "arch/software/native/seccomp.h"
#include "arch/software/native/stop.h"
#include "util/record/kernel/proc.h"
#include "util/record/kernel/sysfs.h"

#ifdef __x86_64__

/* The pause between two stops of a process that is leaving the runtime. It doubles each time. */
#define FIRST_PAUSE_NS (500 * NS_PER_US)
#define LONGEST_PAUSE_NS (50 * NS_PER_MS)
#define TIMEOUT_NS (5 * NS_PER_SECOND)

#define SHARED_MEMORY_PATH "/SYSV"
#define SAMPLING_HINT "-e cpu-clock can sample it"

/* Linux 6.4 and later. */
#define REQUEST_DISPATCH_CONFIGURATION 0x4211
#define DISPATCH_CONFIGURATION_WORDS 4

struct error *attach_check(pid_t pid)
{
	AUTO_FREE char *rseq_user = mappings_find_rseq(pid, process_find_live_thread(pid));

	if (pid == getpid())
		return error_create("it is the recorder itself");
	if (rseq_user)
		return error_hint(error_create("%s has rseq critical sections", rseq_user),
				  SAMPLING_HINT);
	return NULL;
}

/* A filter that cannot be read will do if it is the one that the recorder is under itself. */
static struct error *check_seccomp(pid_t tid)
{
	int mode = proc_status_id(tid, "Seccomp");
	struct sock_filter steps[BPF_MAXINSNS];
	bool is_harmless = mode != SECCOMP_MODE_STRICT;

	for (long index = 0; is_harmless && mode == SECCOMP_MODE_FILTER; index++) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, steps);

		if (length >= 0) {
			is_harmless = seccomp_spares_runtime(&(struct sock_fprog){ length, steps });
			continue;
		}
		if (errno == ENOENT || (proc_status_id(getpid(), "Seccomp") == mode &&
					proc_status_id(getpid(), "Seccomp_filters") ==
						proc_status_id(tid, "Seccomp_filters")))
			return NULL;
		return error_hint(error_create("it has a seccomp filter that cannot be read"),
				  "run itrace as root, outside of any container");
	}
	if (is_harmless)
		return NULL;
	return error_hint(error_create("its seccomp filter may forbid the unit's system calls"),
			  SAMPLING_HINT);
}

static bool has_shadow_stack(pid_t tid)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d", tid);
	AUTO_FREE char *status = sysfs_text(directory, "status");

	return status && strstr(status, "\nx86_Thread_features:\tshstk");
}

static struct error *check_thread(const struct stopped_thread *thread)
{
	uint64_t dispatch[DISPATCH_CONFIGURATION_WORDS] = { 0 };

	ptrace(REQUEST_DISPATCH_CONFIGURATION, thread->tid, sizeof(dispatch), dispatch);

	const char *obstacle = thread->state.cs != USER_CODE_SEGMENT ? "runs 32-bit code" :
			       thread->state.gs_base		     ? "uses %gs" :
			       has_shadow_stack(thread->tid)	     ? "has a CET shadow stack" :
			       dispatch[0] ? "intercepts its own system calls" :
					     NULL;

	if (obstacle)
		return error_hint(error_create("it %s", obstacle), SAMPLING_HINT);
	return check_seccomp(thread->tid);
}

static bool may_be_runtime(const struct code_mapping *mapping)
{
	return mapping->flags == MAP_SHARED && starts_with(mapping->path, SHARED_MEMORY_PATH);
}

/*
 * Interrupts the threads that sleep in the program's system calls. With orig_rax at -1 the kernel
 * does not restart the call, so the runtime sees the restart code, and notices that it must leave.
 */
static void wake_sleepers(struct stopped_process *process, const struct runtime_header *header)
{
	array_for_each(thread, &process->threads) {
		if (thread->state.rip != header->gate_end || !stopped_thread_restart(thread))
			continue;
		thread->state.orig_rax = -1;
		ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->state);
		ptrace(PTRACE_POKEDATA, thread->tid, thread->state.gs_base + GS_MAY_SLEEP, NULL);
	}
}

static bool is_running_in(const struct stopped_process *process, uint64_t start, uint64_t end)
{
	array_for_each(thread, &process->threads) {
		if (thread->state.rip >= start && thread->state.rip < end)
			return true;
	}
	return false;
}

/* Each piece is taken off the list before it is unmapped, as the recorder may die in between. */
static struct error *unmap_runtime(const struct stopped_thread *thread,
				   const struct code_mapping *image, struct runtime_header *header)
{
	uint64_t list = image->end + offsetof(struct runtime_header, left_threads);
	struct remote remote;

	TRY(check_thread(thread));
	TRY(remote_begin(&remote, thread));
	for (uint64_t memory = header->left_threads, next;
	     memory && remote_read(thread->tid, memory, &next, sizeof(next)) &&
	     remote_write(thread->tid, list, &next, sizeof(next));
	     memory = next)
		remote_call(&remote, SYS_munmap, (uint64_t[4]){ memory, THREAD_PRIVATE_SIZE });
	remote_call(&remote, SYS_munmap,
		    (uint64_t[4]){ image->start, image->end - image->start + RUNTIME_STATE_SIZE });
	remote_end(&remote);
	return NULL;
}

struct attempt {
	const struct injector *injector;
	bool attaches;
	bool must_retry; /* a thread still runs in a runtime */
};

/*
 * Whether the runtime's recorder lives. The settings segment alone does not prove it, since the
 * process attaches it for a moment too, so its creator is checked as well.
 */
static bool has_recorder(const struct runtime_header *header, struct shmid_ds *settings)
{
	return !shmctl(header->settings_id, IPC_STAT, settings) &&
	       (!kill(settings->shm_cpid, 0) || errno == EPERM);
}

static struct error *evict_runtime(struct stopped_process *process, struct attempt *attempt,
				   const struct code_mapping *image)
{
	const struct stopped_thread *first = process->threads.items;
	struct runtime_header header;
	struct shmid_ds settings;

	if (!remote_read(first->tid, image->end, &header, sizeof(header)) ||
	    header.magic != RUNTIME_MAGIC)
		return NULL;

	bool is_in_use = header.phase == RUNTIME_BOOTING || header.phase == RUNTIME_RUNNING;

	if (is_in_use && attempt->attaches && has_recorder(&header, &settings))
		return error_hint(error_create("process %d is recording it", settings.shm_cpid),
				  "end that recording first");
	if (is_in_use)
		wake_sleepers(process, &header);
	if (is_in_use || is_running_in(process, image->start, image->end))
		attempt->must_retry = true;
	else if (header.phase == RUNTIME_LEFT)
		error_destroy(unmap_runtime(first, image, &header));
	return NULL;
}

static struct error *try_while_stopped(struct stopped_process *process, void *context)
{
	struct attempt *attempt = context;
	CLEANUP(proc_code_deinit) struct proc_code code;

	attempt->must_retry = false;
	proc_code_init(&code, process->pid, process->threads.items->tid, false);
	array_for_each(mapping, &code.mappings) {
		if (may_be_runtime(mapping))
			TRY(evict_runtime(process, attempt, mapping));
		/* A thread may still be in the injected code of a recorder that was killed. */
		if (!strcmp(mapping->path, "[vdso]"))
			attempt->must_retry |= is_running_in(
				process, mapping->end - REMOTE_CODE_SIZE, mapping->end);
	}
	if (attempt->must_retry || !attempt->attaches)
		return NULL;
	array_for_each(thread, &process->threads)
		TRY(check_thread(thread));
	return injector_hand_over(attempt->injector, process->threads.items, process->threads.count,
				  false);
}

static struct error *retry_until_left(pid_t pid, struct attempt *attempt)
{
	uint64_t deadline = monotonic_ns() + TIMEOUT_NS;

	for (uint64_t pause = FIRST_PAUSE_NS;; pause = min_u64(2 * pause, LONGEST_PAUSE_NS)) {
		TRY(process_while_stopped(pid, try_while_stopped, attempt));
		if (!attempt->must_retry)
			return NULL;
		if (monotonic_ns() > deadline)
			return error_create("a thread has not come back to its own code");
		nanosleep(&(struct timespec){ .tv_nsec = pause }, NULL);
	}
}

struct error *attach_process(const struct injector *injector, pid_t pid)
{
	return retry_until_left(pid, &(struct attempt){ injector, .attaches = true });
}

/* The kernel shows a segment's id as its inode. */
static bool has_runtime(const struct injector *injector, pid_t pid)
{
	CLEANUP(proc_code_deinit) struct proc_code code;

	proc_code_init(&code, pid, process_find_live_thread(pid), false);
	array_for_each(mapping, &code.mappings) {
		if (may_be_runtime(mapping) && mapping->inode == (uint64_t)injector->image.id)
			return true;
	}
	return false;
}

struct error *detach_process(const struct injector *injector, pid_t pid)
{
	struct error *error =
		has_runtime(injector, pid) ?
			retry_until_left(pid, &(struct attempt){ .injector = injector }) :
			NULL;

	if (!error || error->errnum != ESRCH)
		return error;
	error_destroy(error);
	return NULL;
}

#else

struct error *attach_check(UNUSED pid_t pid)
{
	return injector_check_processor();
}

struct error *attach_process(UNUSED const struct injector *injector, UNUSED pid_t pid)
{
	return injector_check_processor();
}

struct error *detach_process(UNUSED const struct injector *injector, UNUSED pid_t pid)
{
	return NULL;
}

#endif
