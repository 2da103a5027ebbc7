/* An image set owns images, and keeps one for each identity. One thread at a time adds to it. */
#pragma once

#include "util/elf/build_id.h"
#include "util/image/image.h"
#include "util/image/locate.h"

struct image_set;

/* Copies @search, which may be NULL. */
struct image_set *image_set_create(const struct image_search *search);
void image_set_destroy(struct image_set *set);

/* With the defaults filled in: ->symfs is "" if there is none. */
const struct image_search *image_set_search(const struct image_set *set);
size_t image_set_count(const struct image_set *set);
struct image *image_set_at(const struct image_set *set, size_t index);

/*
 * These always give an image. If its file is missing or is another build, the image has no code,
 * and image_problem() says so.
 */

/* The file that was recorded as @path. @id may be NULL or empty; then the file found is trusted. */
struct image *image_set_file(struct image_set *set, const char *path, const struct build_id *id);
/* The image that had this ->path and ->identity in another run. */
struct image *image_set_find(struct image_set *set, const char *path, const char *identity);
