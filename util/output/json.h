/* Values in JSON. Each follows a @prefix, such as a comma and a key, which is written as it is. */
#pragma once

#include "util/base/escape.h"

static inline const char *json_bool(bool value)
{
	return value ? "true" : "false";
}

/* @value if it is @known, else null. */
static inline void json_number(struct output *output, const char *prefix, bool known,
			       uint64_t value)
{
	output_string(output, prefix);
	if (known)
		output_decimal(output, value, 0);
	else
		output_string(output, "null");
}

/* null for NULL. */
static inline void json_text(struct output *output, const char *prefix, const char *text)
{
	output_string(output, prefix);
	escape_json(output, text);
}
