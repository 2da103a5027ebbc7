#include "util/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "util/base/units.h"

#define READ_STEP (64 * KIB)

struct error *file_open_regular(const char *path, int *fd, uint64_t *size)
{
	struct stat status;

	*fd = -1;
	if (stat(path, &status))
		return error_errno(errno, "cannot open %s", path);
	if (S_ISREG(status.st_mode)) {
		/* The name may have come to mean another file, so do not block, and look again. */
		*fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
		if (*fd < 0)
			return error_errno(errno, "cannot open %s", path);
		if (!fstat(*fd, &status) && S_ISREG(status.st_mode)) {
			*size = status.st_size;
			return NULL;
		}
		file_close(fd);
	}
	return error_create("cannot open %s: not a regular file", path);
}

struct error *file_read_all(const char *path, size_t limit, struct buffer *content)
{
	AUTO_CLOSE int fd = -1;
	uint64_t size = 0;

	TRY(file_open_regular(path, &fd, &size));
	/* A file in /proc has no size, and another one may grow. */
	for (size_t start = content->size; max_u64(size, content->size - start) <= limit;) {
		ssize_t got = read(fd, buffer_extend(content, READ_STEP), READ_STEP);

		content->size -= READ_STEP - (got < 0 ? 0 : got);
		if (!got)
			return NULL;
		if (got < 0 && errno != EINTR)
			return error_errno(errno, "cannot read %s", path);
	}
	return error_create("cannot read %s: it is over the limit of %zu bytes", path, limit);
}

struct error *file_read_at(int fd, const char *path, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, (char *)bytes + done, size - done, offset + done);

		if (got > 0)
			done += got;
		else if (!got)
			return error_at(path, offset + done, "the file ends early");
		else if (errno != EINTR)
			return error_errno(errno, "cannot read %s", path);
	}
	return NULL;
}

struct error *file_write_all(int fd, const char *path, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, (const char *)bytes + done, size - done);

		if (written >= 0)
			done += written;
		else if (errno != EINTR)
			return error_errno(errno, "cannot write %s", path);
	}
	return NULL;
}

const char *file_temporary_directory(void)
{
	const char *directory = getenv("TMPDIR");

	return directory && *directory ? directory : "/tmp";
}

struct error *file_create_temporary(int *fd)
{
	const char *directory = file_temporary_directory();

	*fd = open(directory, O_RDWR | O_TMPFILE | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (*fd >= 0)
		return NULL;

	AUTO_FREE char *path = xasprintf("%s/itrace-XXXXXX", directory);

	*fd = mkostemp(path, O_CLOEXEC);
	if (*fd < 0)
		return error_hint(error_errno(errno, "cannot create a file in %s", directory),
				  "set TMPDIR to a writable directory");
	unlink(path);
	return NULL;
}

int file_named_descriptor(const char *path)
{
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };
	uint64_t number;

	if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
		return STDOUT_FILENO;
	if (!strcmp(path, "/dev/stderr"))
		return STDERR_FILENO;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		if (!starts_with(path, folders[i]))
			continue;

		const char *digits = path + strlen(folders[i]);

		if (scan_fixed_point(&digits, 1, &number) && !*digits && number <= INT_MAX)
			return number;
	}
	return -1;
}

struct error *file_make_directories(const char *path, mode_t mode)
{
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');

		AUTO_FREE char *parent = xstrndup(path, end - path);

		if (mkdir(parent, mode) && errno != EEXIST)
			return error_errno(errno, "cannot create %s", parent);
	}
	return NULL;
}

void file_allow_many(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
