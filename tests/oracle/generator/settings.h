/* What to generate. Each member is a word of the command line: NAME, or NAME=NUMBER. */
#pragma once

#include "tests/oracle/hardware/unit.h"

struct settings {
	uint64_t seed;
	uint64_t functions; /* in each segment */
	uint64_t steps;	    /* instructions in a time slice, on average */
	uint64_t rounds;    /* in each, every CPU runs one time slice */
	uint64_t cpus;
	uint64_t threads;

	/* The program. */
	bool kernel; /* it is traced too */
	bool modes;  /* 16-bit and 32-bit code */
	bool filter; /* one segment is outside the address filter; excludes transactions */
	bool far;    /* far jumps, calls and returns; perf 6.1 takes the last two for near ones */
	bool transactions;
	bool ptwrite;

	/* What happens while it runs. */
	bool interrupts;
	bool overflows;
	bool damage; /* bad packets */
	bool power;
	bool pebs;
	bool event_trace;
	bool always_on; /* the unit stays on between time slices, as when a whole CPU is traced */

	struct unit_options unit;
};

void settings_parse(struct settings *settings, char **words);
