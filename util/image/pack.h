/*
 * Lists what another machine needs in order to have the same images. The names make up a tree
 * that serves as a symfs, with a build-id cache in its .debug.
 */
#pragma once

#include "util/image/image_set.h"

struct packer {
	bool with_debug_files;
	bool with_kernel;
	/* @names, which end with NULL, are all for the same content. */
	struct error *(*take)(void *context, const char *const *names, const void *bytes,
			      size_t size);
	/* Hears of an image that is left out. */
	void (*miss)(void *context, const struct image *image, const char *reason);
	void *context;
};

MUST_CHECK struct error *image_set_pack(struct image_set *set, const struct packer *packer);
