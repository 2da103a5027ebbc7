/* The writers of the formats, and what they share. */
#pragma once

#include "util/output/export/export.h"

struct error *autofdo_write(const struct export *export);
struct error *bolt_write(const struct export *export);
struct error *callgrind_write(const struct export *export);
struct error *folded_write(const struct export *export);
struct error *lcov_write(const struct export *export);
struct error *llvm_write(const struct export *export);
struct error *perfetto_write(const struct export *export);
struct error *pprof_write(const struct export *export);

/* @image may be NULL. */
static inline bool export_has_image(const struct export *export, const struct image *image)
{
	return !export->dso || (image && image->base == export->dso);
}

/* Where to read the addresses and lines of @image. */
static inline struct image *export_readable(const struct export *export, struct image *image)
{
	return image->base == export->dso ? export->binary : image;
}

/* The line that a function starts on; not that of code inlined there. Zero if it is unknown. */
struct source_line export_symbol_line(struct image *image, const struct symbol *symbol);

/* The caller frees these two. */

/* As escape_text() writes it, and with @replacement for each @separator. A long name is cut. */
char *export_plain(const char *name, char separator, char replacement);
/* A function's name, or "[IMAGE]" for the code of an image that has none. Not yet made plain. */
char *export_label(const struct function *function);
