/*
 * What the kernel source does for CoreSight alone: it keeps the trace ids of HW_ID records,
 * rewrites the AUX records of raw trace, and warns of PID namespaces.
 */
#pragma once

#include "util/base/hashmap.h"
#include "util/record/kernel/target.h"
#include "util/record/source.h"

/* What the last AUX_OUTPUT_HW_ID record from each CPU said. Their event must sample the CPU. */
struct hardware_ids {
	struct hashmap by_cpu;
};

void hardware_ids_init(struct hardware_ids *ids);
void hardware_ids_deinit(struct hardware_ids *ids);
/* Call it for each record that is read. */
void hardware_ids_see(struct hardware_ids *ids, const struct perf_event_header *record);
/* The record's word, or 0 if none came. */
uint64_t hardware_ids_find(const struct hardware_ids *ids, int cpu);

/*
 * perf 6.1 matches a run to a thread's ring only if neither names a CPU, and takes trace that it
 * cannot match for frames. If @record is a run of raw trace, this gives @sink a copy without the
 * CPU and returns true.
 */
bool aux_record_replace_raw(const struct perf_event_header *record, struct source_sink *sink);

/*
 * Looks out for traced tasks in a PID namespace. CoreSight's driver writes no context ids for
 * those, wherever the recorder runs.
 */

/* A zeroed one does nothing. */
struct namespace_watch {
	const struct target *target; /* NULL once the user has been told */
};

/* Once the target's threads are known. */
void namespace_watch_see_target(struct namespace_watch *watch);
/* Call it for each record that is read. */
void namespace_watch_see(struct namespace_watch *watch, const struct perf_event_header *record);
