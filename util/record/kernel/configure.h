/*
 * Completes a plan for the kernel: what each event samples and when it starts, and the side-band.
 *
 * The side-band comes from dummy events of its own, because it must go on while the trace is
 * stopped for a snapshot, by a full ring or by the user.
 */
#pragma once

#include "util/record/kernel/limits.h"
#include "util/record/kernel/target.h"

/* Appends a side-band event that reports nothing yet. */
struct record_event *configure_add_dummy(struct record_plan *plan);

/*
 * Asks for context switches, which tie the trace of a CPU to threads. Those of whole CPUs are
 * better, as they name the next thread too, so it takes them if that is allowed.
 */
void configure_switches(struct record_plan *plan, const struct target *target,
			const struct limits *limits);

/* Call it after the format's recording_options(). The plan's last event then tracks tasks. */
MUST_CHECK struct error *configure_events(struct record_plan *plan, const struct target *target,
					  const struct limits *limits);

/* Whether an event sees kernel code. */
bool plan_covers_kernel(const struct record_plan *plan);
