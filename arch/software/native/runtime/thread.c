#include "arch/software/native/runtime/thread.h"

#include <asm/prctl.h>
#include <sys/mman.h>

#include "arch/software/native/runtime/entry.h"
#include "arch/software/native/runtime/trace.h"

#define PAUSE_NS (20 * NS_PER_US)
/* A task that shares the memory can be killed on its own, and then never answers. */
#define TIMEOUT_NS (10 * NS_PER_SECOND)

#define CHECK_OFFSET(member, offset) \
	_Static_assert(offsetof(struct native_thread, member) == (offset), #member)
#define CHECK_SHARED(member, offset) \
	_Static_assert(GS_SEGMENT + offsetof(struct shared_thread, member) == (offset), #member)

CHECK_OFFSET(self, GS_SELF);
CHECK_OFFSET(spill, GS_SPILL);
CHECK_OFFSET(program_r11, GS_PROGRAM_R11);
CHECK_OFFSET(parked_outcomes, GS_PARKED_OUTCOMES);
CHECK_OFFSET(operand, GS_OPERAND);
CHECK_OFFSET(resume, GS_RESUME);
CHECK_OFFSET(exit, GS_EXIT);
CHECK_OFFSET(return_top, GS_RETURN_TOP);
CHECK_OFFSET(postponed, GS_POSTPONED);
CHECK_OFFSET(code, GS_CODE);
CHECK_OFFSET(reason, GS_REASON);
CHECK_OFFSET(entries, GS_ENTER_BY_EXIT);
CHECK_OFFSET(flags, GS_FLAGS);
CHECK_OFFSET(registers, GS_REGISTERS);
CHECK_OFFSET(returns, GS_RETURNS);
CHECK_OFFSET(pc, GS_PC);
CHECK_OFFSET(may_sleep, GS_MAY_SLEEP);
CHECK_SHARED(outcome_limit, GS_OUTCOME_LIMIT);
CHECK_SHARED(log.left, GS_LOG_LEFT);
CHECK_SHARED(log.entries[0].outcomes, GS_LOG_OUTCOMES);
CHECK_SHARED(log.entries[0].target, GS_LOG_TARGET);
_Static_assert(sizeof(struct native_thread) <= GS_SEGMENT, "the segment follows the thread");
_Static_assert(GS_LOG_STEP == LOG_STEP && (uint64_t)GS_LOG_NO_TARGET == LOG_NO_TARGET, "the log");

#define STACKS_SIZE (THREAD_PRIVATE_SIZE - GS_SEGMENT)

void *thread_memory(struct native_thread *thread)
{
	return (char *)thread - STACKS_SIZE;
}

struct native_thread *thread_in(void *memory)
{
	return (void *)((char *)memory + STACKS_SIZE);
}

static void set_entry(struct native_thread *thread, size_t offset, const char *routine)
{
	thread->entries[(offset - GS_ENTER_BY_EXIT) / sizeof(routine)] = routine;
}

struct native_thread *thread_init(void *memory, struct native_process *process)
{
	struct native_thread *thread = thread_in(memory);

	thread->self = thread;
	thread->process = process;
	thread->alternate_stack.ss_flags = SS_DISABLE;
	set_entry(thread, GS_ENTER_BY_EXIT, enter_by_exit);
	set_entry(thread, GS_ENTER_BY_STOP, enter_by_stop);
	set_entry(thread, GS_ENTER_TO_STAMP, enter_to_stamp);
	set_entry(thread, GS_FLUSH, flush);
	set_entry(thread, GS_FLUSH_SPILLED, flush_spilled);
	return thread;
}

void thread_become_current(struct native_thread *thread)
{
	stack_t stack = { .ss_sp = thread_memory(thread), .ss_size = SIGNAL_STACK_SIZE };

	KERNEL(SYS_arch_prctl, ARCH_SET_GS, thread);
	KERNEL(SYS_sigaltstack, &stack);
}

void thread_claim_segment(struct native_thread *thread)
{
	struct native_process *process = thread->process;
	struct shared_thread *segment = thread_segment(thread);
	size_t size = process->thread_size - THREAD_PRIVATE_SIZE;

	process_lock(thread);
	thread->producer.traced = link_claim_segment(&process->link, segment);
	process_unlock(thread);
	if (!thread->producer.traced)
		KERNEL(SYS_mmap, segment, size, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1);
	madvise(segment, size, MADV_DONTDUMP);
	segment->log.left = LOG_EMPTY;
	writer_init(&thread->producer.writer, &process->link, segment);
}

void process_lock(struct native_thread *thread)
{
	lock_acquire(&thread->process->lock);
	thread->holds_lock = true;
}

void process_unlock(struct native_thread *thread)
{
	thread->holds_lock = false;
	lock_release(&thread->process->lock);
}

void process_add_thread(struct native_process *process, struct native_thread *thread)
{
	thread->next = process->threads;
	process->threads = thread;
	thread->group->thread_count++;
}

void process_remove_thread(struct native_process *process, struct native_thread *thread)
{
	for (struct native_thread **link = &process->threads; *link; link = &(*link)->next) {
		if (*link == thread) {
			*link = thread->next;
			thread->group->thread_count--;
			return;
		}
	}
}

void thread_catch_up(struct native_thread *thread)
{
	if (thread->generation == thread->process->generation)
		return;
	trace_interrupt(thread);
	thread_forget_calls(thread);
	thread->generation = thread->process->generation;
}

void process_begin_generation(struct native_thread *thread)
{
	struct native_process *process = thread->process;

	__atomic_add_fetch(&process->generation, 1, __ATOMIC_SEQ_CST);
	thread_catch_up(thread);
	/* The others look at the generation before they enter the cache. */
	for (struct native_thread *other = process->threads; other; other = other->next) {
		if (shared_load(other->is_in_cache))
			thread_alert(other);
	}
}

bool process_has_reached(struct native_process *process, uint64_t generation)
{
	if (generation <= process->common_generation)
		return true;
	for (struct native_thread *other = process->threads; other; other = other->next) {
		if (shared_load(other->is_in_cache) && other->generation != process->generation)
			return false;
	}
	process->common_generation = process->generation;
	return true;
}

bool pause_until(uint64_t *deadline)
{
	uint32_t never_woken = 0;

	if (!*deadline)
		*deadline = monotonic_ns() + TIMEOUT_NS;
	futex_wait(&never_woken, never_woken, PAUSE_NS);
	return monotonic_ns() < *deadline;
}

void process_empty_cache_of_threads(struct native_thread *thread)
{
	struct native_process *process = thread->process;
	uint64_t deadline = 0;

	process_begin_generation(thread);
	while (!process_has_reached(process, process->generation) && pause_until(&deadline))
		continue;
}
