#include "util/image/build_id_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "util/base/array.h"
#include "util/base/file.h"
#include "util/base/memory.h"
#include "util/base/sort.h"
#include "util/elf/build_id.h"

#define COPY_STEP (256 * KIB)
#define DIRECTORY_MODE 0755
#define FILE_MODE 0600

/* What goes into an entry: the file ->fd or, if that is -1, the bytes. */
struct content {
	int fd;
	const void *bytes;
	size_t size;
};

char *build_id_cache_default(void)
{
	const char *directory = getenv("PERF_BUILDID_DIR");
	const char *home = getenv("HOME");

	if (directory && *directory)
		return xstrdup(directory);
	return home && *home ? xasprintf("%s/.debug", home) : NULL;
}

char *build_id_path(const char *cache, const struct build_id *id, const char *suffix)
{
	struct build_id_text hex = build_id_format(id);

	return xasprintf("%s/.build-id/%.2s/%s%s", cache, hex.text, hex.text + 2, suffix);
}

const char *build_id_cache_leaf(const char *name)
{
	if (starts_with(name, VDSO_PREFIX))
		return "/vdso";
	return strcmp(name, KERNEL_NAME) ? "/elf" : "/kallsyms";
}

/* "NAME/ID", relative to the cache. No part of it is "." or "..", or enters the tree of links. */
static char *entry_directory(const char *name, const struct build_id *id)
{
	AUTO_FREE char *copy = xstrdup(name);
	struct buffer path = { 0 };
	char *rest;

	for (char *part = strtok_r(copy, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
		bool special = !strcmp(part, ".") || !strcmp(part, "..") ||
			       (!path.size && !strcmp(part, ".build-id"));

		buffer_printf(&path, "%s%s/", special ? "_" : "", part);
	}
	buffer_printf(&path, "%s", build_id_format(id).text);
	return buffer_string(&path);
}

static struct error *write_content(int fd, const char *path, const struct content *content)
{
	if (content->fd < 0)
		return file_write_all(fd, path, content->bytes, content->size);

	AUTO_FREE void *step = xmalloc(COPY_STEP);

	for (uint64_t done = 0;;) {
		ssize_t got = pread(content->fd, step, COPY_STEP, done);

		if (!got)
			return NULL;
		if (got < 0 && errno != EINTR)
			return error_errno(errno, "cannot read the file to copy to %s", path);
		if (got > 0) {
			TRY(file_write_all(fd, path, step, got));
			done += got;
		}
	}
}

static struct error *store_file(const char *path, const struct content *content)
{
	CLEANUP(staged_file_deinit) struct staged_file file;

	TRY(staged_file_init(&file, path, FILE_MODE));
	TRY(write_content(file.fd, path, content));
	return staged_file_publish(&file, path);
}

/* Replaces a link that leads nowhere, too. */
static struct error *store_link(const char *link, const char *directory)
{
	AUTO_FREE char *parent = xstrndup(link, strrchr(link, '/') - link);
	AUTO_FREE char *target = xasprintf("../../%s", directory);
	AUTO_FREE char *temporary = xasprintf("%s.%d", link, gettid());

	TRY(file_make_directories(parent, DIRECTORY_MODE));
	if (!symlink(target, temporary) && !rename(temporary, link))
		return NULL;

	struct error *error = error_errno(errno, "cannot create %s", link);

	unlink(temporary);
	return error;
}

/* A copy of the same build may be a stripped one; the larger file has more to offer. */
static bool is_cached(const char *path, const struct content *content)
{
	struct stat cached, offered = { .st_size = content->size };

	if (stat(path, &cached) || (content->fd >= 0 && fstat(content->fd, &offered)))
		return false;
	return cached.st_size >= offered.st_size;
}

static struct error *add_entry(const char *cache, const char *name, const struct build_id *id,
			       const struct content *content)
{
	if (id->size < 2)
		return error_create("cannot cache %s: it has no build id", name);

	const char *leaf = build_id_cache_leaf(name);
	AUTO_FREE char *linked_file = build_id_path(cache, id, leaf);

	if (is_cached(linked_file, content))
		return NULL;

	AUTO_FREE char *relative = entry_directory(name, id);
	AUTO_FREE char *directory = xasprintf("%s/%s", cache, relative);
	AUTO_FREE char *file = xasprintf("%s%s", directory, leaf);
	AUTO_FREE char *link = build_id_path(cache, id, "");

	TRY(file_make_directories(directory, DIRECTORY_MODE));
	TRY(store_file(file, content));
	return store_link(link, relative);
}

struct error *build_id_cache_add_fd(const char *cache, const char *name, const struct build_id *id,
				    int fd)
{
	return add_entry(cache, name, id, &(struct content){ .fd = fd });
}

struct error *build_id_cache_add_bytes(const char *cache, const char *name,
				       const struct build_id *id, const void *bytes, size_t size)
{
	return add_entry(cache, name, id, &(struct content){ -1, bytes, size });
}

void build_id_cache_touch(const char *cache, const struct build_id *id)
{
	AUTO_FREE char *link = build_id_path(cache, id, "");

	utimensat(AT_FDCWD, link, NULL, 0);
}

struct dated_entry {
	struct build_id id;
	uint64_t used;
};

static int compare_ages(const void *left, const void *right)
{
	return compare_u64(((const struct dated_entry *)right)->used,
			   ((const struct dated_entry *)left)->used);
}

/* Another recorder may be at the same work, so nothing here is an error. */
static void remove_entry(const char *cache, const char *name, const struct build_id *id)
{
	AUTO_FREE char *relative = entry_directory(name, id);
	AUTO_FREE char *directory = xasprintf("%s/%s", cache, relative);
	AUTO_FREE char *file = xasprintf("%s%s", directory, build_id_cache_leaf(name));
	AUTO_FREE char *link = build_id_path(cache, id, "");

	unlink(link);
	unlink(file);
	rmdir(directory);
}

void build_id_cache_trim(const char *cache, const char *name, size_t kept)
{
	AUTO_FREE char *relative = entry_directory(name, &(struct build_id){ 0 });
	AUTO_FREE char *path = xasprintf("%s/%s", cache, relative);
	ARRAY(struct dated_entry) entries = { 0 };
	DIR *directory = opendir(path);
	struct build_id id;

	if (!directory)
		return;
	for (const struct dirent *found; (found = readdir(directory));) {
		if (build_id_parse(found->d_name, &id))
			array_push(&entries, (struct dated_entry){ .id = id });
	}
	for (size_t i = 0; entries.count > kept && i < entries.count; i++) {
		struct stat status;

		if (!fstatat(dirfd(directory), build_id_format(&entries.items[i].id).text, &status,
			     0))
			entries.items[i].used = file_change_time(&status);
	}
	closedir(directory);
	array_sort(&entries, compare_ages);
	for (size_t i = kept; i < entries.count; i++)
		remove_entry(cache, name, &entries.items[i].id);
	array_deinit(&entries);
}
