#include "arch/software/qemu/plugin/startup.h"

#include <signal.h>
#include <sys/prctl.h>

#include "arch/software/qemu/launch.h"
#include "util/base/buffer.h"

#define STATUS_CANNOT_EXECUTE 126

bool startup_qemu_needs_signal(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS;
}

void startup_process(struct guest_process *process, const char *name)
{
	struct sigaction action;

	prctl(PR_SET_NAME, name);
	for (int signal = 1; signal < NSIG; signal++) {
		if (!sigaction(signal, NULL, &action) && action.sa_handler == SIG_IGN)
			process->inherited_ignores |= UINT64_C(1) << (signal - 1);
	}
}

/* QEMU catches them, so they would interrupt system calls, and an exec would reset them. */
static void ignore_signals_again(uint64_t signals)
{
	for (int number = 1; number < NSIG; number++) {
		if (signals >> (number - 1) & 1 && !startup_qemu_needs_signal(number))
			signal(number, SIG_IGN);
	}
}

/* Moves @variable, if it is among the @count pointers, to the first of them. */
static bool bring_forward(const struct guest *guest, uint64_t *pointers, size_t count,
			  const char *variable)
{
	for (size_t i = count; i-- > 0;) {
		uint64_t pointer = pointers[i];

		if (!strcmp(guest_pointer(guest, pointer), variable)) {
			memmove(pointers + 1, pointers, i * sizeof(*pointers));
			pointers[0] = pointer;
			return true;
		}
	}
	return false;
}

/* The strings lie back to back on the stack. Programs rely on their being in order. */
static void lay_out_strings(const struct guest *guest, uint64_t *pointers, size_t count)
{
	struct buffer strings = { 0 };
	uint64_t start = UINT64_MAX;

	for (size_t i = 0; i < count; i++)
		start = min_u64(start, pointers[i]);
	for (size_t i = 0; i < count; i++) {
		char *variable = guest_pointer(guest, pointers[i]);

		launch_restore_variable(variable);
		pointers[i] = start + strings.size;
		buffer_append(&strings, variable, strlen(variable) + 1);
	}
	if (count)
		memcpy(guest_pointer(guest, start), strings.bytes, strings.size);
	buffer_deinit(&strings);
}

/* QEMU may reverse the environment. Its own is still in order, and is what /proc shows. */
static void restore_environment(const struct guest *guest, uint64_t sp)
{
	uint64_t *stack = guest_pointer(guest, sp);
	uint64_t *pointers = stack + 1 + stack[0] + 1; /* after argc, argv and its NULL */
	size_t count = 0, placed = 0;

	while (pointers[count])
		count++;
	for (char **variable = environ; *variable; variable++) {
		placed += bring_forward(guest, pointers + placed, count - placed, *variable);
		launch_restore_variable(*variable);
	}
	lay_out_strings(guest, pointers, count);
}

void startup_thread(struct guest_thread *thread, uint64_t pc)
{
	struct guest_process *process = thread->process;

	thread->registers = guest_find_registers(&process->guest, pc);
	if (!thread->registers) {
		producer_send_text(&thread->producer, MESSAGE_LOSS,
				   "cannot find the program's registers in this build of QEMU");
		_exit(STATUS_CANNOT_EXECUTE);
	}
	if (process->running)
		return;
	process->running = true;
	restore_environment(&process->guest,
			    guest_read_state(&process->guest, thread->registers).sp);
	ignore_signals_again(process->inherited_ignores);
}
