/* The trace units of the cs_etm PMU, from the registers that sysfs shows under cpuN/. */
#pragma once

#include "util/etm/info.h"
#include "util/record/kernel/pmu.h"

/* Adds the unit of @cpu, if it has one. Its configuration is left 0. */
void etm_units_add(struct etm_info *info, const struct pmu *pmu, int cpu);

/* How many of a resource, such as nr_cntr, the poorest unit has. UINT64_MAX if none says. */
uint64_t etm_units_fewest(const struct etm_info *info, const struct pmu *pmu, const char *resource);

bool etm_unit_is_v3(const struct etm_unit *unit);
/* Whether it is known to have the feature behind timestamp, contextid1, retstack or the like. */
bool etm_unit_supports(const struct etm_unit *unit, uint64_t attr_bit);

/*
 * Takes the trace ids that the kernel has announced: @ids has one for each unit, or 0. Readers that
 * know no HW_ID records need ids that differ, so those that only differ by sink are left to them.
 */
void etm_units_adopt_ids(struct etm_info *info, const uint8_t *ids);
