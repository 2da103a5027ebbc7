#include <sys/statvfs.h>

#include "util/archive/archive.h"
#include "util/archive/tar.h"
#include "util/base/file.h"
#include "util/base/units.h"
#include "util/perfdata/format.h"

#define MOST_MEMBERS 100000
#define SPARE_SPACE (64 * MIB)

/* No name is ever used as a path here, but tar would use it. */
static bool leads_outside(const char *name)
{
	AUTO_FREE char *enclosed = xasprintf("/%s/", name);

	return *name == '/' || strstr(enclosed, "/../");
}

static struct error *check_room(int fd, const char *path, const struct tar_member *member)
{
	struct statvfs disk;

	if (fstatvfs(fd, &disk) || !disk.f_blocks)
		return NULL;

	uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;

	if (member->size <= room - min_u64(room / 2, SPARE_SPACE))
		return NULL;
	return error_hint(error_create("cannot unpack %s: %s takes %s, and %s is free", path,
				       member->name, format_size(member->size).text,
				       format_size(room).text),
			  "set TMPDIR to a directory with more room");
}

static struct error *unpack_member(struct tar_reader *tar, const char *path,
				   const struct tar_member *member, struct bundle *bundle)
{
	int fd;

	if (leads_outside(member->name))
		return error_create("%s has a member that lies outside it: %s", path, member->name);
	if (member->target && !bundle_link(bundle, member->name, member->target))
		return error_create("%s has a link to a file that is not in it: %s", path,
				    member->target);
	if (!member->is_file)
		return NULL;
	TRY(bundle_add(bundle, member->name, &fd));
	TRY(check_room(fd, path, member));
	return tar_extract(tar, fd, "a temporary file");
}

static struct error *unpack_members(struct tar_reader *tar, const char *path, struct bundle *bundle)
{
	struct tar_member member;

	for (unsigned int count = 0; count <= MOST_MEMBERS; count++) {
		TRY(tar_next(tar, &member));
		if (!member.name)
			return NULL;
		TRY(unpack_member(tar, path, &member, bundle));
	}
	return error_create("%s has more than %u members", path, MOST_MEMBERS);
}

struct error *archive_unpack(const char *path, struct bundle **bundle)
{
	AUTO_CLOSE int fd = -1;
	uint64_t size;

	*bundle = NULL;
	if (strcmp(path, "-") != 0)
		error_destroy(file_open_regular(path, &fd, &size));
	if (fd < 0 || !tar_is_compressed(fd))
		return NULL;

	struct tar_reader *tar;
	struct bundle *unpacked = bundle_create();
	struct error *error =
		tar_reader_create(fd, path, &tar) ?: unpack_members(tar, path, unpacked);

	tar_reader_destroy(tar);
	if (error)
		bundle_destroy(unpacked);
	else
		*bundle = unpacked;
	return error;
}

struct error *archive_open_recording(const struct bundle *bundle, const char *path,
				     enum perfdata_order order, const struct notifier *notifier,
				     struct perfdata_reader **reader)
{
	const char *file = bundle_path(bundle, ARCHIVE_RECORDING) ?:
				   bundle_path(bundle, ARCHIVE_RECORDING "/data");
	ARRAY(const char *) files = { 0 };

	if (!file)
		return error_create("%s is an archive without a " ARCHIVE_RECORDING, path);
	while (file && files.count <= PERFDATA_MAX_DIRECTORY_FILES + 1) {
		AUTO_FREE char *next = xasprintf(ARCHIVE_RECORDING "/data.%zu", files.count);

		array_push(&files, file);
		file = bundle_path(bundle, next);
	}

	struct error *error =
		perfdata_open_files(path, files.items, files.count, order, notifier, reader);

	array_deinit(&files);
	return error;
}

void archive_extend_search(const struct bundle *bundle, struct image_search *search)
{
	search->bundle = bundle;
	if (bundle_path(bundle, ARCHIVE_RECORDING "/" KCORE_DIRECTORY "/kallsyms"))
		search->kcore_directory = ARCHIVE_RECORDING "/" KCORE_DIRECTORY;
}
