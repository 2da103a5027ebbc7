#include "arch/software/native/runtime/leave.h"

#include <asm/prctl.h>
#include <linux/rseq.h>
#include <sys/shm.h>

#include "arch/software/native/runtime/entry.h"
#include "arch/software/native/runtime/signals.h"
#include "arch/software/native/runtime/trace.h"

/* How often a thread checks that the recorder lives, if it never has to wait for it. */
#define LIVENESS_PERIOD_NS (50 * NS_PER_MS)
#define ROUNDS_PER_LIVENESS_CHECK 256 /* while its trace is off, and it reads no clock */

/* For a thread that sleeps with the recall signal blocked, or in a call that ignores signals. */
#define SLEEPER_TIMEOUT_NS (100 * NS_PER_MS)

void task_give_up(struct native_thread *thread, const char *what)
{
	thread->obstacle = what;
	restart_dispatch(REASON_SETTLED);
}

/* The kernel protects a critical section by its address, which the translation does not have. */
static void check_rseq(struct native_thread *thread)
{
	uint64_t descriptor =
		load_le64((const char *)thread->rseq + offsetof(struct rseq, rseq_cs));
	struct rseq_cs section;

	if (likely(!descriptor) || !copy_from_program(&section, descriptor, sizeof(section)))
		return;
	trace_interrupt(thread);
	if (thread->pc - section.start_ip < section.post_commit_offset)
		thread->pc = section.abort_ip;
	thread->obstacle = RSEQ_OBSTACLE;
}

static bool is_recording_over(struct native_thread *thread)
{
	struct link *link = &thread->process->link;
	uint64_t time = thread->producer.writer.last_time;

	if (++thread->rounds % ROUNDS_PER_LIVENESS_CHECK && time < thread->next_liveness_check)
		return link_is_closed(link);
	thread->next_liveness_check = time + LIVENESS_PERIOD_NS;
	return !link_is_alive(link);
}

bool task_must_leave(struct native_thread *thread)
{
	if (thread->rseq)
		check_rseq(thread);
	if (thread->obstacle || shared_load(thread->group->is_leaving))
		return true;
	if (shared_load(thread->group->thread_count) == 1 &&
	    (thread->is_excluded || !thread->producer.traced))
		return true;
	return is_recording_over(thread);
}

static void begin_leaving(struct native_thread *thread)
{
	if (thread->group->is_leaving)
		return;
	if (thread->obstacle)
		trace_report_loss(thread, thread->producer.name, thread->obstacle, RUNS_UNTRACED);
	shared_store(thread->group->is_leaving, true);
	signals_expect_recalls(thread->group);
}

/* The group's other threads, counted by what they are doing. */
struct sibling_counts {
	uint32_t running, asleep, parked;
};

static struct sibling_counts recall_siblings(struct native_thread *thread)
{
	struct sibling_counts siblings = { 0 };

	process_lock(thread);
	for (struct native_thread *other = thread->process->threads; other; other = other->next) {
		if (!thread_is_sibling(thread, other))
			continue;
		if (other->is_parked) {
			siblings.parked++;
		} else if (shared_load(other->may_sleep)) {
			if (!thread->group->has_left)
				signal_recall(other);
			siblings.asleep++;
		} else {
			thread_alert(other);
			siblings.running++;
		}
	}
	process_unlock(thread);
	return siblings;
}

/* At its end, a recorder wakes each sleeper with ptrace, which no signal mask keeps out. */
static bool recorder_is_detaching(struct link *link)
{
	return !link_is_alive(link) && !shared_load(link->broken);
}

static void gather_group(struct native_thread *thread)
{
	uint64_t deadline = 0, start = monotonic_ns();
	struct sibling_counts siblings;

	do {
		siblings = recall_siblings(thread);
	} while ((siblings.running ||
		  (siblings.asleep && (monotonic_ns() - start < SLEEPER_TIMEOUT_NS ||
				       recorder_is_detaching(&thread->process->link)))) &&
		 pause_until(&deadline));

	process_lock(thread);
	signals_hand_back(thread->group, siblings.running || siblings.asleep);
	shared_store(thread->group->has_left, true);
	process_unlock(thread);
	futex_wake(&thread->group->has_left);
}

/* Returns once the group has left, or false at once if a signal has to be delivered first. */
static bool park(struct native_thread *thread, uint64_t mask)
{
	struct thread_group *group = thread->group;

	process_lock(thread);
	begin_leaving(thread);
	if (!thread->postponed && !group->has_left)
		signal_take_recall(thread, mask);

	bool parks = !thread->postponed || signal_is_recall(thread);
	bool leads = parks && !group->has_leader;

	thread->is_parked = parks;
	group->has_leader |= leads;
	process_unlock(thread);
	if (leads)
		gather_group(thread);
	while (parks && !shared_load(group->has_left))
		futex_wait(&group->has_left, false, NS_PER_SECOND - 1);
	return parks;
}

static void end_process(struct native_process *process)
{
	cache_unmap(&process->cache);
	heap_deinit(&process->heap);
	if (process->link.control)
		KERNEL(SYS_shmdt, process->link.control);
	shared_store(process->header->phase, process->is_pinned ? RUNTIME_PINNED : RUNTIME_LEFT);
}

/* From here on there is no %gs, and so no errno and no allocation. */
static void release_thread(struct native_thread *thread)
{
	struct native_process *process = thread->process;
	uint64_t *memory = thread_memory(thread);

	shared_store(thread_segment(thread)->fate, THREAD_LEAVES);
	KERNEL(SYS_arch_prctl, ARCH_SET_GS, 0);
	process_lock(thread);
	process_remove_thread(process, thread);
	process->is_pinned |= !thread->postponed;
	if (!thread->is_vfork_child) {
		KERNEL(SYS_munmap, thread_segment(thread),
		       process->thread_size - THREAD_PRIVATE_SIZE);
		*memory = process->header->left_threads;
		process->header->left_threads = (uintptr_t)memory;
	}
	if (!process->threads)
		end_process(process);
	process_unlock(thread);
}

/*
 * For a thread that slept through its recall, and may be under a new filter now: it makes no system
 * call that it can do without. %gs and the segment stay, and so does the runtime's signal stack if
 * the program has none.
 */
static _Noreturn void leave_quietly(struct native_thread *thread)
{
	shared_store(thread->process->header->phase, RUNTIME_PINNED);
	if (thread->alternate_stack.ss_size)
		KERNEL(SYS_sigaltstack, &thread->alternate_stack);
	jump_with_registers(thread->registers, thread->flags, thread->pc);
}

void task_leave(struct native_thread *thread)
{
	struct thread_group *group = thread->group;
	uint64_t deadline = 0;

	trace_interrupt(thread);
	if (group->sandboxer && shared_load(group->has_left) && !thread->postponed)
		leave_quietly(thread);

	uint64_t mask = signals_set_mask(ALL_SIGNALS);

	if (!park(thread, mask))
		return;
	/* The filter that this thread is about to install may apply to the others too. */
	while (group->sandboxer == thread && recall_siblings(thread).parked &&
	       pause_until(&deadline))
		continue;
	release_thread(thread);
	if (thread->postponed)
		signal_return_to_program(thread);
	KERNEL(SYS_sigaltstack, &thread->alternate_stack);
	jump_with_mask(thread->registers, thread->flags, thread->pc, mask);
}
