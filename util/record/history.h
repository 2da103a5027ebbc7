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
