/* The writers of the formats, and what they share. */
#pragma once

#include "util/output/export/export.h"

struct error *autofdo_write(const struct export_context *export);
struct error *bolt_write(const struct export_context *export);
struct error *callgrind_write(const struct export_context *export);
struct error *folded_write(const struct export_context *export);
struct error *lcov_write(const struct export_context *export);
struct error *llvm_write(const struct export_context *export);
struct error *perfetto_write(const struct export_context *export);
struct error *pprof_write(const struct export_context *export);

/* @image may be NULL. */
static inline bool export_has_image(const struct export_context *export, const struct image *image)
{
	return !export->dso || (image && image->base == export->dso);
}

/* Where to read the addresses and lines of @image. */
static inline struct image *export_readable(const struct export_context *export,
					    struct image *image)
{
	return image->base == export->dso ? export->binary : image;
}
