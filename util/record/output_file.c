#include "util/record/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "util/base/file.h"
#include "util/base/units.h"

#define FILE_MODE 0600
#define DATA_NAME "data"
#define KCORE_DIRECTORY_NAME "kcore_dir"
#define READER_POLL_MS 10
#define STAMPS_PER_SECOND 100

static struct error *refuse(const struct output_file *file, int errnum)
{
	return error_errno(errnum, "cannot write %s", file->path);
}

bool output_path_is_stdout(const char *path)
{
	return file_named_descriptor(path) == STDOUT_FILENO;
}

/* Signals are blocked, so a blocking open() of a FIFO could not be interrupted. */
static int open_special(const char *path, bool is_fifo, int cancel_fd)
{
	struct pollfd cancel = { .fd = cancel_fd, .events = POLLIN };

	for (;;) {
		int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);

		if (fd >= 0 || errno != ENXIO || !is_fifo)
			return fd;
		if (poll(&cancel, 1, READER_POLL_MS) > 0) {
			errno = EINTR;
			return -1;
		}
	}
}

static struct error *adopt_stream(struct output_file *file, int fd)
{
	file->destination.fd = fd;
	file->destination.is_stream = true;
	if (fd < 0)
		return refuse(file, errno);
	if (output_path_is_stdout(file->path))
		file->destination.name = "standard output";
	if (isatty(fd))
		return error_usage(
			"a recording is not for a terminal; redirect it, or use -o FILE");
	if (file->is_directory)
		return error_usage("--kcore makes a directory, which cannot go to a pipe");
	return NULL;
}

/* A directory is only ever replaced if --kcore made it. */
static bool is_foreign_directory(const char *path)
{
	AUTO_FREE char *copies = xasprintf("%s/" KCORE_DIRECTORY_NAME, path);
	struct stat status;

	return !lstat(path, &status) && S_ISDIR(status.st_mode) && lstat(copies, &status);
}

/* Follows no link, and leaves alone what itrace did not put there. */
static void remove_recording(const char *path)
{
	static const char *const copy_names[] = { "kcore", "kallsyms", "modules" };
	const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

	if (!unlink(path))
		return;

	AUTO_CLOSE int directory = open(path, flags);
	AUTO_CLOSE int copies = openat(directory, KCORE_DIRECTORY_NAME, flags);

	for (size_t i = 0; i < ARRAY_SIZE(copy_names); i++)
		unlinkat(copies, copy_names[i], 0);
	unlinkat(directory, KCORE_DIRECTORY_NAME, AT_REMOVEDIR);
	unlinkat(directory, DATA_NAME, 0);
	rmdir(path);
}

/* In a sticky directory, as /tmp, only the owner may rename a file. */
static bool may_rename(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct stat file, parent;
	uid_t user = geteuid();

	return !user || lstat(path, &file) || stat(dirname(copy), &parent) ||
	       !(parent.st_mode & S_ISVTX) || file.st_uid == user || parent.st_uid == user;
}

static struct error *check_replaceable(const struct output_file *file, const struct stat *status)
{
	AUTO_FREE char *old = xasprintf("%s.old", file->path);

	if (S_ISLNK(status->st_mode))
		return error_create("cannot write %s: it is a symbolic link", file->path);
	if (is_foreign_directory(file->path))
		return refuse(file, EISDIR);
	if (is_foreign_directory(old))
		return error_errno(EISDIR, "cannot move %s to %s", file->path, old);
	if (!may_rename(file->path) || !may_rename(old))
		return error_errno(EPERM, "cannot move %s to %s", file->path, old);
	return NULL;
}

static struct error *create_directory(struct output_file *file)
{
	AUTO_FREE char *staging = xasprintf("%s.XXXXXX", file->path);

	if (!mkdtemp(staging))
		return refuse(file, errno);
	file->staging = xstrdup(staging);

	AUTO_FREE char *data = xasprintf("%s/" DATA_NAME, staging);

	file->destination.fd = open(data, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
	return file->destination.fd < 0 ? refuse(file, errno) : NULL;
}

static struct error *create_file(struct output_file *file)
{
	AUTO_FREE char *copy = xstrdup(file->path);
	AUTO_FREE char *staging = xasprintf("%s.XXXXXX", file->path);
	int *fd = &file->destination.fd;

	/* A file without a name needs support from the file system, and /proc to get its name. */
	if (!access("/proc/self/fd", X_OK))
		*fd = open(dirname(copy), O_RDWR | O_TMPFILE | O_CLOEXEC, FILE_MODE);
	if (*fd >= 0)
		return NULL;
	*fd = mkostemp(staging, O_CLOEXEC);
	if (*fd < 0)
		return refuse(file, errno);
	file->staging = xstrdup(staging);
	return NULL;
}

struct error *output_file_renew(struct output_file *file)
{
	file_close(&file->destination.fd);
	return file->is_directory ? create_directory(file) : create_file(file);
}

struct error *output_file_init(struct output_file *file, const char *path, bool is_directory,
			       int cancel_fd)
{
	/* Messages go to /dev/stderr, so it is refused below, as any other link is. */
	int descriptor = strcmp(path, "/dev/stderr") != 0 ? file_named_descriptor(path) : -1;
	struct stat status;

	*file = (struct output_file){
		.path = path,
		.destination = { .fd = -1, .name = path, .cancel_fd = cancel_fd },
		.is_directory = is_directory,
	};
	if (descriptor >= 0)
		return adopt_stream(file, fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
	if (!*path || path[strlen(path) - 1] == '/')
		return refuse(file, *path ? EISDIR : ENOENT);
	if (lstat(path, &status))
		return errno == ENOENT ? output_file_renew(file) : refuse(file, errno);
	if (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode))
		return adopt_stream(file, open_special(path, S_ISFIFO(status.st_mode), cancel_fd));
	if (S_ISBLK(status.st_mode) || S_ISSOCK(status.st_mode))
		return error_create("cannot write %s: not a regular file", path);
	TRY(check_replaceable(file, &status));
	return output_file_renew(file);
}

void output_file_deinit(struct output_file *file)
{
	file_close(&file->destination.fd);
	if (file->staging)
		remove_recording(file->staging);
	free(file->staging);
	array_for_each(name, &file->rotated)
		free(*name);
	array_deinit(&file->rotated);
}

char *output_file_kcore_directory(const struct output_file *file)
{
	return xasprintf("%s/" KCORE_DIRECTORY_NAME, file->staging);
}

static struct error *move_aside(const char *path)
{
	AUTO_FREE char *old = xasprintf("%s.old", path);
	struct stat status;

	if (lstat(path, &status))
		return NULL;
	/* An empty file, as from mktemp, is not worth an older recording. */
	if (S_ISREG(status.st_mode) && !status.st_size && !unlink(path))
		return NULL;
	if (!rename(path, old))
		return NULL;
	remove_recording(old);
	return rename(path, old) ? error_errno(errno, "cannot move %s to %s", path, old) : NULL;
}

struct error *output_file_publish(struct output_file *file)
{
	AUTO_FREE char *unnamed = xasprintf("/proc/self/fd/%d", file->destination.fd);

	if (file->destination.is_stream)
		return NULL;
	TRY(move_aside(file->path));
	if (file->staging ? rename(file->staging, file->path) :
			    linkat(AT_FDCWD, unnamed, AT_FDCWD, file->path, AT_SYMLINK_FOLLOW))
		return refuse(file, errno);
	free(file->staging);
	file->staging = NULL;
	return NULL;
}

/* As perf names them: the local time, down to hundredths of a second. No two are the same. */
static char *next_stamped_name(struct output_file *file)
{
	struct timespec now;
	struct tm calendar;
	char date[32];

	clock_gettime(CLOCK_REALTIME, &now);
	file->last_stamp = max_u64(file->last_stamp + 1,
				   now.tv_sec * STAMPS_PER_SECOND +
					   now.tv_nsec / (NS_PER_SECOND / STAMPS_PER_SECOND));
	now.tv_sec = file->last_stamp / STAMPS_PER_SECOND;
	strftime(date, sizeof(date), "%Y%m%d%H%M%S", localtime_r(&now.tv_sec, &calendar));
	return xasprintf("%s.%s%02d", file->path, date,
			 (int)(file->last_stamp % STAMPS_PER_SECOND));
}

struct error *output_file_retire(struct output_file *file, size_t keep)
{
	AUTO_FREE char *name = NULL;
	struct stat status;

	do {
		free(name);
		name = next_stamped_name(file);
	} while (!lstat(name, &status));
	if (rename(file->path, name))
		return error_errno(errno, "cannot move %s to %s", file->path, name);
	array_push(&file->rotated, xstrdup(name));
	if (file->rotated.count > (keep ? keep : 1)) {
		char **names = file->rotated.items;

		if (keep)
			unlink(names[0]);
		free(names[0]);
		memmove(names, names + 1, --file->rotated.count * sizeof(*names));
	}
	return NULL;
}
