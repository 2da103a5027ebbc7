/*
 * generator SETTING...
 *
 * Makes a random program and a random execution of it. It writes the code of each segment to
 * NAME.code and the trace of each CPU to cpuN.pt, and prints the truth, in hexadecimal numbers:
 *
 *   segment ADDRESS NAME
 *   op ADDRESS SIZE IS_BRANCH
 *
 * Then come the time slices of hardware/slice.h, and within each the lines of cpu.h.
 */
#include <inttypes.h>
#include <stdio.h>

#include "tests/oracle/generator/cpu.h"
#include "tests/oracle/hardware/slice.h"
#include "tests/oracle/tool.h"

struct machine {
	struct settings settings;
	struct random random;
	struct program program;
	struct cpu *cpus;
	struct thread *threads;
	uint64_t tsc;
};

static void publish_program(const struct program *program)
{
	for (size_t i = 0; i < SEGMENT_COUNT; i++) {
		const struct segment *segment = &program->segments[i];

		if (!segment->code.size)
			continue;

		AUTO_FREE char *path = xasprintf("%s.code", segment->name);

		must_save(path, &segment->code);
		printf("segment %" PRIx64 " %s\n", segment->address, segment->name);
	}
	array_for_each(op, &program->ops)
		printf("op %" PRIx64 " %x %d\n", op->address, op->size, op_is_branch(op));
}

/* The CPUs run side by side, and threads move from one to another between rounds. */
static void run_round(struct machine *machine)
{
	const struct settings *settings = &machine->settings;
	size_t first = random_below(&machine->random, settings->threads);
	uint64_t start = machine->tsc;

	for (size_t i = 0; i < settings->cpus; i++) {
		struct cpu *cpu = &machine->cpus[i];
		size_t thread = (first + i) % settings->threads;

		slice_begin(&cpu->unit, i, thread, start, settings->always_on);
		cpu_run(cpu, &machine->threads[thread],
			random_between(&machine->random, 1, 2 * settings->steps));
		machine->tsc = max_u64(machine->tsc, slice_end(&cpu->unit));
	}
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
		slice_save_trace(&machine.cpus[i].unit, i);
	machine_deinit(&machine);
	return fflush(stdout) != 0;
}
