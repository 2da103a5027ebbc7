#include "util/base/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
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

char *text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]); end--)
		text[end - 1] = '\0';
	return text;
}

static bool has_mark(const struct buffer *content, const char *mark)
{
	return content->size >= strlen(mark) && !memcmp(content->bytes, mark, strlen(mark));
}

/* One UTF-16 unit as UTF-8. */
static void append_character(struct buffer *text, unsigned int unit)
{
	if (unit < 0x80)
		buffer_printf(text, "%c", unit);
	else if (unit < 0x800)
		buffer_printf(text, "%c%c", 0xc0 | unit >> 6, 0x80 | (unit & 0x3f));
	else
		buffer_printf(text, "%c%c%c", 0xe0 | unit >> 12, 0x80 | (unit >> 6 & 0x3f),
			      0x80 | (unit & 0x3f));
}

/* Leaves UTF-8 without a byte order mark. */
static void normalise_encoding(struct buffer *content)
{
	bool big_endian = has_mark(content, "\xfe\xff");

	if (big_endian || has_mark(content, "\xff\xfe")) {
		struct buffer text = {};

		for (size_t at = 0; at + 1 < content->size; at += 2)
			append_character(&text, content->bytes[at + !big_endian] << 8 |
							content->bytes[at + big_endian]);
		buffer_deinit(content);
		*content = text;
	}
	if (has_mark(content, "\xef\xbb\xbf"))
		buffer_consume(content, 3);
}

struct error *text_read_file(const char *path, size_t limit, struct buffer *content)
{
	TRY(file_read_all(path, limit, content));
	normalise_encoding(content);
	return NULL;
}

char *text_next_line(char **rest)
{
	for (char *line; (line = strsep(rest, "\r\n"));) {
		line = text_trim(line);
		if (*line)
			return line;
	}
	return NULL;
}
