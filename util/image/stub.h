/*
 * An image stub is what a stored profile remembers of an image: enough to find its file again, and
 * to give addresses and names where that fails. It has the symbols of the places that were counted,
 * and code only if that is in no file.
 */
#pragma once

#include "util/base/hashmap.h"
#include "util/elf/binary.h"
#include "util/image/image_set.h"

#define IMAGE_STUB_NO_BASE UINT32_MAX

struct image_stub_symbol {
	uint64_t start, size;
	char *name; /* "" for a function that only .eh_frame tells of */
};

/* It owns its strings, and the bytes of its extents. */
struct image_stub {
	char *identity;
	char *path;
	uint32_t base;	      /* for a patch, the index of that stub in the owner's list */
	char *problem, *hint; /* why the image had no code, or NULL */
	struct image_layout layout;
	struct hashmap symbols; /* by ->start */
};

/* An empty stub, or one of @image, without symbols or a base so far. */
void image_stub_init(struct image_stub *stub);
void image_stub_init_from(struct image_stub *stub, struct image *image);
void image_stub_deinit(struct image_stub *stub);

void image_stub_add_symbol(struct image_stub *stub, uint64_t start, uint64_t size,
			   const char *name);
/* Adds what another stub of the same image knows. The order of such calls does not matter. */
void image_stub_absorb(struct image_stub *stub, struct image_stub *other);

/*
 * Adds the image to @set: from its file if that is found, else from @stub, which must outlive the
 * set. The caller sets the ->base of a patch.
 */
struct image *image_stub_open(const struct image_stub *stub, struct image_set *set);
