#include "arch/software/qemu/plugin/signals.h"

#include <signal.h>
#include <stdio.h>

#include "arch/software/qemu/plugin/flow.h"

#define DEATH_MESSAGE "qemu: uncaught target signal "

static uint8_t *translated_byte(struct guest_process *process, uint64_t address)
{
	return &process->translated[address % TRANSLATED_BITS / 8];
}

static bool is_handler(struct guest_process *process, uint64_t address)
{
	process_lock(process);

	bool found = hashmap_find(&process->handlers, &address);

	process_unlock(process);
	return found;
}

bool signals_note_action(struct guest_process *process, uint64_t action)
{
	uint64_t handler;

	if (!action || !guest_read(&process->guest, action, &handler, sizeof(handler)) ||
	    handler == (uintptr_t)SIG_DFL || handler == (uintptr_t)SIG_IGN ||
	    is_handler(process, handler))
		return false;

	process_lock(process);
	hashmap_insert(&process->handlers, &handler);

	bool translated = *translated_byte(process, handler) >> handler % 8 & 1;

	process_unlock(process);
	return translated;
}

bool signals_note_block(struct guest_process *process, uint64_t start)
{
	*translated_byte(process, start) |= 1 << start % 8;
	return hashmap_find(&process->handlers, &start);
}

/* These have the same numbers for both ISAs and on their hosts. */
static bool is_fault(uint64_t signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
	       signal == SIGTRAP;
}

/*
 * A fault's signal can also come from kill() or a timer. The guest's frame does not tell which it
 * was, so a handler on the host notes that, in front of QEMU's.
 */
static __thread volatile bool was_sent[NSIG] __attribute__((tls_model("initial-exec")));
static void (*qemu_handler)(int signal, siginfo_t *info, void *context);

static void note_host_signal(int signal, siginfo_t *info, void *context)
{
	was_sent[signal] = info->si_code <= SI_USER;
	qemu_handler(signal, info, context);
}

void signals_watch_host(void)
{
	for (int signal = 1; signal < NSIG; signal++) {
		struct sigaction action;

		if (!is_fault(signal) || sigaction(signal, NULL, &action) ||
		    action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
		    action.sa_sigaction == note_host_signal)
			continue;
		qemu_handler = action.sa_sigaction;
		action.sa_sigaction = note_host_signal;
		sigaction(signal, &action, NULL);
	}
}

/* QEMU delivers all other signals between two blocks. */
static bool struck_inside_block(const struct guest_thread *thread, uint64_t signal, uint64_t pc)
{
	return is_fault(signal) && !was_sent[signal] && block_contains(thread_block(thread), pc);
}

static void take_signal(struct guest_thread *thread, uint64_t signal, uint64_t pc)
{
	if (struck_inside_block(thread, signal, pc))
		flow_cut_block(thread);
	else
		flow_leave(thread, pc);
	flow_interrupt(thread, pc, is_fault(signal));
}

static bool block_can_jump_to(const struct guest_thread *thread, uint64_t address)
{
	uint64_t block = thread_block(thread), last = block_last(block), end = block_end(block);
	struct instruction branch = guest_decode(&thread->process->guest, last, end - last);

	return branch.kind == BRANCH_INDIRECT_JUMP || address == end ||
	       (branch_is_direct(branch.kind) && branch.target == address);
}

static bool is_known_frame(const struct guest_thread *thread, const struct guest_state *handler,
			   const struct guest_state *interrupted)
{
	return handler->sp == thread->frame_sp && interrupted->pc == thread->frame_pc;
}

/* Several signals can be delivered at once, each on the entry of the one before. */
static void take_first_signal(struct guest_thread *thread, struct guest_state handler,
			      struct guest_state interrupted)
{
	struct guest_state outer;

	for (int depth = 0; depth < NSIG; depth++) {
		if (!is_handler(thread->process, interrupted.pc) ||
		    !guest_unwind_signal(&thread->process->guest, &interrupted, &outer) ||
		    is_known_frame(thread, &interrupted, &outer))
			break;
		handler = interrupted;
		interrupted = outer;
	}
	take_signal(thread, handler.arguments[0], interrupted.pc);
}

void signals_check_delivery(struct guest_thread *thread, uint64_t start)
{
	const struct guest *guest = &thread->process->guest;
	struct guest_state handler, interrupted;

	if (!thread->registers)
		return;
	handler = guest_read_state(guest, thread->registers);
	if (!guest_unwind_signal(guest, &handler, &interrupted))
		return;
	if (thread_trace_is_on(thread)) {
		/* A handler may jump to another, or to itself, with its arguments as they came. */
		if (is_known_frame(thread, &handler, &interrupted) &&
		    !struck_inside_block(thread, handler.arguments[0], interrupted.pc) &&
		    block_can_jump_to(thread, start))
			return;
		take_first_signal(thread, handler, interrupted);
	}
	if (is_fault(handler.arguments[0]))
		was_sent[handler.arguments[0]] = false;
	thread->frame_sp = handler.sp;
	thread->frame_pc = interrupted.pc;
}

static void die(uint64_t signal)
{
	struct guest_thread *thread = thread_get();

	if (thread_trace_is_on(thread))
		take_signal(thread, signal,
			    guest_read_state(&thread->process->guest, thread->registers).pc);
	producer_report_crash(&thread->producer);
}

static ssize_t write_qemu_message(UNUSED void *cookie, const char *text, size_t size)
{
	const size_t length = strlen(DEATH_MESSAGE);

	if (size <= length || strncmp(text, DEATH_MESSAGE, length) != 0 || text[size - 1] != '\n')
		return write(STDERR_FILENO, text, size);
	die(strtoul(text + length, NULL, 10));
	return size;
}

/* QEMU 7's only sign of a crash is the message that the dying thread prints. */
void signals_catch_death(void)
{
	FILE *filter =
		fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_qemu_message });

	if (filter) {
		setvbuf(filter, NULL, _IOLBF, BUFSIZ);
		stderr = filter;
	}
}
