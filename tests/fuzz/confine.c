#include "tests/fuzz/confine.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/base/file.h"

#define OWN_DESCRIPTORS "/proc/self/fd/"

/* The C library's function is real_NAME, and whoever calls NAME gets confined_NAME. */
#define WRAP(result, name, ...)                                   \
	result real_##name(__VA_ARGS__) __asm__("__real_" #name); \
	result confined_##name(__VA_ARGS__) __asm__("__wrap_" #name)

WRAP(int, open, const char *path, int flags, ...);
WRAP(int, stat, const char *path, struct stat *status);
WRAP(int, access, const char *path, int mode);
WRAP(DIR *, opendir, const char *path);
WRAP(int, scandir, const char *path, struct dirent ***entries, void *filter, void *compare);
WRAP(char *, realpath, const char *path, char *resolved);

/* libFuzzer's own calls come here too, between two inputs and when it saves a failing one. */
static bool is_confined;
static char folder[PATH_MAX];

void confine(bool is_on)
{
	if (!*folder && !getcwd(folder, sizeof(folder)))
		abort();
	is_confined = is_on;
}

static bool is_inside(const char *path)
{
	size_t length = strlen(folder);

	if (strstr(path, ".."))
		return false;
	return *path != '/' || (!strncmp(path, folder, length) && path[length] == '/') ||
	       !strncmp(path, OWN_DESCRIPTORS, strlen(OWN_DESCRIPTORS));
}

static bool is_hidden(const char *path)
{
	if (!is_confined || is_inside(path))
		return false;
	errno = ENOENT;
	return true;
}

int confined_open(const char *path, int flags, ...)
{
	va_list rest;

	va_start(rest, flags);
	mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
	va_end(rest);
	return is_hidden(path) ? -1 : real_open(path, flags, mode);
}

int confined_stat(const char *path, struct stat *status)
{
	return is_hidden(path) ? -1 : real_stat(path, status);
}

int confined_access(const char *path, int mode)
{
	return is_hidden(path) ? -1 : real_access(path, mode);
}

DIR *confined_opendir(const char *path)
{
	return is_hidden(path) ? NULL : real_opendir(path);
}

int confined_scandir(const char *path, struct dirent ***entries, void *filter, void *compare)
{
	return is_hidden(path) ? -1 : real_scandir(path, entries, filter, compare);
}

char *confined_realpath(const char *path, char *resolved)
{
	return is_hidden(path) ? NULL : real_realpath(path, resolved);
}
