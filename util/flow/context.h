/* Whose trace a walker is reading at a given time, and with what code. The session knows. */
#pragma once

#include "util/space/machine.h"

#define FLOW_NO_TID (-1)

/* A time during which a thread ran on one CPU only, with pauses or without. */
struct cpu_residency {
	uint64_t from, until;
};

struct flow_context {
	int32_t tid;		     /* or FLOW_NO_TID */
	const struct thread *thread; /* NULL if no record names it */
	struct cpu_residency residency;
	uint32_t snapshot; /* or 0 */
	struct code_view view;
	bool selected;	/* else its trace is followed but neither counted nor reported */
	uint64_t until; /* the first time at which this must be asked for again */
};

struct flow_scope {
	/* @time is 0 if unknown. @tid is the thread that the trace itself names, or FLOW_NO_TID. */
	void (*resolve)(const struct flow_scope *scope, uint64_t time, int32_t tid,
			struct flow_context *context);
	/* Whether an address filter keeps this code out of the trace. May be NULL. */
	bool (*is_filtered)(const struct flow_scope *scope, const struct region *region,
			    uint64_t address);
	/*
	 * The nearest uprobe in @region at or before @address, or UINT64_MAX. NULL without
	 * probes.
	 */
	uint64_t (*find_probe)(const struct flow_scope *scope, const struct region *region,
			       uint64_t address);
	/* The trace unit tells each turn of a cycle of direct branches, which hardware does not. */
	bool marks_turns;
	/* A number that changes where the recording was paused, and at the edges of --time. */
	uint64_t (*find_window)(const struct flow_scope *scope, uint64_t time);
};
