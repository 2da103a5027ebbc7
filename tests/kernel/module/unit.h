/*
 * What the two trace units share. Everything that touches a unit's per-CPU state runs on that CPU
 * with interrupts off.
 */
#pragma once

#include <linux/device.h>
#include <linux/perf_event.h>

#include "output.h"
#include "spell.h"

struct unit {
	int (*create)(const char *model);
	void (*destroy)(void);
	/* As SPELL_TRACE, while the unit is tracing. */
	int (*trace)(const struct spell_request *request);
};

extern const struct unit intel_pt_unit, cs_etm_unit;

/* As SPELL_SET_VMX. */
void intel_pt_set_vmx(bool on);

/* This CPU's. */
struct output *unit_output(void);
bool unit_is_tracing(void);

/* As SPELL_COUNT_READS. */
extern atomic_t unit_reads;

/* The routine has two conditional branches for each bit. */
#define SPELL_BRANCHES (2 * SPELL_BITS)
bool spell_branch_is_taken(u32 number, unsigned int branch);

/* Whether the event's privilege levels and address ranges let it see a routine. */
bool unit_event_sees(struct perf_event *event, u64 routine);

/* Adds to a PMU what is the same for both units, and registers it. */
int unit_register(struct pmu *pmu, const char *name);

/* The address of a kernel function that is not exported to modules, or null. */
void *unit_find_function(const char *name);

/* A sysfs file with fixed text, and a folder of such files. */
ssize_t unit_show_text(struct device *device, struct device_attribute *attribute, char *buffer);
#define TEXT_FILE(file, text) \
	(&(struct dev_ext_attribute){ { { file, 0444 }, unit_show_text }, text }.attr.attr)
#define FOLDER(folder, ...)                               \
	(&(const struct attribute_group){ .name = folder, \
					  .attrs = (struct attribute *[]){ __VA_ARGS__, NULL } })
