#include "arch/software/qemu/plugin/watch.h"

bool watch_is_in_block(struct guest_process *process, uint64_t block)
{
	bool found = false;

	process_lock(process);
	array_for_each(watch, &process->watches.list)
		found |= block_contains(block, watch->address);
	process_unlock(process);
	return found;
}

static void watch_returns(struct guest_thread *thread)
{
	if (thread->producer.timed_calls.count || thread->process->link.settings.stamp_calls)
		thread->return_exit |= EXIT_WATCHED;
	else
		thread->return_exit &= ~EXIT_WATCHED;
}

void watch_enter(struct guest_thread *thread, uint64_t previous, uint64_t block)
{
	const struct guest *guest = &thread->process->guest;
	struct guest_state state = guest_read_state(guest, thread->registers);
	uint32_t return_exit = thread->return_exit;

	process_lock(thread->process);
	array_for_each(watch, &thread->process->watches.list) {
		if (!block_contains(block, watch->address))
			continue;
		producer_enter_watched(&thread->producer, watch, block_start(previous), state.sp,
				       watch->duration_ns ? guest_return_address(guest, &state) :
							    0);
	}
	process_unlock(thread->process);
	watch_returns(thread);
	if (thread->exit == return_exit)
		thread->exit = thread->return_exit;
}

void watch_leave(struct guest_thread *thread, uint64_t target)
{
	if (!thread->producer.timed_calls.count)
		return;

	uint64_t sp = guest_read_state(&thread->process->guest, thread->registers).sp;

	producer_return(&thread->producer, target, sp);
	watch_returns(thread);
}
