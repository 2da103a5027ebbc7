/* Which thread ran on which CPU when, from context switches and ITRACE_START records. */
#pragma once

#include "util/base/table.h"
#include "util/flow/context.h"
#include "util/perfdata/record.h"

struct schedule {
	struct table cpus;
	struct table last_stays; /* by tid */
	ARRAY(struct stay) stays;
};

struct scheduled {
	int32_t tid;
	struct stay stay;
	uint64_t since;
	uint64_t until; /* when the next thread has the CPU, or UINT64_MAX */
};

void schedule_init(struct schedule *schedule);
void schedule_deinit(struct schedule *schedule);

/* Records come in time order. Those of other types are ignored. */
void schedule_take(struct schedule *schedule, const struct perfdata_record *record);

/*
 * Who has @cpu at @time; false if nobody ever does. A CPU belongs to the next thread from the
 * moment that the last one leaves it, because the time in a trace lags.
 */
bool schedule_find(const struct schedule *schedule, int32_t cpu, uint64_t time,
		   struct scheduled *found);
/* The one thread that ever ran on @cpu, or FLOW_NO_TID. */
int32_t schedule_only_thread(const struct schedule *schedule, int32_t cpu);
