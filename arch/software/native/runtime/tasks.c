#include "arch/software/native/runtime/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "arch/software/native/runtime/entry.h"
#include "arch/software/native/runtime/signals.h"
#include "arch/software/native/runtime/system_call.h"
#include "arch/software/native/runtime/trace.h"
#include "arch/software/native/runtime/translate.h"
#include "arch/software/privileges.h"

static void begin_cache(struct native_thread *thread)
{
	if (cache_init(&thread->process->cache))
		translate_shared_routines(thread->process);
	else
		thread->obstacle = NO_MEMORY_OBSTACLE;
}

static _Noreturn void begin_running(struct native_thread *thread)
{
	signals_set_mask(thread->signal_mask);
	restart_dispatch(REASON_SETTLED);
}

struct runtime_state {
	struct runtime_header header;
	struct native_process process;
	struct thread_group group;
	uint64_t booted; /* threads */
};
_Static_assert(sizeof(struct runtime_state) <= RUNTIME_STATE_SIZE, "the injector maps it");

/* All threads are listed from the start, so that none is missed by one that ends the process. */
static void process_init(struct runtime_state *state)
{
	struct runtime_header *header = &state->header;
	struct native_process *process = &state->process;

	header->gate_end = (uintptr_t)gate_end;
	process->header = header;
	process->clock_gettime = (void *)header->clock_gettime;
	process->thread_size = header->thread_size;
	packet_tables_init(&process->packet_tables, header->has_fast_pdep);
	process->has_protection_keys = header->has_protection_keys;
	process->cache.near = header->entry_point;
	process->cache.is_small = header->locks_memory;
	link_open(&process->link, header->settings_id);
	for (size_t i = 0; i < header->thread_count; i++) {
		struct native_thread *thread =
			thread_in((char *)header->threads + i * header->thread_size);

		thread->group = &state->group;
		process_add_thread(process, thread);
	}
}

static void announce_thread(struct native_thread *thread, bool has_executed)
{
	thread_claim_segment(thread);
	prctl(PR_GET_NAME, thread->producer.name);
	producer_send_text(&thread->producer, has_executed ? MESSAGE_EXEC : MESSAGE_ATTACH,
			   thread->producer.name);
}

static void boot_process(struct native_thread *thread, struct runtime_state *state)
{
	process_init(state);
	announce_thread(thread, state->header.has_executed);
	regions_init(thread);
	begin_cache(thread);
	signals_take_over(thread->group);
	shared_store(state->header.phase, RUNTIME_RUNNING);
	futex_wake(&state->header.phase);
}

static void join_process(struct native_thread *thread, struct runtime_header *header)
{
	while (shared_load(header->phase) == RUNTIME_BOOTING)
		futex_wait(&header->phase, RUNTIME_BOOTING, NS_PER_SECOND - 1);
	announce_thread(thread, false);
}

void runtime_boot(struct boot *boot)
{
	struct runtime_state *state = (void *)boot->header;

	if (shared_load(state->header.phase) == RUNTIME_LOADING)
		jump_with_mask(boot->registers, boot->flags, boot->pc, boot->signal_mask);

	struct native_thread *thread = thread_init(boot, &state->process);

	memcpy(thread->registers, boot->registers, sizeof(thread->registers));
	thread->flags = boot->flags;
	thread->pc = boot->pc;
	thread->signal_mask = boot->signal_mask;
	thread->restart = boot->restart;
	thread->rseq = boot->rseq;
	thread->fork.pid = getpid();
	thread->fork.tid = gettid();
	KERNEL(SYS_sigaltstack, NULL, &thread->alternate_stack);
	thread_become_current(thread);
	if ((uintptr_t)boot == state->header.threads)
		boot_process(thread, state);
	else
		join_process(thread, &state->header);
	if (!state->header.has_executed &&
	    __atomic_add_fetch(&state->booted, 1, __ATOMIC_SEQ_CST) == state->header.thread_count) {
		producer_compose(&thread->producer, MESSAGE_BOOTED);
		producer_send(&thread->producer);
	}
	begin_running(thread);
}

/* The other threads were not copied, and neither were the cache or any segment. */
static void become_only_thread(struct native_thread *thread)
{
	struct native_process *process = thread->process;

	for (struct native_thread *other = process->threads, *next; other; other = next) {
		next = other->next;
		if (other != thread)
			KERNEL(SYS_munmap, thread_memory(other), process->thread_size);
	}
	process->lock = process->heap.lock = thread->group->ending = (struct lock){ 0 };
	process->threads = NULL;
	thread->holds_lock = thread->is_vfork_child = false;
	thread->is_halted = 0;
	thread->group->thread_count = 0;
	thread->group->has_leader = thread->is_recalled = false;
	cache_forget_memory(&process->cache);
	process_add_thread(process, thread);
	process->link.broken |= !process->link.settings.inherit;
}

void task_begin(struct native_thread *thread, uint64_t sp)
{
	uint64_t flags = thread->clone_flags;

	thread_become_current(thread);
	system_call_finish(thread, 0);
	thread->registers[RSP] = sp ?: thread->registers[RSP];
	thread->fork.pid = getpid();
	thread->fork.tid = gettid();
	thread->is_excluded = !thread->process->link.settings.inherit;
	thread_forget_calls(thread);
	if (!(flags & CLONE_VM))
		become_only_thread(thread);
	/* At once: after a fork the segment's place is unmapped, and any mapping could take it. */
	thread_claim_segment(thread);
	if (!thread->is_excluded)
		producer_send_fork(&thread->producer, &thread->fork);
	if (!thread->is_excluded && !(flags & CLONE_VM))
		begin_cache(thread);

	bool is_first_of_namespace = thread->fork.tid == 1;

	if (is_first_of_namespace && !(flags & CLONE_CLEAR_SIGHAND))
		signals_hand_back(thread->group, false);
	if (is_first_of_namespace || flags & CLONE_CLEAR_SIGHAND)
		signals_take_over(thread->group);
	begin_running(thread);
}

static long fork_process(struct native_thread *thread)
{
	struct heap *heap = &thread->process->heap;

	process_lock(thread);
	lock_acquire(&heap->lock);

	long child = start_task(thread->registers, thread);

	lock_release(&heap->lock);
	if (!is_failure(child) && thread->process->link.settings.inherit) {
		struct fork_message fork = thread->fork;

		fork.pid = fork.tid = child;
		producer_send_fork(&thread->producer, &fork);
	}
	process_unlock(thread);
	return child;
}

/* Gives @child the state that the kernel would copy from @parent. */
static void copy_thread(struct native_thread *child, const struct native_thread *parent)
{
	uint64_t flags = parent->clone_flags;

	memcpy(child->registers, parent->registers, sizeof(child->registers));
	memcpy(child->producer.name, parent->producer.name, sizeof(child->producer.name));
	child->flags = parent->flags;
	child->pc = parent->pc;
	child->clone_flags = flags;
	child->signal_mask = parent->signal_mask;
	child->fork = parent->fork;
	child->is_halted = flags & CLONE_THREAD ? parent->is_halted : 0;
	child->is_vfork_child = flags & CLONE_VFORK;
	if (child->is_vfork_child)
		child->alternate_stack = parent->alternate_stack;
	child->group = parent->group;
	if (flags & CLONE_SIGHAND)
		return;
	child->group = xcalloc(1, sizeof(*child->group));
	memcpy(child->group->actions, parent->group->actions, sizeof(child->group->actions));
}

static void forget_thread(struct native_thread *thread, struct native_thread *gone)
{
	shared_store(gone->is_in_cache, false);
	/* The child of a vfork can be killed on its own, in the middle of a translation. */
	if (gone->holds_lock)
		translate_anew(thread, false);
	else
		process_lock(thread);
	process_remove_thread(thread->process, gone);
	process_unlock(thread);
	producer_deinit(&gone->producer);
}

static long clone_sharing_memory(struct native_thread *thread)
{
	struct native_process *process = thread->process;
	void *memory = map_pages(process->thread_size);
	uint64_t flags = thread->clone_flags;

	if (!memory)
		return -ENOMEM;

	struct native_thread *child = thread_init(memory, process);

	process_lock(thread);
	copy_thread(child, thread);
	process_add_thread(process, child);
	process_unlock(thread);

	shared_store(thread->may_sleep, flags & CLONE_VFORK);

	long result = start_task(thread->registers, child);

	shared_store(thread->may_sleep, false);
	/* The child of a vfork has executed another program by now, or has ended. */
	if (is_failure(result) || flags & CLONE_VFORK) {
		forget_thread(thread, child);
		if (!(flags & CLONE_SIGHAND))
			free(child->group);
		KERNEL(SYS_munmap, memory, process->thread_size);
	}
	return result;
}

long task_clone(struct native_thread *thread, uint64_t mask)
{
	uint64_t first = system_call_argument(thread, 0);
	uint64_t flags = thread->call_number == SYS_clone ? (uint32_t)first :
			 thread->call_number == SYS_vfork ? CLONE_VM | CLONE_VFORK :
							    0;

	if (thread->call_number == SYS_clone3)
		copy_from_program(&flags, first, sizeof(flags));
	thread->clone_flags = flags;
	thread->signal_mask = mask;
	thread->fork.parent_pid = getpid();
	thread->fork.parent_tid = gettid();
	thread->fork.nonce = monotonic_ns();
	return flags & CLONE_VM ? clone_sharing_memory(thread) : fork_process(thread);
}

void task_exit(struct native_thread *thread)
{
	struct native_process *process = thread->process;
	int status = system_call_argument(thread, 0);

	producer_check_name(&thread->producer);
	forget_thread(thread, thread);
	shared_store(thread_segment(thread)->fate, THREAD_EXITS);
	link_ring_bell(&process->link);
	unmap_and_exit(thread_memory(thread), thread->is_vfork_child ? 0 : process->thread_size,
		       status);
}

static bool others_have_halted(struct native_thread *thread)
{
	bool have_halted = true;

	process_lock(thread);
	for (struct native_thread *other = thread->process->threads; other; other = other->next) {
		if (thread_is_sibling(thread, other) &&
		    (shared_load(other->is_tracing) || shared_load(other->is_in_cache))) {
			thread_alert(other);
			have_halted = false;
		}
	}
	process_unlock(thread);
	return have_halted;
}

static void set_halts(struct native_thread *thread, bool halts)
{
	process_lock(thread);
	for (struct native_thread *other = thread->process->threads; other; other = other->next) {
		if (!thread_is_sibling(thread, other))
			continue;
		shared_store(other->is_halted, halts);
		if (!halts)
			futex_wake(&other->is_halted);
	}
	process_unlock(thread);
	thread->halts_others = halts;
}

void task_halt_others(struct native_thread *thread)
{
	uint64_t deadline = 0;

	lock_acquire(&thread->group->ending);
	set_halts(thread, true);
	while (!others_have_halted(thread) && pause_until(&deadline))
		continue;
}

void task_live_on(struct native_thread *thread)
{
	if (likely(!thread->halts_others))
		return;
	if (shared_load(thread_segment(thread)->fate) == THREAD_EXECUTES) {
		shared_store(thread_segment(thread)->fate, THREAD_RUNS);
		producer_compose(&thread->producer, MESSAGE_EXEC_FAILED);
		producer_send(&thread->producer);
	}
	set_halts(thread, false);
	lock_release(&thread->group->ending);
}

void task_show_program_state(struct native_thread *thread)
{
	if (thread->group->thread_count == 1)
		return;
	producer_compose(&thread->producer, MESSAGE_CORE_DUMP);
	producer_send(&thread->producer);
}

void task_prepare_exec(struct native_thread *thread, int directory, uint64_t path, int flags)
{
	struct link *link = &thread->process->link;
	struct stat status = { 0 };

	/* A search of $PATH tries many that are not there. */
	if (KERNEL(SYS_newfstatat, directory, path, &status, flags & AT_EMPTY_PATH))
		return;
	task_halt_others(thread);
	shared_store(thread_segment(thread)->fate, THREAD_EXECUTES);
	if (thread->is_excluded)
		return;
	if (gains_privileges(&status, geteuid(), KERNEL(SYS_getegid),
			     KERNEL(SYS_getxattr, path, CAPABILITY_ATTRIBUTE) > 0)) {
		trace_report_loss(thread, (const char *)path,
				  "is set-user-ID or set-group-ID, or has capabilities",
				  RUNS_UNTRACED);
	} else if (!link_can_be_inherited(link)) {
		trace_report_loss(thread, (const char *)path, "is out of the recorder's reach",
				  RUNS_UNTRACED);
	} else {
		producer_send_text(&thread->producer, MESSAGE_EXEC_AHEAD, (const char *)path);
	}
}
