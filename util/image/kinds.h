/*
 * The inside of util/image: the state of an image, and the kinds that only the machine makes. Like
 * those of image_set.h, each function gives the set's one image with that identity.
 */
#pragma once

#include <pthread.h>

#include "util/base/hashmap.h"
#include "util/elf/binary.h"
#include "util/elf/symbol_table.h"
#include "util/image/image_set.h"
#include "util/image/locate.h"

/*
 * The functions of an image that have no symbol. Unwind information gives most of them exactly. In
 * the code that is left, one starts wherever the trace showed a call to, and is taken to reach up
 * to the next function of any kind.
 */

struct unnamed_functions {
	struct symbol_table unwound;
	struct hashmap entries; /* the offsets that were called */
	/* Built from ->entries at first use. Older tables stay: their symbols may be in use. */
	_Atomic(struct symbol_table *) called;
	ARRAY(struct symbol_table *) tables;
};

struct frame_table;
struct image_state;
struct lines;

/* Each hook is called once, under the image's lock, and may be NULL. */
struct image_kind {
	/* Sets ->layout and, if there is a file, ->binary. An error says why there is no code. */
	struct error *(*open)(struct image_state *state);
	/* Adds to ->symbols. Without it, a patch has the symbols of its base. */
	void (*collect_symbols)(struct image_state *state);
	/* Adds to ->unnamed.unwound. */
	void (*collect_unnamed)(struct image_state *state);
};

/* The parts that are loaded at their first use. Each needs those before it. */
enum image_stage {
	STAGE_NOTHING,
	STAGE_CODE,
	STAGE_SYMBOLS,
	STAGE_UNNAMED,
};

struct image_state {
	struct image image;
	const struct image_kind *kind;
	const struct image_search *search;
	struct build_id build_id;    /* as recorded */
	uint64_t code_hash, changed; /* as recorded, or 0; see util/elf/build_id.h */
	ARRAY(char *) other_paths;   /* that the same build was recorded under */
	void *detail;		     /* the kind's own: one allocation, or NULL */

	pthread_mutex_t lock; /* also covers every call of libelf and libdw for this image */
	_Atomic enum image_stage stage;
	struct error *problem;
	struct image_layout layout;
	uint8_t *memory; /* code that was read from kcore */
	struct binary *binary;
	struct binary *debug;
	struct binary *mini_debug;
	struct symbol_table symbols;
	struct error *symbol_problem; /* why a source of symbols could not be read */
	struct unnamed_functions unnamed;
	struct lines *lines;
	struct frame_table *frames;
};

static inline struct image_state *image_state(struct image *image)
{
	return container_of(image, struct image_state, image);
}

struct image_state *image_state_create(const struct image_kind *kind, const char *path,
				       const char *identity);
void image_state_destroy(struct image_state *state);

/* Its named symbols, which for a patch may be those of its base. */
const struct symbol_table *image_symbol_table(struct image *image);
/* Adds the symbols of ->binary and ->debug. */
void image_state_collect_elf_symbols(struct image_state *state);
/* Corrects the code in memory, where the recording knows better than the file. */
void image_overwrite(struct image *image, uint64_t offset, const void *bytes, size_t size);

/* What the identity of an image is made from. */
enum identity_form {
	IDENTITY_BUILD_ID,
	IDENTITY_HASH,
	IDENTITY_NAME,
};

struct image_identity {
	uint8_t form;
	struct build_id bytes; /* the build id, or a hash of the content or of the name */
};

struct image_identity identity_of_hash(uint64_t hash);
/* By @id, unless that is NULL or empty. */
struct image_identity identity_of_file(const char *path, const struct build_id *id);
/* From an image's ->identity and ->path. */
struct image_identity identity_parse(const char *text, const char *path);

/* NULL if the set has no such image. */
struct image *image_set_lookup(const struct image_set *set, const struct image_identity *identity);
/* Finds or adds an image. *@added says whether it is new, so that its ->detail is still to set. */
struct image_state *image_set_intern(struct image_set *set, const struct image_kind *kind,
				     const char *path, const struct image_identity *identity,
				     bool *added);
struct kernel *image_set_kernel(const struct image_set *set);

/* file_image.c */

struct image_identity identity_of_binary(const struct binary *binary);
/* Takes over @binary, which is the file that is called @path. */
struct image *image_of_binary(struct image_set *set, const char *path, struct binary *binary);
/* The same, but @code says which of its bytes are code, whatever they look like, and where. */
struct image *image_of_dump(struct image_set *set, const char *path, struct binary *binary,
			    struct image_extent code);
/* The file with that build id and, unless it is 0, that code hash. It had the ctime @changed. */
struct image *image_of_build(struct image_set *set, const char *path, const struct build_id *id,
			     uint64_t code_hash, uint64_t changed);
/* The file without a build id that was recorded as @path, and had that hash as its @identity. */
struct image *image_of_content(struct image_set *set, const char *path,
			       const struct image_identity *identity);
/* It has no code; @problem, which it takes over, says why. */
struct image *image_of_nothing(struct image_set *set, const char *path,
			       const struct image_identity *identity, struct error *problem);

/* The anonymous memory of a process. It has the symbols of its perf map file, but no code. */
struct image *image_of_anonymous(struct image_set *set, int32_t pid);
bool image_is_anonymous(struct image *image);
/* Copies @bytes, which lie at @offset in @base. They are one function if @name is not NULL. */
struct image *image_of_patch(struct image_set *set, struct image *base, uint64_t offset,
			     const void *bytes, size_t size, const char *name);
/* That @name, or NULL for any other image. */
const char *image_patch_name(struct image *image);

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
