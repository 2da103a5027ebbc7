/*
 * A sketch is what a stored profile remembers of an image: enough to find its file again, and to
 * give addresses and names where that fails. It has the symbols of the places that were noted, and
 * code only if that is in no file.
 */
#pragma once

#include "util/base/table.h"
#include "util/image/image_set.h"
#include "util/image/layout.h"

#define SKETCH_NO_BASE UINT32_MAX

struct sketch_symbol {
	uint64_t start, size;
	char *name;
};

/* It owns its strings, and the bytes of its extents. */
struct sketch {
	char *identity;
	char *path;
	uint32_t base;	      /* for a patch, the index of that sketch in the owner's list */
	char *problem, *hint; /* why the image had no code, or NULL */
	struct layout layout;
	struct table symbols; /* by ->start */
};

/* An empty sketch, or one of @image, without symbols or a base so far. */
void sketch_init(struct sketch *sketch);
void sketch_init_from(struct sketch *sketch, struct image *image);
void sketch_deinit(struct sketch *sketch);

void sketch_add_symbol(struct sketch *sketch, uint64_t start, uint64_t size, const char *name);
/* Adds what another sketch of the same image knows. The order of such calls does not matter. */
void sketch_absorb(struct sketch *sketch, struct sketch *other);

/*
 * Adds the image to @set: from its file if that is found, else from @sketch, which must outlive the
 * set. The caller sets the ->base of a patch.
 */
struct image *sketch_recall(const struct sketch *sketch, struct image_set *set);
