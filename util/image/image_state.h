/* The inside of an image, for the files that implement its kinds. */
#pragma once

#include <pthread.h>

#include "util/image/binary.h"
#include "util/image/layout.h"
#include "util/image/search.h"
#include "util/image/symbol_table.h"

struct image_state;
struct lines;

/* Each hook is called once, under the image's lock, and may be NULL. */
struct image_kind {
	/* Sets ->layout and, if there is a file, ->binary. An error says why there is no code. */
	struct error *(*open)(struct image_state *state);
	/* Adds to ->symbols. Without it, a patch has the symbols of its base. */
	void (*collect_symbols)(struct image_state *state);
};

/* The parts that are loaded at their first use. Each needs those before it. */
enum image_stage {
	STAGE_NOTHING,
	STAGE_CODE,
	STAGE_SYMBOLS,
};

struct image_state {
	struct image image;
	const struct image_kind *kind;
	const struct image_search *search;
	struct build_id build_id;  /* as recorded */
	ARRAY(char *) other_paths; /* that the same build was recorded under */
	void *detail;		   /* the kind's own: one allocation, or NULL */

	pthread_mutex_t lock; /* also covers every call of libelf and libdw for this image */
	_Atomic enum image_stage stage;
	struct error *problem;
	struct layout layout;
	uint8_t *memory; /* code that was read from kcore */
	struct binary *binary;
	struct binary *debug;
	struct symbol_table symbols;
	struct lines *lines;
};

static inline struct image_state *image_state(struct image *image)
{
	return container_of(image, struct image_state, image);
}

struct image_state *image_state_create(const struct image_kind *kind, const char *path,
				       const char *identity);
void image_state_destroy(struct image_state *state);

/* Adds the symbols of ->binary and ->debug. */
void image_state_collect_elf_symbols(struct image_state *state);
/* Corrects the code in memory, where the recording knows better than the file. */
void image_overwrite(struct image *image, uint64_t offset, const void *bytes, size_t size);
