#include "arch/software/native/runtime/signals.h"

#include <errno.h>

#include "arch/software/native/runtime/entry.h"
#include "arch/software/native/runtime/leave.h"
#include "arch/software/native/runtime/system_call.h"
#include "arch/software/native/runtime/tasks.h"
#include "arch/software/native/runtime/trace.h"

#define BIT(number) (UINT64_C(1) << ((number)-1))
#define UNCATCHABLE (BIT(SIGKILL) | BIT(SIGSTOP))
/* By default, these are ignored, or only stop or continue the process. */
#define HARMLESS                                                                                   \
	(BIT(SIGCHLD) | BIT(SIGURG) | BIT(SIGWINCH) | BIT(SIGCONT) | BIT(SIGTSTP) | BIT(SIGTTIN) | \
	 BIT(SIGTTOU))
#define FAULTS (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGTRAP) | BIT(SIGSYS))
#define DUMPS_CORE (FAULTS | BIT(SIGABRT) | BIT(SIGQUIT) | BIT(SIGXCPU) | BIT(SIGXFSZ))

#define SA_HAS_RESTORER 0x04000000
#define SA_TAG_BITS 0x800
/* The kernel acts on these before any handler runs. */
#define KERNEL_FLAGS (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT)
#define KNOWN_FLAGS                                                                     \
	(KERNEL_FLAGS | SA_SIGINFO | SA_ONSTACK | SA_NODEFER | (uint32_t)SA_RESETHAND | \
	 SA_HAS_RESTORER | SA_TAG_BITS)
#define STACK_AUTODISARMS (1U << 31)
#define LEAST_STACK_SIZE 2048

#define FLAG_TRAP 0x100
#define FLAG_DIRECTION 0x400
#define FLAG_RESUME 0x10000

#define FXSAVE_SIZE 512
#define FXSAVE_DESCRIPTION_OFFSET 464
#define XSAVE_ALIGNMENT 64

/* The kernel's ucontext. The C library's has a longer mask. */
struct signal_context {
	uint64_t flags, link;
	stack_t stack;
	uint64_t registers[NGREG];
	uint8_t *floating_point;
	/* The kernel ignores these. The first has the address of a system call that is owed. */
	uint64_t reserved[8];
	uint64_t mask;
};

struct signal_frame {
	uint64_t restorer;
	struct signal_context context;
	siginfo_t info;
};

static const uint8_t places_in_context[REGISTER_COUNT] = {
	REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
	REG_R8,	 REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

static void read_registers(uint64_t registers[REGISTER_COUNT], const struct signal_context *context)
{
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		registers[i] = context->registers[places_in_context[i]];
}

static void load_context(struct native_thread *thread, const struct signal_context *context)
{
	read_registers(thread->registers, context);
	thread->flags = context->registers[REG_EFL];
	thread->pc = context->registers[REG_RIP];
}

static void store_context(const struct native_thread *thread, struct signal_context *context)
{
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		context->registers[places_in_context[i]] = thread->registers[i];
	context->registers[REG_EFL] = thread->flags;
	context->registers[REG_RIP] = thread->pc;
	context->reserved[0] = thread->owes_system_call ? thread->pc : 0;
}

uint64_t signals_set_mask(uint64_t mask)
{
	uint64_t old = 0;

	KERNEL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof(mask));
	return old;
}

static void set_action(int number, const struct signal_action *action)
{
	KERNEL(SYS_rt_sigaction, number, action, NULL, sizeof(action->mask));
}

static bool has_handler(const struct signal_action *action)
{
	return action->handler != (uintptr_t)SIG_DFL && action->handler != (uintptr_t)SIG_IGN;
}

/* Nothing but its own fault ends the first process of a PID namespace. */
static bool is_fatal(int number, const struct signal_action *action)
{
	return action->handler == (uintptr_t)SIG_DFL && !(BIT(number) & HARMLESS) &&
	       (BIT(number) & FAULTS || thread_current()->fork.pid != 1);
}

static void catch_signal(int number, uint64_t flags)
{
	set_action(number, &(struct signal_action){
				   .handler = (uintptr_t)signal_entry,
				   .flags = SA_SIGINFO | SA_ONSTACK | SA_HAS_RESTORER | flags,
				   .mask = ALL_SIGNALS,
			   });
}

static void install(const struct thread_group *group, int number)
{
	const struct signal_action *action = &group->actions[number - 1];

	if (!group->has_left && group->is_leaving && number == RECALL_SIGNAL)
		catch_signal(number, SA_RESTART);
	else if (!group->has_left && (has_handler(action) || is_fatal(number, action)))
		catch_signal(number, action->flags & KERNEL_FLAGS);
	else
		set_action(number, action);
}

/* Setting such an action, even again, discards a pending signal, so it is left alone. */
static bool is_ignored(int number, const struct signal_action *action)
{
	return action->handler == (uintptr_t)SIG_IGN ||
	       (action->handler == (uintptr_t)SIG_DFL && BIT(number) & HARMLESS);
}

void signals_take_over(struct thread_group *group)
{
	for (int number = 1; number <= SIGNAL_COUNT; number++) {
		struct signal_action *action = &group->actions[number - 1];

		if (BIT(number) & UNCATCHABLE)
			continue;
		KERNEL(SYS_rt_sigaction, number, NULL, action, sizeof(action->mask));
		if (!is_ignored(number, action))
			install(group, number);
	}
}

void signals_hand_back(const struct thread_group *group, bool discards_recalls)
{
	if (discards_recalls)
		set_action(RECALL_SIGNAL, &(struct signal_action){ .handler = (uintptr_t)SIG_IGN });
	for (int number = 1; number <= SIGNAL_COUNT; number++) {
		const struct signal_action *action = &group->actions[number - 1];

		if (number == RECALL_SIGNAL ||
		    !(BIT(number) & UNCATCHABLE || is_ignored(number, action)))
			set_action(number, action);
	}
}

void signals_expect_recalls(struct thread_group *group)
{
	install(group, RECALL_SIGNAL);
}

void signal_recall(struct native_thread *thread)
{
	siginfo_t info = { .si_signo = RECALL_SIGNAL, .si_code = SI_QUEUE, .si_ptr = thread };

	if (!thread->is_recalled)
		thread->is_recalled = !KERNEL(SYS_rt_tgsigqueueinfo, thread->fork.pid,
					      thread->fork.tid, RECALL_SIGNAL, &info);
}

void signal_take_recall(struct native_thread *thread, uint64_t mask)
{
	signal_recall(thread);
	signals_set_mask(~BIT(RECALL_SIGNAL));
	signals_set_mask(ALL_SIGNALS);
	if (thread->postponed)
		thread->postponed->context.mask = mask;
}

bool signal_is_recall(const struct native_thread *thread)
{
	const struct signal_frame *frame = thread->postponed;

	return frame && frame->info.si_signo == RECALL_SIGNAL && frame->info.si_code == SI_QUEUE &&
	       frame->info.si_ptr == thread;
}

/* A call that an attach or a detach has interrupted ends as if this signal had done that. */
static void interrupt_call(struct native_thread *thread, int number)
{
	const struct signal_action *action = &thread->group->actions[number - 1];

	if (!thread->restart || !has_handler(action))
		return;
	if (thread->restart != RESTART_ALWAYS &&
	    !(thread->restart == RESTART_IF_ASKED && action->flags & SA_RESTART))
		system_call_finish(thread, -EINTR);
	thread->restart = RESTART_NONE;
}

void signal_return_to_program(struct native_thread *thread)
{
	/* The kernel does not change the alternate stack of a thread that it finds on it. */
	struct signal_context context = thread->postponed->context;
	uint64_t pending = 0;

	KERNEL(SYS_rt_sigpending, &pending, sizeof(pending));
	for (pending &= ~context.mask; pending; pending &= pending - 1)
		interrupt_call(thread, __builtin_ctzll(pending) + 1);
	store_context(thread, &context);
	context.stack = thread->alternate_stack;
	return_from_signal(&context);
}

long signal_change_action(struct native_thread *thread, int number, uint64_t new, uint64_t old)
{
	struct signal_action wanted, *action = &thread->group->actions[number - 1];

	if (new && !copy_from_program(&wanted, new, sizeof(wanted)))
		return -EFAULT;
	if (new &&BIT(number) & UNCATCHABLE)
		return -EINVAL;
	process_lock(thread);

	struct signal_action before = *action;

	if (new) {
		*action = wanted;
		action->flags &= KNOWN_FLAGS;
		action->mask &= ~UNCATCHABLE;
		install(thread->group, number);
	}
	process_unlock(thread);
	return !old || copy_to_program(old, &before, sizeof(before)) ? 0 : -EFAULT;
}

static bool is_within(const stack_t *stack, uint64_t sp)
{
	return sp > (uintptr_t)stack->ss_sp && sp - (uintptr_t)stack->ss_sp <= stack->ss_size;
}

static bool is_in_use(const stack_t *stack, uint64_t sp)
{
	return !(stack->ss_flags & STACK_AUTODISARMS) && is_within(stack, sp);
}

static long set_stack(struct native_thread *thread, const stack_t *stack)
{
	uint32_t mode = stack->ss_flags & ~STACK_AUTODISARMS;

	if (is_in_use(&thread->alternate_stack, thread->registers[RSP]))
		return -EPERM;
	if (mode && mode != SS_ONSTACK && mode != SS_DISABLE)
		return -EINVAL;
	if (mode != SS_DISABLE && stack->ss_size < LEAST_STACK_SIZE)
		return -ENOMEM;
	thread->alternate_stack =
		mode == SS_DISABLE ? (stack_t){ .ss_flags = stack->ss_flags } : *stack;
	return 0;
}

long signal_change_stack(struct native_thread *thread, uint64_t new, uint64_t old)
{
	stack_t wanted, before = thread->alternate_stack;
	int state = !before.ss_size ? SS_DISABLE : is_in_use(&before, thread->registers[RSP]);

	before.ss_flags = state | (before.ss_flags & STACK_AUTODISARMS);
	if (new && !copy_from_program(&wanted, new, sizeof(wanted)))
		return -EFAULT;

	long result = new ? set_stack(thread, &wanted) : 0;

	return result || !old || copy_to_program(old, &before, sizeof(before)) ? result : -EFAULT;
}

static bool lies_in(uint64_t address, const char *start, const char *end)
{
	return address >= (uintptr_t)start && address < (uintptr_t)end;
}

/*
 * Whether the signal struck in the runtime or in a stub that leads there. The stack pointer is
 * tested too, because the runtime calls the vDSO.
 */
static bool is_bound_for_runtime(struct native_thread *thread, uint64_t pc, uint64_t sp)
{
	const struct cache *cache = &thread->process->cache;

	return lies_in(pc, runtime_start, runtime_end) ||
	       lies_in(sp, thread_memory(thread), (const char *)thread) ||
	       (cache_contains(cache, pc) && !cache_has_block_at(cache, pc));
}

void signal_catch(struct signal_frame *frame)
{
	struct native_thread *thread = thread_current();
	const struct signal_context *context = &frame->context;
	uint64_t pc = context->registers[REG_RIP], registers[REGISTER_COUNT];

	thread->postponed = frame;
	thread_alert(thread);
	if (pc == (uintptr_t)gate || lies_in(pc, leave_checks, leave_end))
		restart_dispatch(REASON_STOP);
	if (!is_bound_for_runtime(thread, pc, context->registers[REG_RSP])) {
		load_context(thread, context);
		thread->resume = pc;
		restart_dispatch(REASON_STOP);
	}
	/* The thread goes on, with all signals still blocked, and will find the frame. */
	read_registers(registers, context);
	jump_with_registers(registers, context->registers[REG_EFL],
			    lies_in(pc, flush_checks, flush_stops) ? (uintptr_t)flush_stops : pc);
}

bool signal_has_restarted_call(const struct native_thread *thread)
{
	const uint64_t *registers = thread->postponed->context.registers;

	return registers[REG_RIP] == (uintptr_t)gate && registers[REG_RCX] == (uintptr_t)gate_end;
}

/* Has the kernel restore the floating-point state and the mask, and settles at the context. */
static _Noreturn void resume_from(struct native_thread *thread, struct signal_context context)
{
	load_context(thread, &context);
	thread->owes_system_call = thread->pc && context.reserved[0] == thread->pc;
	thread->postponed = NULL;
	context.stack = (stack_t){ .ss_sp = thread_memory(thread), .ss_size = SIGNAL_STACK_SIZE };
	context.registers[REG_RIP] = (uintptr_t)enter_settled;
	context.registers[REG_RSP] = (uintptr_t)thread;
	context.registers[REG_EFL] = 0;
	return_from_signal(&context);
}

void signal_return(struct native_thread *thread, uint64_t mask)
{
	struct signal_context context;

	if (!copy_from_program(&context, thread->registers[RSP], sizeof(context)) ||
	    (uint16_t)context.registers[REG_CSGSFS] != USER_CODE_SEGMENT) {
		signals_set_mask(mask);
		task_give_up(thread, "returns from a signal to no 64-bit code");
	}
	set_stack(thread, &context.stack);
	resume_from(thread, context);
}

static void send_to_self(const siginfo_t *info)
{
	KERNEL(SYS_rt_tgsigqueueinfo, getpid(), gettid(), info->si_signo, info);
}

static void report_death(struct native_thread *thread, const siginfo_t *info, int64_t system_call)
{
	bool is_fault = BIT(info->si_signo) & FAULTS && info->si_code > 0;

	trace_show_state(thread, system_call);
	producer_compose(&thread->producer, MESSAGE_DEATH)->death =
		(struct death_message){ info->si_signo, info->si_code,
					is_fault ? (uintptr_t)info->si_addr : 0 };
	producer_send(&thread->producer);
}

/* The signal comes again, uncaught, once the thread has the program's registers for the core. */
static _Noreturn void die(struct native_thread *thread, struct signal_frame *frame,
			  int64_t system_call)
{
	int number = frame->info.si_signo;

	task_halt_others(thread);
	if (BIT(number) & DUMPS_CORE || thread->process->link.settings.overwrite)
		report_death(thread, &frame->info, system_call);
	if (BIT(number) & DUMPS_CORE) {
		producer_report_crash(&thread->producer);
		task_show_program_state(thread);
	}
	set_action(number, &(struct signal_action){ .handler = (uintptr_t)SIG_DFL });
	send_to_self(&frame->info);
	frame->context.mask = ~BIT(number);
	return_from_signal(&frame->context);
}

void signal_await_death(struct native_thread *thread, uint32_t number)
{
	uint64_t mask = 0, deadline = 0;

	if (number - 1 >= SIGNAL_COUNT || BIT(number) & UNCATCHABLE)
		return;
	KERNEL(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof(mask));
	while (!(mask & BIT(number)) && !shared_load(thread->postponed) &&
	       is_fatal(number, &thread->group->actions[number - 1]) && pause_until(&deadline))
		continue;
}

static size_t floating_point_size(const uint8_t *state)
{
	const struct _fpx_sw_bytes *description = (const void *)(state + FXSAVE_DESCRIPTION_OFFSET);

	return description->magic1 == FP_XSTATE_MAGIC1 ? description->extended_size : FXSAVE_SIZE;
}

/* Gives the frame's copy on the program's stack, or NULL if there is no room for it. */
static struct signal_frame *copy_frame(struct native_thread *thread,
				       const struct signal_frame *frame,
				       const struct signal_action *action)
{
	stack_t *stack = &thread->alternate_stack;
	size_t size = floating_point_size(frame->context.floating_point);
	uint64_t top = thread->registers[RSP] - RED_ZONE_SIZE;
	bool is_alternate = is_in_use(stack, thread->registers[RSP]);

	if (action->flags & SA_ONSTACK && stack->ss_size && !is_in_use(stack, top)) {
		top = (uintptr_t)stack->ss_sp + stack->ss_size;
		is_alternate = true;
	}

	uint64_t state = (top - size) & -XSAVE_ALIGNMENT;
	/* A handler finds the stack aligned as after a call. */
	uint64_t start = ((state - sizeof(*frame)) & -16) - sizeof(uint64_t);

	if ((is_alternate && !is_within(stack, start)) ||
	    !memory_is_writable(start, state + size - start))
		return NULL;

	struct signal_frame *copy = memcpy((void *)start, frame, sizeof(*frame));

	copy->restorer = action->restorer;
	copy->context.floating_point = memcpy((void *)state, frame->context.floating_point, size);
	copy->context.stack = *stack;
	if (stack->ss_flags & STACK_AUTODISARMS)
		*stack = (stack_t){ .ss_flags = SS_DISABLE };
	return copy;
}

static struct signal_action take_action(struct native_thread *thread, int number)
{
	struct signal_action *action = &thread->group->actions[number - 1];

	process_lock(thread);

	struct signal_action taken = *action;

	if (has_handler(action) && action->flags & SA_RESETHAND) {
		action->handler = (uintptr_t)SIG_DFL;
		install(thread->group, number);
	}
	process_unlock(thread);
	return taken;
}

static void enter_handler(struct native_thread *thread, struct signal_frame *copy,
			  const struct signal_action *action, uint64_t mask)
{
	int number = copy->info.si_signo;

	thread->registers[RDI] = number;
	thread->registers[RSI] = (uintptr_t)&copy->info;
	thread->registers[RDX] = (uintptr_t)&copy->context;
	thread->registers[RAX] = 0;
	thread->registers[RSP] = (uintptr_t)copy;
	thread->flags &= ~(FLAG_TRAP | FLAG_DIRECTION | FLAG_RESUME);
	thread->pc = action->handler;
	thread->owes_system_call = false;
	thread->postponed = NULL;
	signals_set_mask(mask | action->mask | (action->flags & SA_NODEFER ? 0 : BIT(number)));
}

static bool has_ended_call(const struct signal_context *context)
{
	return context->registers[REG_RIP] == (uintptr_t)gate_end &&
	       (context->registers[REG_RAX] == (uint64_t)-EINTR ||
		call_restart_of(context->registers[REG_RAX]));
}

/* In sigsuspend and its like, the frame has the mask to go back to, not the one in force. */
static uint64_t mask_in_force(const struct native_thread *thread,
			      const struct signal_context *context)
{
	uint64_t mask = context->mask;

	if (has_ended_call(context))
		system_call_read_mask(thread, &mask);
	return mask;
}

/* Each instruction of the translation would count as a step. */
static void refuse_single_steps(struct native_thread *thread, struct signal_frame *frame)
{
	if (frame->info.si_signo != SIGTRAP || frame->info.si_code != TRAP_TRACE)
		return;
	thread->obstacle = "runs in single steps";
	frame->context.registers[REG_EFL] |= FLAG_TRAP;
	resume_from(thread, frame->context);
}

void signal_deliver(struct native_thread *thread)
{
	struct signal_frame *frame = thread->postponed;
	uint64_t mask = mask_in_force(thread, &frame->context);
	siginfo_t *info = &frame->info;
	bool was_in_call = has_ended_call(&frame->context) || signal_has_restarted_call(thread);
	int64_t system_call = was_in_call ? (int64_t)thread->call_number : NO_SYSTEM_CALL;

	trace_interrupt(thread);
	thread_forget_calls(thread);
	if (BIT(info->si_signo) & FAULTS && info->si_code > 0 &&
	    (uintptr_t)info->si_addr == frame->context.registers[REG_RIP])
		info->si_addr = (void *)thread->pc;
	interrupt_call(thread, info->si_signo);
	store_context(thread, &frame->context);
	refuse_single_steps(thread, frame);

	for (;;) {
		struct signal_action action = take_action(thread, info->si_signo);

		if (is_fatal(info->si_signo, &action))
			die(thread, frame, system_call);
		if (!has_handler(&action)) {
			/* The action has changed since the kernel looked. */
			send_to_self(info);
			resume_from(thread, frame->context);
		}

		struct signal_frame *copy = copy_frame(thread, frame, &action);

		if (copy) {
			enter_handler(thread, copy, &action, mask);
			return;
		}

		/* Without room for a frame the kernel raises SIGSEGV, which may have a stack. */
		bool is_hopeless = info->si_signo == SIGSEGV || mask & BIT(SIGSEGV);

		*info = (siginfo_t){ .si_signo = SIGSEGV, .si_code = SI_KERNEL };
		if (is_hopeless)
			die(thread, frame, system_call);
	}
}
