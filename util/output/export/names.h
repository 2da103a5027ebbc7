/* What the exports call a function, and where they say that it is. */
#pragma once

#include "util/output/location.h"

/* The line that a function starts on; not that of code inlined there. Zero if it is unknown. */
struct source_line export_symbol_line(struct image *image, const struct symbol *symbol);

/* As escape_text() writes it, and with @replacement for each @separator. A long name is cut. */
ALLOCATOR char *export_plain(const char *name, char separator, char replacement);
