/* Whole reads and writes, and files that are safe to open. @path names the file in errors. */
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include "util/base/buffer.h"
#include "util/base/error.h"

/* Opens a regular file for reading. A FIFO or a device is refused without being opened. */
MUST_CHECK struct error *file_open_regular(const char *path, int *fd, uint64_t *size);
/* Appends all of a regular file, which may be in /proc or /sys, unless it is over @limit bytes. */
MUST_CHECK struct error *file_read_all(const char *path, size_t limit, struct buffer *content);
/* Reads exactly @size bytes; the end of the file is an error. */
MUST_CHECK struct error *file_read_at(int fd, const char *path, void *bytes, size_t size,
				      uint64_t offset);
MUST_CHECK struct error *file_write_all(int fd, const char *path, const void *bytes, size_t size);
/* $TMPDIR, or else /tmp. */
const char *file_temporary_directory(void);
/* A file without a name, in that directory. It goes away when it is closed. */
MUST_CHECK struct error *file_create_temporary(int *fd);
/* The descriptor that the name of an output stands for, as "-" and /dev/fd/3 do, or else -1. */
int file_named_descriptor(const char *path);
/* Creates a directory and its missing parents. */
MUST_CHECK struct error *file_make_directories(const char *path, mode_t mode);
/* Raises the limit on open files as far as it goes. */
void file_allow_many(void);

static inline void file_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* Closes the descriptor, unless it is -1, when it goes out of scope. */
#define AUTO_CLOSE CLEANUP(file_close)
