#include "arch/software/qemu/plugin/process.h"

#include <sys/prctl.h>
#include <sys/shm.h>

#include "arch/software/qemu/plugin/cycles.h"
#include "util/base/units.h"

struct guest_process this_process;

/* For a thread without state yet. Its outcome_limit is 0, so each block takes the slow path. */
static struct shared_thread unborn_segment;
static struct guest_thread unborn = { .exit = EXIT_OFF, .producer.writer.shared = &unborn_segment };

__thread struct guest_thread *this_thread = &unborn;

void process_lock(struct guest_process *process)
{
	pthread_mutex_lock(&process->lock);
}

void process_unlock(struct guest_process *process)
{
	pthread_mutex_unlock(&process->lock);
}

static void lock_for_fork(void)
{
	process_lock(&this_process);
}

static void unlock_after_fork(void)
{
	process_unlock(&this_process);
}

static void create_lock(void)
{
	this_process.lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

void process_init(struct guest_process *process)
{
	code_map_init(&process->code);
	cycles_init(process);
	hashmap_init(&process->handlers, sizeof(uint64_t), sizeof(uint64_t));
	create_lock();
	pthread_atfork(lock_for_fork, unlock_after_fork, create_lock);
}

void process_change_generation(struct guest_process *process)
{
	process_lock(process);
	__atomic_add_fetch(&process->generation, 1, __ATOMIC_SEQ_CST);
	array_for_each(thread, &process->threads)
		shared_store((*thread)->producer.writer.shared->outcome_limit, 0);
	process_unlock(process);
}

static void attach_segment(struct guest_thread *thread, bool wanted)
{
	struct guest_process *process = thread->process;

	process_lock(process);

	struct shared_thread *shared = wanted ? link_claim_segment(&process->link, NULL) : NULL;

	thread->producer.traced = shared;
	if (!shared) {
		shared = aligned_alloc(_Alignof(struct shared_thread), sizeof(*shared));
		if (!shared)
			memory_exhausted();
		memset(shared, 0, sizeof(*shared));
	}
	writer_init(&thread->producer.writer, &process->link, shared);
	array_push(&process->threads, thread);
	process_unlock(process);
}

static void choose_exits(struct guest_thread *thread)
{
	const struct unit_settings *settings = &thread->process->link.settings;
	uint32_t watched = settings->stamp_calls ? EXIT_WATCHED : 0;

	thread->call_exit = (settings->isa == GUEST_X86_64 ? EXIT_PLAIN : EXIT_OUTCOME) | watched;
	thread->indirect_call_exit = EXIT_INDIRECT | watched;
	thread->return_exit = (settings->compress_returns ? EXIT_RETURN : EXIT_INDIRECT) | watched;
}

static void announce(struct guest_thread *thread)
{
	struct guest_process *process = thread->process;

	prctl(PR_GET_NAME, thread->producer.name);
	if (!process->started) {
		process->started = true;
		producer_send_text(&thread->producer, MESSAGE_EXEC, thread->producer.name);
		return;
	}
	thread->fork = (struct fork_message){ .pid = getpid(),
					      .tid = gettid(),
					      .parent_pid = getpid(),
					      .parent_tid = getpid(),
					      .nonce = monotonic_ns() };
	producer_send_fork(&thread->producer, &thread->fork);
}

struct guest_thread *thread_get(void)
{
	if (likely(this_thread != &unborn))
		return this_thread;

	struct guest_thread *thread = xcalloc(1, sizeof(*thread));

	thread->process = &this_process;
	thread->exit = EXIT_OFF;
	choose_exits(thread);
	attach_segment(thread, !this_process.started || this_process.link.settings.inherit);
	announce(thread);
	this_thread = thread;
	return thread;
}

static void thread_destroy(struct guest_thread *thread)
{
	if (!thread->producer.traced)
		free(thread->producer.writer.shared);
	producer_deinit(&thread->producer);
	free(thread);
}

void thread_exit(struct guest_thread *thread)
{
	struct guest_process *process = thread->process;

	process_lock(process);
	array_for_each(other, &process->threads) {
		if (*other == thread)
			*other = process->threads.items[--process->threads.count];
	}
	process_unlock(process);
	if (thread->producer.traced) {
		shared_store(thread->producer.writer.shared->fate, THREAD_EXITS);
		shmdt(thread->producer.writer.shared);
		link_ring_bell(&process->link);
	}
	thread_destroy(thread);
	this_thread = &unborn;
}

/* No segment was inherited. The other threads' state may be half changed, so it is left. */
void thread_become_child(struct guest_thread *thread)
{
	struct guest_process *process = thread->process;

	process->threads.count = 0;
	if (!process->link.settings.inherit)
		process->link.broken = true;
	if (!thread->producer.traced)
		free(thread->producer.writer.shared);
	attach_segment(thread, true);
}
