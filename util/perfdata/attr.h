/* A perf_event_attr as any writer stored it, and a name for an event that has none. */
#pragma once

#include "util/base/cursor.h"
#include "util/perfdata/format.h"

/* @bytes are the whole attr, which may be shorter or longer than ours. */
void perfdata_parse_attr(struct cursor bytes, struct perf_event_attr *attr);
/* As perf would name it, with modifiers: "cycles:u". The caller frees it. */
char *perfdata_name_attr(const struct perf_event_attr *attr);
