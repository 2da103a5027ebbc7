/* How the emulated unit's trace goes into a file: as Intel PT or as CoreSight would put it there.
 */
#pragma once

#include "arch/emulated/unit.h"
#include "util/record/itrace_record.h"

/* Adds the plan's event, called @name. */
struct itrace_record *emulated_format_create(struct unit *unit, const char *name);
