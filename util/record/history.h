/*
 * The records that a later file of --switch-output needs too: tasks, mappings and saved code.
 *
 * Replaying them works for every source, where a second look at /proc would not: the emulator's
 * mappings are not its program's, and a snapshot may hold trace of code that is gone.
 */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "util/base/array.h"
#include "util/base/buffer.h"
#include "util/base/hashmap.h"

struct history_entry {
	struct perf_event_header *record;
	pid_t task;   /* that it matters for; 0 is everyone */
	pid_t parent; /* the process whose mappings a new process starts with, or 0 */
	bool expired; /* the task was gone at the last pruning */
};

/* A zeroed one is empty. */
struct history {
	ARRAY(struct history_entry) entries;
};

void history_deinit(struct history *history);

/* Keeps a copy of @record if it is of a kind that lasts. */
void history_add(struct history *history, const struct perf_event_header *record);
/* Forgets tasks that were already gone at the last pruning, unless a child needs them. */
void history_prune(struct history *history);

/*
 * Each CPU's latest context switches, for the next file of --switch-output.
 *
 * Per-CPU trace does not say whose it is. A file's first trace began before the file did, so the
 * file needs the switches from a little before that CPU's trace was last saved.
 */

struct cpu_switches {
	int64_t cpu;
	struct buffer records;
};

struct switches {
	struct hashmap cpus; /* of struct cpu_switches */
};

void switches_init(struct switches *switches);
void switches_deinit(struct switches *switches);

/* Keeps @record if it says who runs on @cpu. */
void switches_add(struct switches *switches, int cpu, const struct perf_event_header *record);
/* The trace of @cpu has been saved up to now, so only its very last switches still matter. */
void switches_trim(struct switches *switches, int cpu);
