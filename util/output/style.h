/* Colours on a terminal. */
#pragma once

#include "util/base/output.h"

#define STYLE_PLAIN "\033[0m"
#define STYLE_BOLD "\033[1m"
#define STYLE_DIM "\033[2m"
#define STYLE_RED "\033[31m"
#define STYLE_GREEN "\033[32m"
#define STYLE_YELLOW "\033[33m"
#define STYLE_CYAN "\033[36m"

static inline void output_style(struct output *output, bool color, const char *style)
{
	if (color)
		output_string(output, style);
}
