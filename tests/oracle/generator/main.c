/*
 * generator SETTING...
 *
 * Makes a random program and a random execution of it. It writes the code of each segment to
 * NAME.code and the trace of each CPU to cpuN.pt, and prints the truth, in hexadecimal numbers:
 *
 *   segment ADDRESS NAME
 *   op ADDRESS SIZE IS_BRANCH
 *   in CPU THREAD TSC      a time slice begins; cpu.h has the lines that follow
 *   out TSC OFFSET         it ends, and the CPU's trace has come to this byte
 */
#include <inttypes.h>
#include <stdio.h>

#include "tests/oracle/generator/cpu.h"
#include "tests/oracle/tool.h"

#define FIRST_TSC UINT64_C(0x123456789ab)
/* Between a switch and the thread's own code. Any clock of the trace ticks in that time. */
#define SWITCH_TICKS 5000

struct machine {
	struct settings settings;
	struct random random;
	struct program program;
	struct cpu *cpus;
	struct thread *threads;
	uint64_t tsc;
};

static void save(const struct buffer *content, char *path)
{
	FILE *file = fopen(path, "w");

	if (!file || fwrite(content->bytes, content->size, 1, file) != 1 || fclose(file))
		err(1, "%s", path);
	free(path);
}

static void publish_program(const struct program *program)
{
	for (size_t i = 0; i < SEGMENT_COUNT; i++) {
		const struct segment *segment = &program->segments[i];

		if (!segment->code.size)
			continue;
		save(&segment->code, xasprintf("%s.code", segment->name));
		printf("segment %" PRIx64 " %s\n", segment->address, segment->name);
	}
	array_for_each(op, &program->ops)
		printf("op %" PRIx64 " %x %d\n", op->address, op->size, op_is_branch(op));
}

static void run_slice(struct machine *machine, size_t cpu_index, size_t thread_index)
{
	struct cpu *cpu = &machine->cpus[cpu_index];
	struct port *port = &cpu->unit.port;
	uint64_t start = machine->tsc + SWITCH_TICKS;

	printf("in %zx %zx %" PRIx64 "\n", cpu_index, thread_index, machine->tsc);
	if (machine->settings.always_on && port->trace.size) {
		port_advance(port, start - port->tsc);
	} else {
		port_skip_to(port, start);
		if (port->trace.size)
			port_timestamp(port);
	}
	cpu_run(cpu, &machine->threads[thread_index],
		random_between(&machine->random, 1, 2 * machine->settings.steps));
	printf("out %" PRIx64 " %zx\n", port->tsc + SWITCH_TICKS, port->trace.size);
}

/* The CPUs run side by side, and threads move from one to another between rounds. */
static void run_round(struct machine *machine)
{
	size_t first = random_below(&machine->random, machine->settings.threads);
	uint64_t end = 0;

	for (size_t i = 0; i < machine->settings.cpus; i++) {
		run_slice(machine, i, (first + i) % machine->settings.threads);
		end = max_u64(end, machine->cpus[i].unit.port.tsc);
	}
	machine->tsc = end + 2 * SWITCH_TICKS;
}

static void machine_init(struct machine *machine, char **words)
{
	struct settings *settings = &machine->settings;

	settings_parse(settings, words);
	machine->random = (struct random){ settings->seed };
	machine->tsc = FIRST_TSC;
	program_generate(&machine->program, settings, &machine->random);
	machine->threads = xcalloc(settings->threads, sizeof(*machine->threads));
	machine->cpus = xcalloc(settings->cpus, sizeof(*machine->cpus));
	for (size_t i = 0; i < settings->cpus; i++) {
		machine->cpus[i] = (struct cpu){ .settings = settings,
						 .program = &machine->program,
						 .random = &machine->random };
		unit_init(&machine->cpus[i].unit, &settings->unit, &machine->random);
	}
}

static void machine_deinit(struct machine *machine)
{
	for (size_t i = 0; i < machine->settings.cpus; i++)
		unit_deinit(&machine->cpus[i].unit);
	for (size_t i = 0; i < machine->settings.threads; i++) {
		array_deinit(&machine->threads[i].calls);
		array_deinit(&machine->threads[i].resumptions);
	}
	free(machine->cpus);
	free(machine->threads);
	program_deinit(&machine->program);
}

int main(int argc UNUSED, char **argv)
{
	struct machine machine;

	machine_init(&machine, argv + 1);
	publish_program(&machine.program);
	for (size_t i = 0; i < machine.settings.rounds; i++)
		run_round(&machine);
	for (size_t i = 0; i < machine.settings.cpus; i++)
		save(&machine.cpus[i].unit.port.trace, xasprintf("cpu%zu.pt", i));
	machine_deinit(&machine);
	return fflush(stdout) != 0;
}
