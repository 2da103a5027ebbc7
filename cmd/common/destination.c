#include "cmd/common/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/base/memory.h"

#define FILE_MODE 0666

static bool is_standard_output(const char *path)
{
	return !strcmp(path, "-");
}

struct error *destination_check(const char *path, bool is_binary, const char *input)
{
	struct stat written, source;

	if (is_standard_output(path) && is_binary && isatty(STDOUT_FILENO))
		return error_hint(error_usage("will not write binary data to a terminal"),
				  "name a file with -o FILE");
	if (!is_standard_output(path) && input && !stat(path, &written) && !stat(input, &source) &&
	    written.st_dev == source.st_dev && written.st_ino == source.st_ino)
		return error_usage("-o %s would overwrite the input", path);
	return NULL;
}

/* With the permissions of the file that it will replace, or else of a new one. */
static int destination_stage(struct destination *destination, const struct stat *earlier)
{
	mode_t mask = umask(0);

	umask(mask);
	destination->staging = xasprintf("%s.XXXXXX", destination->path);

	int fd = mkostemp(destination->staging, O_CLOEXEC);

	if (fd >= 0)
		fchmod(fd, FILE_MODE & (earlier ? earlier->st_mode : ~mask));
	return fd;
}

struct error *destination_open(struct destination *destination, const char *path)
{
	struct stat earlier;

	*destination = (struct destination){ .path = path };
	if (is_standard_output(path)) {
		output_open(&destination->output, STDOUT_FILENO, "standard output");
		return NULL;
	}

	bool exists = !lstat(path, &earlier);
	int fd =
		exists && !S_ISREG(earlier.st_mode) ?
			open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, FILE_MODE) :
			destination_stage(destination, exists ? &earlier : NULL);

	if (fd < 0) {
		struct error *error = error_errno(errno, "cannot create %s", path);

		free(destination->staging);
		return error;
	}
	output_open(&destination->output, fd, path);
	return NULL;
}

struct error *destination_close(struct destination *destination, struct error *error)
{
	AUTO_FREE char *staging = destination->staging;
	const char *path = destination->path;

	error = error_first(error, output_close(&destination->output));
	if (!is_standard_output(path) && close(destination->output.fd) && !error)
		error = error_errno(errno, "cannot write %s", path);
	if (staging && !error && rename(staging, path))
		error = error_errno(errno, "cannot write %s", path);
	if (staging && error)
		unlink(staging);
	return error;
}
