/*
 * A file that gets its name only when it is whole, so a failure leaves an earlier one as it was.
 *
 * Until then it has no name, and goes away however the process ends. Only where the file system
 * cannot do that, or without /proc, does it have a provisional name, which SIGKILL leaves behind.
 */
#pragma once

#include <sys/types.h>

#include "util/base/error.h"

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
