/*
 * Hashes images and copies them into the build-id cache, on a thread of its own.
 *
 * A large program can take a second to read, and a trace ring is full in a few hundredths.
 */
#pragma once

#include "util/base/error.h"
#include "util/elf/build_id.h"

struct image_saver;

/* With a NULL @cache it only hashes. */
struct image_saver *image_saver_create(const char *cache);
/* Drops what has not been begun. */
void image_saver_destroy(struct image_saver *saver);

/* Takes over @fd. @code_hash is 0 unless the file is to be told from others of its build id. */
void image_saver_add_file(struct image_saver *saver, const char *path, const struct build_id *id,
			  uint64_t code_hash, int fd);
void image_saver_add_bytes(struct image_saver *saver, const char *name, const struct build_id *id,
			   const void *bytes, size_t size);
/* Hashes its code or, if @id is empty, all of it. Returns a ticket, never 0. */
size_t image_saver_add_unhashed(struct image_saver *saver, const char *path,
				const struct build_id *id, int fd);

/* Returns whether the hash is known; with @wait it always is. */
bool image_saver_find_hash(struct image_saver *saver, size_t ticket, bool wait, uint64_t *hash);
/* Waits until all is saved. */
void image_saver_wait(struct image_saver *saver);
/* The first failure to save, once. Nothing is saved after it. */
MUST_CHECK struct error *image_saver_take_error(struct image_saver *saver);
