/* Turns the event "native/TERMS/" or "emulated/TERMS/" into a source and a format. */
#pragma once

#include "arch/software/unit.h"
#include "util/record/itrace_record.h"

/* Why the unit cannot trace the plan's target here, or NULL. */
MUST_CHECK struct error *software_probe(const struct unit_ops *ops, struct record_plan *plan);
/* For a plan whose event strings name the unit. */
MUST_CHECK struct error *software_create(const struct unit_ops *ops, struct record_plan *plan,
					 struct event_source **source,
					 struct itrace_record **format);
