/* What sysfs says about each model of CoreSight trace unit. */
#pragma once

#include <linux/perf_event.h>

#define SINK_ID_ETR 0x5e1f0a3c
#define SINK_ID_TRBE0 0x7b0e1d20
#define SINK_ID_TRBE1 0x7b0e1d21

/* Fewer than the PMU's nr_addr_filters, as on most cores. */
#define COMPARATOR_PAIRS 0x4

struct cs_model {
	const char *name;
	const struct attribute_group **pmu_folders;
	const struct attribute_group **cpu_folders; /* null without trace units */
	bool has_trbe;
	bool lacks_counters; /* which timestamps need */
	/* An ETMv3 has its registers, but writes no trace. */
	bool is_silent;
};

const struct cs_model *cs_model_find(const char *name);

/* Links cpuN in the PMU's folder to a device with that CPU's registers. */
int cs_cpu_files_create(struct pmu *pmu, const struct cs_model *model);
void cs_cpu_files_destroy(void);
