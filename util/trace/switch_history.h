/*
 * The switch history says which thread ran on which CPU when. It is built from switch and
 * ITRACE_START records.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/hashmap.h"
#include "util/flow/context.h"
#include "util/perfdata/record.h"

struct switch_history {
	struct hashmap cpus;
	struct hashmap last_residencies; /* by tid */
	ARRAY(struct cpu_residency) residencies;
	bool has_switches;
};

struct cpu_occupant {
	int32_t tid;
	struct cpu_residency residency;
	uint64_t until; /* when the next thread has the CPU, or UINT64_MAX */
};

void switch_history_init(struct switch_history *switches);
void switch_history_deinit(struct switch_history *switches);

/* Records come in time order. Those of other types are ignored. */
void switch_history_take(struct switch_history *switches, const struct perfdata_record *record);

/*
 * Who has @cpu at @time; false if nobody ever does. A CPU belongs to the next thread from the
 * moment that the last one leaves it, because the time in a trace lags.
 */
bool switch_history_find(const struct switch_history *switches, int32_t cpu, uint64_t time,
			 struct cpu_occupant *found);
/* Whether more than one thread ever ran on @cpu. */
bool switch_history_is_shared(const struct switch_history *switches, int32_t cpu);
