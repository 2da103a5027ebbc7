#include "util/base/staged_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>

#include "util/base/file.h"
#include "util/base/units.h"

#define DESCRIPTORS "/proc/self/fd"

static char *provisional_name(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);

	return xasprintf("%s/itrace-%d-%" PRIx64 ".part", dirname(copy), gettid(), monotonic_ns());
}

struct error *staged_file_init(struct staged_file *file, const char *path, mode_t mode)
{
	AUTO_FREE char *copy = xstrdup(path);

	*file = (struct staged_file){ .fd = -1 };
	if (!access(DESCRIPTORS, X_OK))
		file->fd = open(dirname(copy), O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
	if (file->fd >= 0)
		return NULL;

	AUTO_FREE char *name = provisional_name(path);

	file->fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (file->fd < 0)
		return error_errno(errno, "cannot create %s", path);
	file->provisional = xstrdup(name);
	return NULL;
}

void staged_file_deinit(struct staged_file *file)
{
	file_close(&file->fd);
	if (file->provisional)
		unlink(file->provisional);
	free(file->provisional);
	file->provisional = NULL;
}

static bool link_descriptor(int fd, const char *name)
{
	char link[sizeof(DESCRIPTORS "/2147483647")];

	snprintf(link, sizeof(link), DESCRIPTORS "/%d", fd);
	return !linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
}

/* A network file system tells of a failed write only when a descriptor of the file is closed. */
static bool is_written(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy >= 0 && !close(copy);
}

struct error *staged_file_publish(struct staged_file *file, const char *path)
{
	if (!is_written(file->fd))
		return error_errno(errno, "cannot write %s", path);
	if (!file->provisional) {
		AUTO_FREE char *name = provisional_name(path);

		if (link_descriptor(file->fd, path))
			return NULL;
		/* Only a rename can replace a file, and that needs a name to start from. */
		if (errno != EEXIST || !link_descriptor(file->fd, name))
			return error_errno(errno, "cannot create %s", path);
		file->provisional = xstrdup(name);
	}
	if (rename(file->provisional, path))
		return error_errno(errno, "cannot create %s", path);
	free(file->provisional);
	file->provisional = NULL;
	return NULL;
}
