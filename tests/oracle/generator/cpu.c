#include "tests/oracle/generator/cpu.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/oracle/hardware/asides.h"

#define MAX_NESTED_INTERRUPTS 3
#define NARROW_PTWRITE_SIZE 4
#define PAGE_SHIFT 12

/* One in so many instructions, or branches for the last two. */
#define INTERRUPT_ODDS 120
#define ABORT_ODDS 25
#define ASIDE_ODDS 200
#define ASTRAY_ODDS 25
#define OVERFLOW_END_ODDS 30
#define LOSS_ODDS 250

static const struct op *op_at(const struct cpu *cpu, size_t index)
{
	return &cpu->program->ops.items[index];
}

static const struct op *current(const struct cpu *cpu)
{
	return op_at(cpu, cpu->thread->op);
}

static enum pt_exec_mode mode_of(const struct cpu *cpu, const struct op *op)
{
	return cpu->program->segments[op->segment].mode;
}

static bool is_traced(const struct op *op)
{
	return op->segment != SEGMENT_FILTERED;
}

static bool one_in(struct cpu *cpu, uint64_t odds)
{
	return random_one_in(cpu->random, odds);
}

static bool is_decodable(const struct cpu *cpu)
{
	return cpu->unit.enabled && !cpu->damaged && !cpu->unit.port.overflowing;
}

static void sync_if_due(struct cpu *cpu)
{
	if (!unit_sync_is_due(&cpu->unit))
		return;
	printf("sync %zx\n", unit_sync(&cpu->unit, current(cpu)->address));
	cpu->damaged = false;
}

/* A segment of user code in @mode, or in any mode for ptem_unknown. */
static const struct segment *user_segment(struct cpu *cpu, enum pt_exec_mode mode)
{
	for (;;) {
		const struct segment *segment =
			&cpu->program->segments[random_below(cpu->random, SEGMENT_KERNEL)];

		if (segment->code.size && (mode == ptem_unknown || mode == segment->mode))
			return segment;
	}
}

static size_t far_target(struct cpu *cpu)
{
	return segment_random_function(user_segment(cpu, ptem_unknown), cpu->random);
}

static size_t near_target(struct cpu *cpu, const struct op *op)
{
	const struct segment *segment = op->segment == SEGMENT_KERNEL || one_in(cpu, 2) ?
						&cpu->program->segments[op->segment] :
						user_segment(cpu, mode_of(cpu, op));

	return one_in(cpu, 3) ? program_random_label(cpu->program, segment, cpu->random) :
				segment_random_function(segment, cpu->random);
}

/* Most returns go back to their call. The others stand for longjmp and exceptions. */
static size_t return_target(struct cpu *cpu, const struct op *op)
{
	struct thread *thread = cpu->thread;
	size_t floor = thread->resumptions.count ? array_last(&thread->resumptions)->call_depth : 0;

	if (thread->calls.count == floor)
		return near_target(cpu, op);

	size_t target = thread->calls.items[--thread->calls.count];

	if (one_in(cpu, ASTRAY_ODDS) || mode_of(cpu, op_at(cpu, target)) != mode_of(cpu, op))
		return near_target(cpu, op);
	return target;
}

static void enable_if_traced(struct cpu *cpu)
{
	if (is_traced(current(cpu)))
		unit_enable(&cpu->unit, current(cpu)->address, mode_of(cpu, current(cpu)));
}

/* Moves the thread. Returns false if that took it into or out of the filter, or past it. */
static bool move_within_trace(struct cpu *cpu, size_t target)
{
	cpu->thread->op = target;
	if (cpu->unit.enabled && is_traced(current(cpu)))
		return true;
	if (cpu->unit.enabled)
		unit_disable(&cpu->unit, current(cpu)->address);
	else
		enable_if_traced(cpu);
	unit_forget_calls(&cpu->unit);
	return false;
}

static void move_far(struct cpu *cpu, size_t target)
{
	if (move_within_trace(cpu, target))
		unit_far_branch(&cpu->unit, current(cpu)->address, mode_of(cpu, current(cpu)));
}

/* The kernel runs unseen. Now and then it delivers a signal. */
static void pass_through_kernel(struct cpu *cpu, size_t resume)
{
	if (cpu->unit.enabled)
		unit_disable(&cpu->unit, 0);
	port_advance(&cpu->unit.port, random_below(cpu->random, 3000));
	sync_if_due(cpu);
	cpu->thread->op = one_in(cpu, 10) ? far_target(cpu) : resume;
	enable_if_traced(cpu);
}

static void enter_kernel(struct cpu *cpu, size_t resume)
{
	struct thread *thread = cpu->thread;

	if (!cpu->settings->kernel) {
		pass_through_kernel(cpu, resume);
		return;
	}
	array_push(&thread->resumptions, (struct resumption){ resume, thread->calls.count });
	move_far(cpu,
		 segment_random_function(&cpu->program->segments[SEGMENT_KERNEL], cpu->random));
}

static void abort_transaction(struct cpu *cpu)
{
	if (!cpu->unit.in_transaction)
		return;
	unit_abort(&cpu->unit, current(cpu)->address);
	move_far(cpu, cpu->thread->abort_handler);
}

static void take_interrupt(struct cpu *cpu)
{
	abort_transaction(cpu);
	if (cpu->unit.enabled) {
		if (cpu->settings->event_trace)
			aside_flow_event(&cpu->unit.port, 0, FLOW_EVENT_INTERRUPT);
		unit_interrupt(&cpu->unit, current(cpu)->address);
		if (cpu->settings->kernel && cpu->settings->unit.virtualized && one_in(cpu, 2))
			unit_switch_page_table(&cpu->unit, cpu->unit.page_table);
	}
	enter_kernel(cpu, cpu->thread->op);
}

/*
 * Trace is lost only right after a branch that took a packet. Anywhere else a decoder could not
 * tell how far the thread had come.
 */
static void lose_trace_sometimes(struct cpu *cpu)
{
	static const uint8_t bad_packet[] = { 0x02, 0xff };

	if (!is_decodable(cpu))
		return;
	if (cpu->settings->overflows && one_in(cpu, LOSS_ODDS)) {
		unit_begin_overflow(&cpu->unit);
		cpu->mode_at_overflow = cpu->unit.mode;
		puts("gap overflow");
	} else if (cpu->settings->damage && one_in(cpu, LOSS_ODDS)) {
		port_bytes(&cpu->unit.port, bad_packet, sizeof(bad_packet));
		cpu->damaged = true;
		puts("gap bad_packet");
	}
}

static void end_overflow_sometimes(struct cpu *cpu)
{
	struct unit *unit = &cpu->unit;

	if (unit->port.overflowing && !unit->in_transaction &&
	    unit->mode == cpu->mode_at_overflow && one_in(cpu, OVERFLOW_END_ODDS))
		unit_end_overflow(unit, current(cpu)->address);
}

/* The address for a packet that comes with or without a FUP. */
static uint64_t optional_ip(struct cpu *cpu)
{
	return cpu->unit.enabled && one_in(cpu, 2) ? current(cpu)->address : 0;
}

static void between_instructions(struct cpu *cpu)
{
	const struct settings *settings = cpu->settings;

	end_overflow_sometimes(cpu);
	sync_if_due(cpu);
	if (settings->power && one_in(cpu, ASIDE_ODDS))
		aside_sleep(&cpu->unit.port, optional_ip(cpu));
	if (settings->pebs && one_in(cpu, ASIDE_ODDS))
		aside_pebs_record(&cpu->unit.port, optional_ip(cpu));
	if (settings->interrupts && cpu->thread->resumptions.count < MAX_NESTED_INTERRUPTS &&
	    one_in(cpu, INTERRUPT_ODDS))
		take_interrupt(cpu);
	if (op_is_far(current(cpu)) || current(cpu)->operation == OP_TRANSACTION_ABORT ||
	    one_in(cpu, ABORT_ODDS))
		abort_transaction(cpu);
}

static void print_step(const struct cpu *cpu, const struct op *target)
{
	if (is_decodable(cpu))
		printf("step %" PRIx64 " %" PRIx64 "\n", current(cpu)->address,
		       target ? target->address : 0);
}

static void run_ptwrite(struct cpu *cpu, const struct op *op)
{
	bool is_wide = op->size > NARROW_PTWRITE_SIZE;
	uint64_t payload = random_next(cpu->random) & low_bits(is_wide ? 64 : 32);

	if (is_decodable(cpu))
		printf("ptwrite %" PRIx64 "\n", payload);
	if (cpu->unit.enabled)
		aside_ptwrite(&cpu->unit.port, optional_ip(cpu), payload, is_wide);
}

static void run_straight(struct cpu *cpu, const struct op *op)
{
	struct unit *unit = &cpu->unit;

	print_step(cpu, NULL);
	if (op->operation == OP_PTWRITE) {
		run_ptwrite(cpu, op);
	} else if (op->operation == OP_WRITE_CR3) {
		unit_switch_page_table(unit, random_below(cpu->random, UINT32_MAX) << PAGE_SHIFT);
	} else if (op->operation == OP_TRANSACTION_BEGIN && !unit->in_transaction) {
		cpu->thread->abort_handler = op->target;
		unit_transaction(unit, op->address, true);
	} else if (op->operation == OP_TRANSACTION_END && unit->in_transaction) {
		unit_transaction(unit, op->address, false);
	}
	cpu->thread->op = op->next;
}

static void run_near_branch(struct cpu *cpu, const struct op *op)
{
	struct unit *unit = &cpu->unit;
	bool is_call = op->operation == OP_CALL || op->operation == OP_INDIRECT_CALL;
	bool is_conditional = op->operation == OP_CONDITIONAL;
	bool taken = !is_conditional || random_below(cpu->random, 100) < op->taken_percent;
	size_t target = taken ? op->target : op->next;

	if (!op->displacement_size)
		target = op->operation == OP_RETURN ? return_target(cpu, op) : near_target(cpu, op);
	print_step(cpu, op_at(cpu, target));
	if (is_call)
		array_push(&cpu->thread->calls, op->next);
	if (!move_within_trace(cpu, target))
		return;

	/* A call to the next instruction only wants its address, and is not pushed. */
	if (is_call && !(op->displacement_size && target == op->next))
		unit_call(unit, op->address + op->size);
	if (is_conditional)
		port_outcome(&unit->port, taken);
	else if (op->operation == OP_RETURN)
		unit_return(unit, current(cpu)->address);
	else if (!op->displacement_size)
		port_deferrable_tip(&unit->port, current(cpu)->address);
	else
		return;
	lose_trace_sometimes(cpu);
}

/* The return from an interrupt only undoes it, so where that goes is no target. */
static void leave_kernel(struct cpu *cpu, const struct op *op)
{
	struct thread *thread = cpu->thread;
	struct resumption resumption = thread->resumptions.items[--thread->resumptions.count];
	bool ends_interrupt = op->operation == OP_INTERRUPT_RETURN;

	print_step(cpu, ends_interrupt ? NULL : op_at(cpu, resumption.op));
	if (cpu->settings->event_trace && ends_interrupt)
		aside_flow_event(&cpu->unit.port, op->address, FLOW_EVENT_INTERRUPT_RETURN);
	thread->calls.count = resumption.call_depth;
	move_far(cpu, resumption.op);
}

/* These go to the start of a function, where a block begins in any case. */
static void run_far_branch(struct cpu *cpu, const struct op *op)
{
	print_step(cpu, NULL);
	if (op->operation == OP_SYSTEM_CALL)
		enter_kernel(cpu, op->next);
	else
		move_far(cpu, far_target(cpu));
}

static void step(struct cpu *cpu)
{
	between_instructions(cpu);
	port_advance(&cpu->unit.port, random_between(cpu->random, 1, 8));
	if (current(cpu)->operation >= OP_SYSTEM_RETURN)
		leave_kernel(cpu, current(cpu));
	else if (op_is_far(current(cpu)))
		run_far_branch(cpu, current(cpu));
	else if (op_is_branch(current(cpu)))
		run_near_branch(cpu, current(cpu));
	else
		run_straight(cpu, current(cpu));
}

void cpu_run(struct cpu *cpu, struct thread *thread, uint64_t steps)
{
	cpu->thread = thread;
	sync_if_due(cpu);
	enable_if_traced(cpu);
	while (steps--)
		step(cpu);

	abort_transaction(cpu);
	if (cpu->unit.enabled) {
		unit_interrupt(&cpu->unit, current(cpu)->address);
		unit_disable(&cpu->unit, 0);
	}
	if (cpu->unit.port.overflowing)
		unit_end_overflow(&cpu->unit, 0);
}
