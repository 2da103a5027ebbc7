/* The events behind triggers: which ones a trigger needs, and what their samples mean. */
#pragma once

#include "util/record/kernel/limits.h"
#include "util/record/kernel/symbols.h"
#include "util/record/kernel/target.h"
#include "util/record/kernel/uprobes.h"

enum probe_meaning {
	PROBE_HIT,
	PROBE_ENTRY, /* these two sample the stack pointer */
	PROBE_RETURN,
};

struct probe {
	const struct trigger *trigger;
	enum probe_meaning meaning;
	const struct record_event *event;
};

/* A function that waits for a hardware breakpoint, until a process has it at a known address. */
struct watched_function {
	const struct trigger *trigger;
	char *file;
	uint64_t offset;
};

struct probe_set {
	struct record_plan plan; /* holds the events */
	ARRAY(struct probe) probes;
	ARRAY(struct watched_function) watched;
	struct uprobes uprobes;
};

/* Adds what @trigger needs. A zeroed set is empty, but its plan needs a root and a notifier. */
MUST_CHECK struct error *probe_set_add(struct probe_set *set, const struct trigger *trigger,
				       const struct target *target);
void probe_set_deinit(struct probe_set *set);

/* Has @event sample every hit, with an id, a thread and a time, and aims it at the target. */
void probe_configure(struct record_event *event, const struct target *target, bool start_at_exec);

/* Appends an execution breakpoint to @plan. */
struct record_event *probe_add_breakpoint(struct record_plan *plan, const char *name,
					  uint64_t address);
bool probe_has_breakpoints(void);

/* The same at a call's entry and at its return, given the sampled ABI and stack pointer. */
uint64_t probe_frame(enum probe_meaning meaning, uint64_t abi, uint64_t stack_pointer);
