/* Files: safe opening, whole reads and writes, staging, text. @path names the file in errors. */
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

/*
 * A file that gets its name only when it is whole, so a failure leaves an earlier one as it was.
 *
 * Until then it has no name, and goes away however the process ends. Only where the file system
 * cannot do that, or without /proc, does it have a provisional name, which SIGKILL leaves behind.
 */

struct staged_file {
	int fd;		   /* for reading and writing, or -1 */
	char *provisional; /* its name so far, or NULL */
};

/* Creates it in the directory of @path. The umask narrows @mode. A failure leaves ->fd at -1. */
MUST_CHECK struct error *staged_file_init(struct staged_file *file, const char *path, mode_t mode);
/* Closes it, and removes it unless it was published. */
void staged_file_deinit(struct staged_file *file);

/* Names it @path, and leaves it open. What had that name, be it a symbolic link, is replaced. */
MUST_CHECK struct error *staged_file_publish(struct staged_file *file, const char *path);

/* Text files as editors and other systems save them: with any line ends, padding, or as UTF-16. */

/* As file_read_all(), but leaves UTF-8 without a byte order mark. */
MUST_CHECK struct error *text_read_file(const char *path, size_t limit, struct buffer *content);

/* Cuts off the white space around @text, in place. */
char *text_trim(char *text);
/* Takes the next line that is not blank from *@rest, trimmed in place. NULL at the end. */
char *text_next_line(char **rest);
