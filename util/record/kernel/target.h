/*
 * The target of a recording, as the threads and CPUs that its events are opened on.
 *
 * An event is opened for each thread on each CPU, and each CPU has a ring. That is the only way to
 * follow new threads and children. With --per-thread the CPU is -1 and each thread has a ring.
 * For whole CPUs the thread is -1.
 */
#pragma once

#include "util/record/kernel/pmu.h"
#include "util/record/plan.h"

struct target_thread {
	pid_t pid;
	pid_t tid;
};

struct target {
	const struct record_plan *plan;
	bool system_wide; /* every task on the CPUs */
	bool per_thread;
	bool inherit; /* new threads and children are followed */
	bool at_exec; /* it is the workload, which has yet to exec */
	struct id_list cpus;
	struct id_list side_band_cpus; /* all, since a task may map its code anywhere */
	ARRAY(struct target_thread) threads;
	struct pmu_set
		cores; /* on a hybrid machine, the counters of each kind of core; else empty */
};

/* All but the threads. Needs target_deinit() after a failure too. */
MUST_CHECK struct error *target_init(struct target *target, const struct record_plan *plan);
void target_deinit(struct target *target);

/* Whether an event that follows a thread meets more than one kind of core. */
static inline bool target_changes_core_pmu(const struct target *target)
{
	return target->per_thread && target->cores.pmus.count;
}

/* Lists the threads afresh, once the workload is forked. Sets *@grew if there is a new one. */
MUST_CHECK struct error *target_find_threads(struct target *target, bool *grew);
/* Adds the present threads of one process. */
void target_add_process(struct target *target, pid_t pid);
