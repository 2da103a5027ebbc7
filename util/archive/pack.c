#include "util/image/pack.h"

#include <sys/stat.h>

#include "util/archive/archive.h"
#include "util/archive/tar.h"
#include "util/base/file.h"

#define COPY_STEP (1 * MIB)

struct packing {
	const struct archive_content *content;
	struct archive_summary *summary;
	struct tar_writer *tar;
	struct table names; /* the hashes of those that are taken */
};

/* False if it is taken: two builds may have had one path. */
static bool claim_name(struct packing *packing, const char *name)
{
	size_t count = packing->names.count;

	table_insert(&packing->names, &(uint64_t){ hash_string(name) });
	return packing->names.count > count;
}

static struct error *start_file(struct packing *packing, const char *name, uint64_t size)
{
	packing->summary->files++;
	packing->summary->bytes += size;
	return tar_add_file(packing->tar, name, size);
}

static struct error *copy_file(struct packing *packing, const char *path, const char *name)
{
	AUTO_FREE void *step = xmalloc(COPY_STEP);
	AUTO_CLOSE int fd = -1;
	uint64_t size;

	TRY(file_open_regular(path, &fd, &size));
	TRY(start_file(packing, name, size));
	for (uint64_t done = 0; done < size; done += COPY_STEP) {
		TRY(file_read_at(fd, path, step, min_u64(size - done, COPY_STEP), done));
		TRY(tar_write(packing->tar, step, min_u64(size - done, COPY_STEP)));
	}
	return NULL;
}

/* A file in a recording that is a directory. *@found says whether it has one by that name. */
static struct error *copy_part(struct packing *packing, const char *part, bool *found)
{
	AUTO_FREE char *path = xasprintf("%s/%s", packing->content->recording, part);
	AUTO_FREE char *name = xasprintf(ARCHIVE_RECORDING "/%s", part);

	*found = !access(path, F_OK);
	return *found ? copy_file(packing, path, name) : NULL;
}

static struct error *copy_recording(struct packing *packing)
{
	static const char *const parts[] = { "data", KCORE_DIRECTORY "/kcore",
					     KCORE_DIRECTORY "/kallsyms",
					     KCORE_DIRECTORY "/modules" };
	struct stat status;
	bool found;

	if (stat(packing->content->recording, &status) || !S_ISDIR(status.st_mode))
		return copy_file(packing, packing->content->recording, ARCHIVE_RECORDING);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		TRY(copy_part(packing, parts[i], &found));
	for (unsigned int number = 0;; number++) {
		AUTO_FREE char *part = xasprintf("data.%u", number);

		TRY(copy_part(packing, part, &found));
		if (!found)
			return NULL;
	}
}

static bool belongs_to_recording(const char *name)
{
	size_t length = strcspn(name, "/");

	return length == strlen(ARCHIVE_RECORDING) && !strncmp(name, ARCHIVE_RECORDING, length);
}

static struct error *take_image(void *context, const char *const *names, const void *bytes,
				size_t size)
{
	struct packing *packing = context;
	AUTO_FREE char *first = NULL;

	for (; *names; names++) {
		AUTO_FREE char *name = bundle_name(*names);

		if (!*name || belongs_to_recording(name) || !claim_name(packing, name))
			continue;
		if (first) {
			TRY(tar_add_link(packing->tar, name, first));
			continue;
		}
		first = xstrdup(name);
		TRY(start_file(packing, name, size));
		TRY(tar_write(packing->tar, bytes, size));
	}
	return NULL;
}

static void miss_image(void *context, const struct image *image, const char *reason)
{
	struct packing *packing = context;

	packing->summary->missing++;
	notify(packing->content->notifier, "the code of %s is left out: %s", image->path, reason);
}

static bool covers_kernel(const struct perfdata_metadata *metadata)
{
	array_for_each(event, &metadata->events) {
		const struct perf_event_attr *attr = &(*event)->attr;

		if (!attr->exclude_kernel &&
		    !(attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY))
			return true;
	}
	return false;
}

static struct error *pack_all(struct packing *packing, const struct packer *packer)
{
	TRY(copy_recording(packing));
	TRY(image_set_pack(packing->content->images, packer));
	return tar_finish(packing->tar);
}

struct error *archive_write(struct output *output, const struct archive_content *content,
			    struct archive_summary *summary)
{
	struct packing packing = { .content = content, .summary = summary };
	const struct packer packer = { .with_debug_files = content->with_debug_files,
				       .with_kernel = covers_kernel(content->metadata),
				       .take = take_image,
				       .miss = miss_image,
				       .context = &packing };

	*summary = (struct archive_summary){ 0 };
	table_init(&packing.names, sizeof(uint64_t), sizeof(uint64_t));

	struct error *error =
		tar_writer_create(output, &packing.tar) ?: pack_all(&packing, &packer);

	table_deinit(&packing.names);
	tar_writer_destroy(packing.tar);
	return error;
}
