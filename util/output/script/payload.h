/* The values in the payload of a power event. */
#pragma once

#include "util/output/script/line.h"
#include "util/session/session.h"

#define MAX_PAYLOAD_VALUES 3

struct payload_value {
	const char *name; /* NULL after the last */
	unsigned int value;
};

struct payload_values {
	struct payload_value items[MAX_PAYLOAD_VALUES + 1];
};

/* In the order in which perf prints them. Other kinds of lines have none. */
struct payload_values payload_values(const struct line *line, const struct trace_facts *facts);
