/* Which image an export is of, given its counts. */
#pragma once

#include "util/output/export/export.h"

/* The program, as opposed to a library, that ran the most instructions. NULL if none ran. */
struct image *export_find_program(const struct export_context *export);

/* These fill ->dso and ->binary. */

MUST_CHECK struct error *export_choose_program(struct export_context *export);
/*
 * The image that is the build in the file @name, wherever that was when it was recorded. If there
 * is no such file, the one that was recorded under that name. The file is opened in @files.
 */
MUST_CHECK struct error *export_choose_dso(struct export_context *export, const char *name,
					   struct image_set *files);
