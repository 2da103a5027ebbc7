/* How a software unit's trace goes into a file: as Intel PT or CoreSight would put it there. */
#pragma once

#include "arch/software/unit.h"
#include "util/record/itrace_record.h"

/* Adds the plan's event, called @name. */
struct itrace_record *software_format_create(struct unit *unit, const char *name);
