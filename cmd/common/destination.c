#include "cmd/common/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/common/command.h"
#include "util/base/file.h"

#define PUBLIC_MODE 0666
#define PRIVATE_MODE 0600

static void start_output(struct output *output, int fd, const char *path)
{
	/* So that a limit on the size of files is an error like a full disk, and no core dump. */
	signal(SIGXFSZ, SIG_IGN);
	output_open(output, fd, strcmp(path, STANDARD_OUTPUT) ? path : "standard output");
}

void standard_output_open(struct output *output)
{
	start_output(output, STDOUT_FILENO, STANDARD_OUTPUT);
}

#define MAX_COMMAND_LINE 65536

/* @process is its folder in /proc. */
static bool reads_pipe(const char *process, ino_t pipe, const char *word)
{
	AUTO_FREE char *input = xasprintf("%s/fd/0", process);
	AUTO_FREE char *arguments = xasprintf("%s/cmdline", process);
	AUTO_FREE char *wanted = xasprintf("pipe:[%llu]", (unsigned long long)pipe);
	CLEANUP(buffer_deinit) struct buffer command = { 0 };
	char target[32] = { 0 };

	if (readlink(input, target, sizeof(target) - 1) < 0 || strcmp(target, wanted) != 0)
		return false;
	error_destroy(file_read_all(arguments, MAX_COMMAND_LINE, &command));
	return memmem(buffer_string(&command), command.size, word, strlen(word));
}

bool standard_output_feeds(const char *word)
{
	CLEANUP(globfree) glob_t processes = { 0 };
	struct stat status;

	if (fstat(STDOUT_FILENO, &status) || !S_ISFIFO(status.st_mode) ||
	    glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes))
		return false;
	for (size_t i = 0; i < processes.gl_pathc; i++) {
		if (reads_pipe(processes.gl_pathv[i], status.st_ino, word))
			return true;
	}
	return false;
}

struct error *destination_check(const char *path, bool is_binary, const char *input)
{
	bool is_standard = !strcmp(path, STANDARD_OUTPUT);
	struct stat written, source;

	if (is_standard && is_binary && isatty(STDOUT_FILENO))
		return error_hint(error_usage("will not write binary data to a terminal"),
				  "name a file with -o FILE");
	if (!is_standard && input && !stat(path, &written) && !stat(input, &source) &&
	    written.st_dev == source.st_dev && written.st_ino == source.st_ino)
		return error_usage("-o %s would overwrite the input", path);
	return NULL;
}

/* @earlier is what has the name now, or NULL. A file hands its permissions on. */
static struct error *destination_stage(struct destination *destination, const struct stat *earlier)
{
	bool is_private = destination->flags & DESTINATION_PRIVATE;

	TRY(staged_file_init(&destination->file, destination->path,
			     is_private ? PRIVATE_MODE : PUBLIC_MODE));
	if (earlier && S_ISREG(earlier->st_mode) && !is_private)
		fchmod(destination->file.fd, earlier->st_mode & PUBLIC_MODE);
	if (earlier && S_ISLNK(earlier->st_mode))
		notify(&stderr_notifier,
		       "warning: %s is a symbolic link, which is replaced and not followed",
		       destination->path);
	start_output(&destination->output, destination->file.fd, destination->path);
	return NULL;
}

static struct error *destination_open_stream(struct destination *destination)
{
	const char *path = destination->path;

	destination->stream = open(path, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	if (destination->stream < 0)
		return error_errno(errno, "cannot write %s", path);
	start_output(&destination->output, destination->stream, path);
	return NULL;
}

struct error *destination_open(struct destination *destination, const char *path,
			       unsigned int flags)
{
	int fd = file_named_descriptor(path);
	struct stat earlier;

	*destination =
		(struct destination){ .path = path, .flags = flags, .file.fd = -1, .stream = -1 };
	if (fd >= 0) {
		start_output(&destination->output, fd, path);
		return NULL;
	}
	if (lstat(path, &earlier))
		return destination_stage(destination, NULL);
	if (S_ISREG(earlier.st_mode) || S_ISLNK(earlier.st_mode))
		return destination_stage(destination, &earlier);
	return destination_open_stream(destination);
}

static struct error *destination_publish(struct destination *destination)
{
	if (destination->flags & DESTINATION_DURABLE && fsync(destination->file.fd))
		return error_errno(errno, "cannot write %s", destination->path);
	return staged_file_publish(&destination->file, destination->path);
}

struct error *destination_close(struct destination *destination, struct error *error)
{
	error = error_first(error, output_close(&destination->output));
	if (!error && destination->file.fd >= 0)
		error = destination_publish(destination);
	staged_file_deinit(&destination->file);
	file_close(&destination->stream);
	return error;
}

bool terminal_is_capable(int fd)
{
	const char *type = getenv("TERM");

	return isatty(fd) && (!type || strcmp(type, "dumb") != 0);
}

static bool terminal_has_color(int fd)
{
	const char *refusal = getenv("NO_COLOR");

	return terminal_is_capable(fd) && !(refusal && *refusal);
}

static bool locale_is_utf8(void)
{
	static const char *const variables[] = { "LC_ALL", "LC_CTYPE", "LANG" };

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *locale = getenv(variables[i]);

		if (locale && *locale)
			return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
	}
	return false;
}

struct text_style terminal_style(int fd)
{
	struct winsize size;

	return (struct text_style){
		.color = terminal_has_color(fd),
		.unicode = isatty(fd) && locale_is_utf8(),
		.width = ioctl(fd, TIOCGWINSZ, &size) ? 0 : size.ws_col,
	};
}
