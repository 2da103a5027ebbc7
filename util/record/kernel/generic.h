/* The events that have one name on every machine. */
#pragma once

#include <linux/perf_event.h>

#include "util/base/common.h"

/* Sets the type and config for a name such as cycles, LLC-load-misses or r01c4, if it is one. */
bool generic_event_find(const char *name, struct perf_event_attr *attr);
