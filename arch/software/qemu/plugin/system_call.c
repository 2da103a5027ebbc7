#include "arch/software/qemu/plugin/system_call.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include "arch/software/qemu/plugin/exec.h"
#include "arch/software/qemu/plugin/flow.h"
#include "arch/software/qemu/plugin/signals.h"
#include "arch/software/qemu/plugin/translate.h"
#include "util/base/units.h"

static void forget_code(struct guest_process *process, uint64_t start, uint64_t size)
{
	uint64_t end = align_up(start + size, GUEST_PAGE_SIZE);

	if (end <= start || start % GUEST_PAGE_SIZE)
		return;
	process_lock(process);
	if (code_map_forget(&process->code, start, end))
		watch_list_forget(&process->watches, start, end);
	process_unlock(process);
}

static void note_mapping(struct guest_thread *thread, uint64_t start, const uint64_t *arguments)
{
	struct guest_process *process = thread->process;
	uint64_t size = arguments[1];

	process_lock(process);
	forget_code(process, start, size);
	if (arguments[3] & MAP_ANONYMOUS)
		code_map_add_anonymous(&process->code, start,
				       align_up(start + size, GUEST_PAGE_SIZE));
	else if (arguments[2] & PROT_EXEC)
		translate_expect_code(thread, start, start + size);
	process_unlock(process);
}

/* x86-64 has a second way into the kernel: a call to the vsyscall page, which faults. */
static void leave_trace(struct guest_thread *thread)
{
	const struct guest *guest = &thread->process->guest;

	if (guest->isa == GUEST_X86_64 && thread_trace_is_on(thread) && thread->exit != EXIT_FAR) {
		uint64_t pc = guest_read_state(guest, thread->registers).pc;

		flow_leave(thread, pc);
		flow_interrupt(thread, pc, true);
	}
	flow_system_call(thread);
}

void system_call_enter(int64_t number, const uint64_t *arguments)
{
	struct guest_thread *thread = thread_get();

	leave_trace(thread);
	producer_send_hits(&thread->producer);
	memcpy(thread->call_arguments, arguments, sizeof(thread->call_arguments));
	producer_check_name_if_due(&thread->producer);

	switch (guest_classify_call(&thread->process->guest, number)) {
	case CALL_CLONE:
	case CALL_FORK:
		thread->fork = (struct fork_message){ .parent_pid = getpid(),
						      .parent_tid = gettid(),
						      .nonce = monotonic_ns() };
		break;
	case CALL_EXECVE:
		exec_follow(thread, AT_FDCWD, arguments[0], arguments[1], arguments[2]);
		break;
	case CALL_EXECVEAT:
		exec_follow(thread, arguments[0], arguments[1], arguments[2], arguments[3]);
		break;
	case CALL_EXIT:
		producer_check_name(&thread->producer);
		thread_exit(thread);
		break;
	case CALL_MUNMAP:
		/* Before the call: after it, another thread may already run new code there. */
		forget_code(thread->process, arguments[0], arguments[1]);
		break;
	case CALL_SIGRETURN:
		thread->frame_sp = 0;
		break;
	default:
		break;
	}
}

static void finish_fork(struct guest_thread *thread, pid_t child)
{
	if (!child)
		thread_become_child(thread);
	thread->fork.pid = thread->fork.tid = child ? child : getpid();
	if (thread->process->link.settings.inherit)
		producer_send_fork(&thread->producer, &thread->fork);
}

bool system_call_return(int64_t number, int64_t result)
{
	struct guest_thread *thread = this_thread;
	const uint64_t *arguments = thread->call_arguments;

	if (result < 0 || !thread->process)
		return false;

	switch (guest_classify_call(&thread->process->guest, number)) {
	case CALL_CLONE:
		/* A new thread announces itself. QEMU makes a fork of a vfork. */
		if (!(arguments[0] & CLONE_VM) || arguments[0] & CLONE_VFORK)
			finish_fork(thread, result);
		break;
	case CALL_FORK:
		finish_fork(thread, result);
		break;
	case CALL_MMAP:
		note_mapping(thread, result, arguments);
		break;
	case CALL_MREMAP:
		if ((uint64_t)result != arguments[0])
			forget_code(thread->process, result, arguments[2]);
		break;
	case CALL_PRCTL:
		producer_check_name(&thread->producer);
		break;
	case CALL_SIGACTION:
		signals_watch_host();
		return signals_note_action(thread->process, arguments[1]);
	default:
		break;
	}
	return false;
}
