/* Text for people: colours, and lines that keep within a terminal. */
#pragma once

#include "util/analysis/names.h"
#include "util/base/output.h"

#define STYLE_PLAIN "\033[0m"
#define STYLE_BOLD "\033[1m"
#define STYLE_DIM "\033[2m"
#define STYLE_UNDERLINE "\033[4m"
#define STYLE_REVERSE "\033[7m"
#define STYLE_RED "\033[31m"
#define STYLE_GREEN "\033[32m"
#define STYLE_YELLOW "\033[33m"
#define STYLE_CYAN "\033[36m"

struct text_style {
	bool color;
	bool unicode;	    /* bars and cuts may use more than ASCII */
	bool short_names;   /* names are shortened even without a width */
	unsigned int width; /* that lines should keep within, or 0 for any */
};

static inline void output_style(struct output *output, bool color, const char *style)
{
	if (color)
		output_string(output, style);
}

/* In UTF-8. */
static inline bool continues_character(uint8_t byte)
{
	return (byte & 0xc0) == 0x80;
}

/* What stands for the part of a name that is left out. */
static inline const char *style_ellipsis(const struct text_style *style)
{
	return style->unicode ? "…" : "..";
}

/* As escape_text(), but leaves out the middle of what is wider than @width, which is 8 or more. */
size_t output_fitted(struct output *output, const char *text, size_t width,
		     const struct text_style *style);

/* What follows the last slash. */
const char *short_path(const char *path);
