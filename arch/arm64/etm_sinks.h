/* The sinks of the cs_etm PMU. A TRBE belongs to one CPU; every other kind is shared. */
#pragma once

#include "util/record/kernel/trace_unit.h"

/* Fails if there is none. */
MUST_CHECK struct error *etm_sinks_check(const struct pmu *pmu);

/* Refuses a target that the event's sink cannot serve, and settles the size of periodic snapshots.
 */
MUST_CHECK struct error *etm_sinks_fit(struct trace_unit *unit, size_t traced_cpus);
