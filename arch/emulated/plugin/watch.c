#include "arch/emulated/plugin/watch.h"

#include "util/base/units.h"

void watch_add(struct process *process, const struct message *answer)
{
	process_lock(process);
	for (size_t i = 0; i < min_u64(answer->watch_count, MAX_WATCHES); i++)
		array_push(&process->watches, answer->watches[i]);
	process_unlock(process);
}

void watch_forget(struct process *process, uint64_t start, uint64_t end)
{
	size_t kept = 0;

	process_lock(process);
	array_for_each(watch, &process->watches) {
		if (watch->address < start || watch->address >= end)
			process->watches.items[kept++] = *watch;
	}
	process->watches.count = kept;
	process_unlock(process);
}

bool watch_is_in_block(struct process *process, uint64_t block)
{
	bool found = false;

	process_lock(process);
	array_for_each(watch, &process->watches)
		found |= block_contains(block, watch->address);
	process_unlock(process);
	return found;
}

/* A clock that stands still while the thread waits for the recorder. */
static uint64_t own_time(const struct thread *thread)
{
	return monotonic_ns() - thread->waited_ns;
}

static void hit(struct thread *thread, const struct watch *watch, uint64_t duration_ns)
{
	if (monotonic_ns() < shared_load(thread->process->link.control->triggers_muted_until))
		return;
	array_push(&thread->hits, (struct trigger_message){ watch->trigger, duration_ns });
	shared_store(thread->writer.shared->outcome_limit, 0);
}

static void watch_returns(struct thread *thread)
{
	if (thread->timed_calls.count || thread->process->link.settings.stamp_calls)
		thread->return_exit |= EXIT_WATCHED;
	else
		thread->return_exit &= ~EXIT_WATCHED;
}

/* With @loops, the function itself has branched to its first instruction. */
static void start_timing(struct thread *thread, const struct watch *watch, bool loops)
{
	const struct guest *guest = &thread->process->guest;
	struct guest_state state = guest_read_state(guest, thread->registers);
	struct timed_call call = { .watch = *watch,
				   .start_time = own_time(thread),
				   .sp = state.sp,
				   .return_address = guest_return_address(guest, &state) };
	size_t kept = thread->timed_calls.count;

	while (kept && thread->timed_calls.items[kept - 1].sp <= call.sp)
		kept--;
	/* Of the calls that are not further up the stack, some never returned, after a longjmp. */
	for (size_t i = kept; i < thread->timed_calls.count; i++) {
		struct timed_call open = thread->timed_calls.items[i];

		if (open.watch.trigger == watch->trigger && open.sp == call.sp && loops)
			call = open;
		else if (open.watch.trigger != watch->trigger && open.sp == call.sp)
			thread->timed_calls.items[kept++] = open;
	}
	thread->timed_calls.count = kept;
	array_push(&thread->timed_calls, call);
}

void watch_enter(struct thread *thread, uint64_t previous, uint64_t block)
{
	uint32_t return_exit = thread->return_exit;

	process_lock(thread->process);
	array_for_each(watch, &thread->process->watches) {
		if (!block_contains(block, watch->address))
			continue;
		if (watch->duration_ns)
			start_timing(thread, watch,
				     block_start(previous) - watch->address < watch->size);
		else
			hit(thread, watch, 0);
	}
	process_unlock(thread->process);
	watch_returns(thread);
	if (thread->exit == return_exit)
		thread->exit = thread->return_exit;
}

void watch_leave(struct thread *thread, uint64_t target)
{
	if (!thread->timed_calls.count)
		return;

	uint64_t sp = guest_read_state(&thread->process->guest, thread->registers).sp;

	/* Only its own return ends a call: a signal handler or a coroutine has another stack. */
	for (size_t i = thread->timed_calls.count;
	     i-- > 0 && thread->timed_calls.items[i].sp <= sp;) {
		const struct timed_call *call = &thread->timed_calls.items[i];

		if (target != call->return_address || sp - call->sp > sizeof(target))
			continue;

		uint64_t duration_ns = own_time(thread) - call->start_time;

		if (duration_ns > call->watch.duration_ns)
			hit(thread, &call->watch, duration_ns);
		thread->timed_calls.count = i;
	}
	watch_returns(thread);
}

void watch_send_hits(struct thread *thread)
{
	array_for_each(trigger, &thread->hits) {
		thread_compose(thread, MESSAGE_TRIGGER)->trigger = *trigger;
		thread_send(thread);
	}
	thread->hits.count = 0;
}
