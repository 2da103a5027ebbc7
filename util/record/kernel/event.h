/*
 * Events, as the user names them with -e and --counters, in perf's syntax:
 *
 *	intel_pt/cyc,psb_period=2/u	a PMU with terms, and modifiers
 *	cs_etm/@tmc_etr0/		a sink
 *	cycles:u  cpu-clock/freq=99/	a generic event
 *	r01c4				a raw event of the CPU
 *	sched:sched_*			tracepoints
 *	mem:0x401000/8:w		a hardware breakpoint
 *	{intel_pt//,branch-misses}:u	a group, whose first event leads it
 *
 * Parsing fills in only what the text says. What to sample and when to start is added later.
 */
#pragma once

#include "util/record/plan.h"

/* Adds the events of @text, which commas separate, to the plan as ordinary ones. */
MUST_CHECK struct error *events_parse(struct record_plan *plan, const char *text);
/* The same for one -e. Its filter goes to the events that can have one: tracepoints, trace PMUs. */
MUST_CHECK struct error *events_parse_request(struct record_plan *plan,
					      const struct event_request *request);
