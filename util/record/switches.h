/*
 * Each CPU's latest context switches, for the next file of --switch-output.
 *
 * Per-CPU trace does not say whose it is. A file's first trace began before the file did, so the
 * file needs the switches from a little before that CPU's trace was last saved.
 */
#pragma once

#include <linux/perf_event.h>

#include "util/base/buffer.h"
#include "util/base/hashmap.h"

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
