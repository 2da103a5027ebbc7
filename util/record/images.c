#include "util/record/images.h"

#include <sys/stat.h>

#include "util/base/file.h"
#include "util/elf/binary.h"
#include "util/elf/build_id.h"
#include "util/image/build_id_cache.h"
#include "util/image/locate.h"
#include "util/perfdata/note.h"
#include "util/record/mapping.h"

/* A file up to this size is hashed at once: it is read in less time than a ring takes to fill. */
#define MAX_PROMPT_HASH_SIZE (256 * KIB)
#define MAX_KALLSYMS_SIZE (256 * MIB)
/* No file has this build id, so no decoder takes a replacement for the file that ran. */
#define REPLACED_ID "replaced"

struct image_key {
	uint64_t path_hash;
	uint64_t id_hash;
};

struct hashed_file {
	struct file_key {
		uint64_t path_hash, inode_or_id;
	} key;
	uint64_t inode, changed; /* when it was hashed */
	uint64_t hash;		 /* or 0 */
	size_t ticket;		 /* of the saver, which has the hash instead; or 0 */
};

void images_init(struct images *images, const struct record_plan *plan)
{
	*images = (struct images){ .cache = plan->build_id_cache,
				   .plan = plan,
				   .saver = image_saver_create(plan->build_id_cache) };
	hashmap_init(&images->listed, sizeof(struct image_key), sizeof(struct image_key));
	hashmap_init(&images->hashed, sizeof(struct file_key), sizeof(struct hashed_file));
	hashmap_init(&images->copied, sizeof(struct image_key), sizeof(struct image_key));
}

void images_deinit(struct images *images)
{
	image_saver_destroy(images->saver);
	array_for_each(note, &images->open_notes)
		free(note->path);
	array_deinit(&images->open_notes);
	hashmap_deinit(&images->listed);
	hashmap_deinit(&images->copied);
	hashmap_deinit(&images->hashed);
	buffer_deinit(&images->stamped);
	free(images->first_missed);
}

/* Adds an image to @set, and says whether it was new there. */
static bool add_image(struct hashmap *set, const char *path, const struct build_id *id)
{
	struct image_key key = { hash_bytes(path, strlen(path)), hash_bytes(id->bytes, id->size) };
	size_t count = set->count;

	hashmap_insert(set, &key);
	return set->count > count;
}

/* The recording goes on without the cache, and says so once. */
static void check_cache(struct images *images, struct error *error)
{
	if (!error)
		return;
	notify(images->plan->notifier,
	       "%s\nimages are not saved, so decoding needs them unchanged; "
	       "see --buildid-dir and -N",
	       error->message);
	error_destroy(error);
	images->cache = NULL;
}

static void complete_notes(struct images *images, struct perfdata_writer *writer, bool wait)
{
	size_t kept = 0;

	array_for_each(open, &images->open_notes) {
		struct note note = { NOTE_FILE, .file = { .pid = open->pid,
							  .address = open->address,
							  .changed = open->changed,
							  .path = open->path } };

		if (!image_saver_find_hash(images->saver, open->ticket, wait, &note.file.hash)) {
			images->open_notes.items[kept++] = *open;
			continue;
		}
		perfdata_rewrite_note(writer, open->position, &note);
		free(open->path);
	}
	images->open_notes.count = kept;
}

void images_settle(struct images *images, struct perfdata_writer *writer, enum images_wait wait)
{
	complete_notes(images, writer, wait != IMAGES_NO_WAIT);
	if (wait == IMAGES_WAIT_FOR_COPIES)
		image_saver_wait(images->saver);
	check_cache(images, image_saver_take_error(images->saver));
}

/* Takes over @fd. */
static void copy_later(struct images *images, const char *path, const struct build_id *id, int fd)
{
	if (images->cache && id->size && add_image(&images->copied, path, id))
		image_saver_add_file(images->saver, path, id, 0, fd);
	else
		close(fd);
}

/* The same for every process of this kernel and word size. */
static struct note_code own_vdso(void)
{
	const void *bytes;
	size_t size = vdso_of_running_kernel(&bytes);

	return (struct note_code){
		.pid = -1, .name = VDSO_NAME, .bytes = bytes, .size = align_up(size, getpagesize())
	};
}

static bool is_own_vdso(const struct images *images, const struct mapping *mapping)
{
	return images->plan->unit != NOTE_UNIT_QEMU && !strcmp(mapping->path, VDSO_NAME) &&
	       (mapping->start > UINT32_MAX) == (sizeof(void *) > sizeof(uint32_t));
}

static bool is_kernel(const struct mapping *mapping)
{
	return mapping->in_kernel && starts_with(mapping->path, KERNEL_NAME);
}

static void cache_kallsyms(struct images *images, const struct build_id *id)
{
	AUTO_FREE char *cached = build_id_path(images->cache, id, "/kallsyms");
	CLEANUP(buffer_deinit) struct buffer symbols = { 0 };

	if (!access(cached, F_OK))
		return;
	error_destroy(file_read_all("/proc/kallsyms", MAX_KALLSYMS_SIZE, &symbols));
	/* Without privilege every address reads as 0, and such a copy would hide a good one. */
	if (strstr(buffer_string(&symbols), "\nffff"))
		image_saver_add_bytes(images->saver, KERNEL_NAME, id, symbols.bytes, symbols.size);
}

static void list_kernel(struct images *images, struct perfdata_writer *writer)
{
	struct build_id id = build_id_of_running_kernel();

	if (!id.size || !add_image(&images->listed, KERNEL_NAME, &id))
		return;
	perfdata_write_build_id(writer, KERNEL_NAME, true, id.bytes, id.size);
	if (images->cache)
		cache_kallsyms(images, &id);
}

static void list_vdso(struct images *images, struct perfdata_writer *writer)
{
	struct note note = { .kind = NOTE_CODE, .code = own_vdso() };

	if (!note.code.size || !add_image(&images->listed, VDSO_NAME, &(struct build_id){ 0 }))
		return;

	struct build_id id = build_id_of_bytes(note.code.bytes, note.code.size);

	perfdata_write_note(writer, &note);
	if (!id.size)
		return;
	perfdata_write_build_id(writer, VDSO_NAME, false, id.bytes, id.size);
	if (images->cache)
		image_saver_add_bytes(images->saver, VDSO_NAME, &id, note.code.bytes,
				      note.code.size);
}

/* Once it is stamped, a mapping has its build id in place of its inode. */
static struct file_key file_key(const struct mapping *mapping, const struct build_id *id)
{
	return (struct file_key){ hash_bytes(mapping->path, strlen(mapping->path)),
				  id->size ? hash_bytes(id->bytes, id->size) : mapping->inode };
}

/* Hashes a file, or its code if it has a build @id, unless it is known. Takes over @fd. */
static void hash_file(struct images *images, const struct mapping *mapping,
		      const struct build_id *id, int fd)
{
	struct file_key key = file_key(mapping, id);
	struct hashed_file *file = hashmap_insert(&images->hashed, &key);
	struct stat status;

	if (fstat(fd, &status) ||
	    (file->changed == file_change_time(&status) && file->inode == status.st_ino)) {
		close(fd);
		return;
	}
	*file = (struct hashed_file){ .key = key,
				      .inode = status.st_ino,
				      .changed = file_change_time(&status) };
	if ((uint64_t)status.st_size > MAX_PROMPT_HASH_SIZE) {
		file->ticket = image_saver_add_unhashed(images->saver, mapping->path, id, fd);
		return;
	}
	file->hash = id->size ? code_hash_of_fd(fd) : content_hash_of_fd(fd, status.st_size);

	struct build_id entry = id->size ? *id : build_id_of_hash(file->hash);

	if (images->cache && file->hash)
		image_saver_add_file(images->saver, mapping->path, &entry,
				     id->size ? file->hash : 0, fd);
	else
		close(fd);
}

/* Samples need only the symbols of a file. A file without a name is as good as anonymous memory. */
static bool needs_hash(const struct images *images, const struct mapping *mapping,
		       const struct build_id *id, int fd)
{
	if (images->plan->mode == RECORD_SAMPLES || mapping->in_kernel)
		return !id->size && fd_is_elf(fd);
	return fd_is_elf(fd) || !strstr(mapping->path, DELETED_SUFFIX);
}

/* For a file that is out of reach: its inode, and so its cached hash, may be another file's now. */
static void forget_hash(struct images *images, const struct mapping *mapping)
{
	struct file_key key = file_key(mapping, &mapping->id);
	struct hashed_file *file = hashmap_find(&images->hashed, &key);

	if (file)
		*file = (struct hashed_file){ .key = key };
}

/*
 * Writes the file note with a mapping's hash. The hash cannot go into the mapping as a made-up
 * build id, since perf would then refuse the file.
 *
 * The note must come before the mapping. If the hash is not ready, a file gets it later, and a pipe
 * waits for it. Trace hardware would overflow meanwhile, so there a pipe leaves out the hash of a
 * file that has a build id.
 */
static void list_hash(struct images *images, const struct mapping *mapping,
		      struct perfdata_writer *writer)
{
	struct file_key key = file_key(mapping, &mapping->id);
	const struct hashed_file *file = hashmap_find(&images->hashed, &key);

	if (!file)
		return;

	struct note note = { NOTE_FILE, .file = { mapping->pid, mapping->start, file->hash,
						  file->changed, mapping->path } };
	bool is_stream = perfdata_writer_is_stream(writer);
	bool waits =
		is_stream && (!mapping->id.size || record_plan_uses_software_unit(images->plan));

	if (file->ticket &&
	    !image_saver_find_hash(images->saver, file->ticket, waits, &note.file.hash) &&
	    !is_stream)
		array_push(&images->open_notes,
			   (struct open_note){ perfdata_write_note(writer, &note), file->ticket,
					       mapping->pid, mapping->start, file->changed,
					       xstrdup(mapping->path) });
	else if (note.file.hash)
		perfdata_write_note(writer, &note);
}

/* The build id of a mapping's file, or one of size 0. */
static struct build_id catch_file(struct images *images, const struct mapping *mapping)
{
	struct build_id id;
	int fd = mapping_open(mapping, &id);

	if (fd >= 0) {
		if (needs_hash(images, mapping, &id, fd))
			hash_file(images, mapping, &id, fd);
		else
			copy_later(images, mapping->path, &id, fd);
		return id;
	}
	forget_hash(images, mapping);
	if (!images->missed++)
		images->first_missed = xstrdup(mapping->path);
	return build_id_make(REPLACED_ID, mapping_was_replaced(mapping) ? strlen(REPLACED_ID) : 0);
}

const struct perf_event_header *images_identify(struct images *images,
						const struct perf_event_header *record)
{
	struct mapping mapping;

	if (!mapping_parse(record, &mapping) || !mapping_has_file(&mapping))
		return record;

	struct build_id id = catch_file(images, &mapping);

	if (!id.size || record->type != PERF_RECORD_MMAP2)
		return record;
	images->stamped.size = 0;
	mapping_stamp(record, &id, &images->stamped);
	return (const void *)images->stamped.bytes;
}

static void list_file(struct images *images, const struct mapping *mapping,
		      struct perfdata_writer *writer)
{
	if (mapping->id.size && add_image(&images->listed, mapping->path, &mapping->id))
		perfdata_write_build_id(writer, mapping->path, mapping->in_kernel,
					mapping->id.bytes, mapping->id.size);
	list_hash(images, mapping, writer);
}

void images_list(struct images *images, const struct perf_event_header *record,
		 struct perfdata_writer *writer)
{
	struct mapping mapping;

	if (!mapping_parse(record, &mapping))
		return;
	if (is_kernel(&mapping))
		list_kernel(images, writer);
	else if (is_own_vdso(images, &mapping))
		list_vdso(images, writer);
	else
		list_file(images, &mapping, writer);
}

void images_forget_listed(struct images *images)
{
	hashmap_deinit(&images->listed);
}
