/* What the exports call a function, and where they say that it is. */
#pragma once

#include "util/profile/function.h"

/* The line that a function starts on; not that of code inlined there. Zero if it is unknown. */
struct source_line export_symbol_line(struct image *image, const struct symbol *symbol);

/* The caller frees these two. */

/* As escape_text() writes it, and with @replacement for each @separator. A long name is cut. */
char *export_plain(const char *name, char separator, char replacement);
/* A function's name, or "[IMAGE]" for the code of an image that has none. Not yet made plain. */
char *export_label(const struct function *function);
