/* The roster says which thread ran on which CPU when, from switch and ITRACE_START records. */
#pragma once

#include "util/base/array.h"
#include "util/base/table.h"
#include "util/flow/context.h"
#include "util/perfdata/record.h"

struct roster {
	struct table cpus;
	struct table last_stays; /* by tid */
	ARRAY(struct stay) stays;
	bool has_switches;
};

struct roster_entry {
	int32_t tid;
	struct stay stay;
	uint64_t until; /* when the next thread has the CPU, or UINT64_MAX */
};

void roster_init(struct roster *roster);
void roster_deinit(struct roster *roster);

/* Records come in time order. Those of other types are ignored. */
void roster_take(struct roster *roster, const struct perfdata_record *record);

/*
 * Who has @cpu at @time; false if nobody ever does. A CPU belongs to the next thread from the
 * moment that the last one leaves it, because the time in a trace lags.
 */
bool roster_find(const struct roster *roster, int32_t cpu, uint64_t time,
		 struct roster_entry *found);
/* Whether more than one thread ever ran on @cpu. */
bool roster_is_shared(const struct roster *roster, int32_t cpu);
