/*
 * Runs threads of a random program under a trace unit, and prints the truth about them: all that a
 * decoder can know from the trace, a line for each event.
 *
 *   step ADDRESS TARGET   an instruction ran; TARGET is where it branched to, or 0
 *   ptwrite PAYLOAD
 *   gap KIND
 *   sync OFFSET           a PSB begins at this byte of the CPU's trace
 */
#pragma once

#include "tests/oracle/generator/program.h"

/* Where a thread goes on when the kernel returns. */
struct resumption {
	size_t op;
	size_t call_depth;
};

struct thread {
	size_t op; /* the next to run */
	ARRAY(size_t) calls;
	ARRAY(struct resumption) resumptions;
	size_t abort_handler;
};

struct cpu {
	const struct settings *settings;
	const struct program *program;
	struct random *random;
	struct unit unit;
	struct thread *thread;
	bool damaged; /* by a bad packet, since the last PSB */
	enum pt_exec_mode mode_at_overflow;
};

/* The unit is on before and after, but not enabled. */
void cpu_run(struct cpu *cpu, struct thread *thread, uint64_t steps);
