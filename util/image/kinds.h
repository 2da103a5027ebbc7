/*
 * The kinds of image that only the machine makes. Like those of image_set.h, each function gives
 * the set's one image with that identity.
 */
#pragma once

#include "util/image/image_set.h"
#include "util/image/image_state.h"

/* What the identity of an image is made from. */
enum identity_form {
	IDENTITY_BUILD_ID,
	IDENTITY_HASH,
	IDENTITY_NAME,
};

struct identity {
	uint8_t form;
	struct build_id bytes; /* the build id, or a hash of the content or of the name */
};

struct identity identity_of_hash(uint64_t hash);
/* By @id, unless that is NULL or empty. */
struct identity identity_of_file(const char *path, const struct build_id *id);
/* From an image's ->identity and ->path. */
struct identity identity_parse(const char *text, const char *path);

/* NULL if the set has no such image. */
struct image *image_set_lookup(const struct image_set *set, const struct identity *identity);
/* Finds or adds an image. *@added says whether it is new, so that its ->detail is still to set. */
struct image_state *image_set_intern(struct image_set *set, const struct image_kind *kind,
				     const char *path, const struct identity *identity,
				     bool *added);
struct kernel *image_set_kernel(const struct image_set *set);

/* file_image.c */

struct identity identity_of_binary(const struct binary *binary);
/* Takes over @binary, which is the file that is called @path. */
struct image *image_of_binary(struct image_set *set, const char *path, struct binary *binary);
/* The same, but @code says which of its bytes are code, whatever they look like, and where. */
struct image *image_of_dump(struct image_set *set, const char *path, struct binary *binary,
			    struct extent code);
/* The file without a build id that was recorded as @path, and had that hash as its @identity. */
struct image *image_of_content(struct image_set *set, const char *path,
			       const struct identity *identity);
/* It has no code; @problem, which it takes over, says why. */
struct image *image_of_nothing(struct image_set *set, const char *path,
			       const struct identity *identity, struct error *problem);

/* memory_image.c */

/* The anonymous memory of a process. It has the symbols of its perf map file, but no code. */
struct image *image_of_anonymous(struct image_set *set, int32_t pid);
bool image_is_anonymous(struct image *image);
/* Copies @bytes, which lie at @offset in @base. They are one function if @name is not NULL. */
struct image *image_of_patch(struct image_set *set, struct image *base, uint64_t offset,
			     const void *bytes, size_t size, const char *name);

/* kernel_image.c; @start and @size are where each one was in the traced kernel, or 0. */

/* @anchor is the symbol at @start. */
struct image *image_of_kernel(struct image_set *set, const struct build_id *id, const char *anchor,
			      uint64_t start, uint64_t size);
/* A module, or any other part of the kernel's memory. */
struct image *image_of_module(struct image_set *set, const char *path, const struct build_id *id,
			      uint64_t start, uint64_t size);
/* A BPF program or a trampoline. */
struct image *image_of_kernel_symbol(struct image_set *set, const char *name, uint64_t start,
				     uint64_t size);
/* The @start of one of these; 0 for any other image. */
uint64_t image_kernel_address(struct image *image);
