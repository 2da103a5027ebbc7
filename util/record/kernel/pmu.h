/*
 * A PMU, as sysfs describes it.
 *
 * A PMU is whatever offers events to perf_event_open(): the CPU's counters, a trace unit, the
 * uprobe code. Its folder gives the number for attr.type, and under format/ the bits of the
 * attr's config words that each term, such as mtc_period, stands for.
 */
#pragma once

#include "util/record/kernel/sysfs.h"

/* attr.config, config1, config2 and config3. */
#define PMU_CONFIG_WORDS 4

struct pmu_field {
	char *name;
	unsigned int word;
	uint64_t mask; /* need not be contiguous */
};

struct pmu {
	char *name;
	char *directory;
	uint32_t type;
	ARRAY(struct pmu_field) fields;
	struct id_list cpus; /* empty if it serves all */
};

struct pmu_set {
	ARRAY(struct pmu *) pmus;
};

void pmu_list(const char *root, struct name_list *names);
bool pmu_exists(const char *root, const char *name);

/* NULL if there is no such PMU. */
struct pmu *pmu_open(const char *root, const char *name);
void pmu_close(struct pmu *pmu);

/* Opens the PMUs of the CPU's own counters if there are several: one for each kind of core. */
void pmu_find_hybrid_cores(const char *root, struct pmu_set *cores);
void pmu_set_deinit(struct pmu_set *set);

/* Says why this machine has no PMU called @name, and what would give it one. */
ERROR_RESULT struct error *pmu_explain_missing(const char *root, const char *name);

/* NULL if the PMU has no such term. */
const struct pmu_field *pmu_field(const struct pmu *pmu, const char *name);
/* The bits of a term, or 0 if the PMU does not have it. */
uint64_t pmu_mask(const struct pmu *pmu, const char *name);
/* A file of caps/, which holds hexadecimal, or 0. */
uint64_t pmu_capability(const struct pmu *pmu, const char *name);

/* False for a CPU of the other kind on a hybrid machine, or one without a trace unit. */
bool pmu_serves_cpu(const struct pmu *pmu, int cpu);

/* Spread a value over the bits of @mask, and gather it from them. */
uint64_t bits_deposit(uint64_t value, uint64_t mask);
uint64_t bits_extract(uint64_t word, uint64_t mask);

static inline void pmu_close_pointer(struct pmu **pmu)
{
	pmu_close(*pmu);
}

#define AUTO_PMU CLEANUP(pmu_close_pointer)
