/* Tracepoints, which tracefs lists as events/SYSTEM/NAME. */
#pragma once

#include "util/record/kernel/sysfs.h"

/* Where tracefs is mounted. The error says how to mount it, or to get access. */
MUST_CHECK struct error *tracefs_find(const char *root, char **directory);

struct tracepoint {
	char *name; /* SYSTEM:NAME */
	uint64_t id;
};

struct tracepoint_list {
	ARRAY(struct tracepoint) found;
};

/* Adds the tracepoints that two shell patterns match. It is an error if there is none. */
MUST_CHECK struct error *tracefs_match(const char *root, const char *system, const char *name,
				       struct tracepoint_list *list);
void tracepoint_list_deinit(struct tracepoint_list *list);
