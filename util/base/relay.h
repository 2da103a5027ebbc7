/* A thread that writes full buffers to a descriptor, while their owner fills the next ones. */
#pragma once

#include "util/base/common.h"

struct relay;

/* NULL if no thread can be had. */
struct relay *relay_create(int fd, size_t buffer_size);
/* Waits until all is written. Returns the errno of the first failure, or 0. */
int relay_destroy(struct relay *relay);

/*
 * Takes *@buffer, which is from malloc() and holds @size bytes, and replaces it by an empty one.
 * Returns the errno of the first failure so far, or 0.
 */
int relay_swap(struct relay *relay, char **buffer, size_t size);
