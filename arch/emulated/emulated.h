/*
 * The emulated trace unit, for machines without trace hardware.
 *
 * The command runs under QEMU's user mode with a plugin, in plugin/, that writes real Intel PT or
 * ETMv4 into a ring for each thread. protocol.h has what the plugin and the recorder share.
 */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/source.h"

/* Gives the path of the QEMU for @machine, "x86_64" or "aarch64", if it works with the plugin. */
MUST_CHECK struct error *emulated_check(const char *machine, char **qemu);
/* Why the plan's workload cannot be emulated here, or NULL. */
MUST_CHECK struct error *emulated_probe(const struct record_plan *plan);
/* For a plan with a workload and one event string, "emulated/TERMS/". */
MUST_CHECK struct error *emulated_create(struct record_plan *plan, struct event_source **source,
					 struct itrace_record **format);
