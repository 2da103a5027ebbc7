/*
 * The events behind triggers: which ones a trigger needs, and what their samples mean. A function
 * gets a uprobe where the user may define one, and else a hardware breakpoint.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/record/kernel/limits.h"
#include "util/record/kernel/ring_set.h"
#include "util/record/kernel/symbols.h"
#include "util/record/kernel/sysfs.h"
#include "util/record/kernel/target.h"
#include "util/record/side_band.h"

/*
 * Uprobes, defined through tracefs, where each becomes a tracepoint.
 *
 * The uprobe PMU would need no definition, but its events cannot be inherited: the kernel reads
 * the file's name again at each fork, from the memory of the task that forks.
 */

/* A zeroed one has no definitions. */
struct uprobes {
	char *tracefs;
	struct name_list defined;
	struct buffer notes; /* that tell decoders where the probes are */
};

/* Fails, with the cure, if this user cannot define any. */
MUST_CHECK struct error *uprobes_init(struct uprobes *uprobes, const char *root);
/* Removes the definitions, whose events must have been closed. */
void uprobes_deinit(struct uprobes *uprobes);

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

bool probe_has_breakpoints(void);

/* Identifies a call's frame from the sampled ABI and stack pointer: equal at entry and return. */
uint64_t probe_frame(enum probe_meaning meaning, uint64_t abi, uint64_t stack_pointer);

/*
 * Hardware breakpoints on functions, for triggers without uprobes.
 *
 * A breakpoint needs an address, so it is set in each process once that has mapped the function.
 * Threads and forked children inherit it.
 */

struct breakpoint {
	const struct trigger *trigger;
	pid_t pid;
	uint64_t address;
	struct record_plan plan; /* holds the event */
	struct event_set events;
};

/* Set the first three members, and zero the last. */
struct breakpoints {
	const struct probe_set *probes;
	const struct target *target;
	const struct ring_set *rings; /* of CPUs, for the samples */
	ARRAY(struct breakpoint) set;
};

void breakpoints_deinit(struct breakpoints *breakpoints);

/* Sets one on each watched function in the mapping, or in all that the target has mapped. */
MUST_CHECK struct error *breakpoints_see_mapping(struct breakpoints *breakpoints, pid_t pid,
						 const struct code_mapping *mapping);
MUST_CHECK struct error *breakpoints_see_target(struct breakpoints *breakpoints);

/* The trigger of the breakpoint with this sample id, or NULL. */
const struct trigger *breakpoints_find(const struct breakpoints *breakpoints, uint64_t id);
