#include <sys/stat.h>

#include "util/archive/archive.h"
#include "util/archive/tar.h"
#include "util/base/file.h"
#include "util/image/build_id_cache.h"
#include "util/image/image_set.h"
#include "util/image/kernel.h"
#include "util/image/kinds.h"
#include "util/image/locate.h"
#include "util/space/jitdump.h"

/*
 * Lists what another machine needs in order to have the same images. The names make up a tree
 * that serves as a symfs, with a build-id cache in its .debug.
 */
struct packer {
	bool with_debug_files;
	bool with_kernel;
	/* @names, which end with NULL, are all for the same content. */
	struct error *(*take)(void *context, const char *const *names, const void *bytes,
			      size_t size);
	/* Hears of an image that is left out. */
	void (*miss)(void *context, const struct image *image, const char *reason);
	void *context;
};

struct names {
	ARRAY(char *) all;
};

/* Frees the names. */
static struct error *hand_over(const struct packer *packer, struct names *names, const void *bytes,
			       size_t size)
{
	array_push(&names->all, NULL);

	struct error *error =
		packer->take(packer->context, (const char *const *)names->all.items, bytes, size);

	array_for_each(name, &names->all)
		free(*name);
	array_deinit(&names->all);
	return error;
}

static struct error *pack_debug_file(const struct packer *packer, struct image_state *state)
{
	const struct build_id *id = &state->binary->build_id;
	struct names names = { 0 };

	if (!packer->with_debug_files || !image_debug_file(&state->image))
		return NULL;
	array_push(&names.all,
		   id->size ? build_id_path(SYMFS_CACHE, id, "/debug") :
			      debug_link_path(state->image.path, state->binary, ".debug/"));
	return hand_over(packer, &names, state->debug->bytes, state->debug->size);
}

/* Under its paths too, since a recording need not say which build it had. */
static struct error *pack_elf(const struct packer *packer, struct image_state *state)
{
	const struct binary *binary = state->binary;
	const char *path =
		strcmp(state->image.path, KERNEL_NAME) ? state->image.path : SYMFS_VMLINUX;
	/* Its identity tells it from other code under the same build id. */
	struct build_id id = state->code_hash ? identity_parse(state->image.identity, path).bytes :
						identity_of_binary(binary).bytes;
	struct names names = { 0 };

	array_push(&names.all, build_id_path(SYMFS_CACHE, &id, build_id_cache_leaf(path)));
	array_push(&names.all, xstrdup(path));
	array_for_each(other, &state->other_paths)
		array_push(&names.all, xstrdup(*other));
	TRY(hand_over(packer, &names, binary->bytes, binary->size));
	return pack_debug_file(packer, state);
}

/* A perf map or a jitdump, if there is one. */
static struct error *pack_jit_file(const struct packer *packer, const struct image_state *state)
{
	struct binary *file;

	error_destroy(
		locate_by_path(state->search, state->image.path, &(struct build_id){ 0 }, &file));
	if (!file)
		return NULL;

	struct error *error =
		packer->take(packer->context, (const char *[]){ state->image.path, NULL },
			     file->bytes, file->size);

	binary_close(file);
	return error;
}

/* Only ELF files are taken, so that a recording cannot have just any file packed. */
static struct error *pack_image(const struct packer *packer, struct image *image)
{
	struct image_state *state = image_state(image);

	if (image_is_anonymous(image) || jitdump_is_named(image->path))
		return pack_jit_file(packer, state);

	const struct error *problem = image_problem(image);

	if (problem)
		packer->miss(packer->context, image, problem->message);
	if (state->binary && state->binary->elf)
		return pack_elf(packer, state);
	if (!problem && !state->memory)
		packer->miss(packer->context, image, "it is not an ELF file");
	return NULL;
}

static struct error *pack_kallsyms(const struct packer *packer, struct kernel *kernel)
{
	const char *path = kernel_symbols_path(kernel);
	const struct build_id *id = &kernel_facts(kernel)->build_id;
	CLEANUP(buffer_deinit) struct buffer text = { 0 };
	struct names names = { 0 };

	if (!path)
		return NULL;
	TRY(file_read_all(path, KALLSYMS_LIMIT, &text));
	array_push(&names.all, xstrdup(SYMFS_KCORE_DIRECTORY "/kallsyms"));
	if (id->size)
		array_push(&names.all, xasprintf(SYMFS_CACHE "/" KERNEL_NAME "/%s/kallsyms",
						 build_id_format(id).text));
	return hand_over(packer, &names, text.bytes, text.size);
}

static Elf64_Ehdr core_header(size_t segments)
{
	return (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
			     BYTE_ORDER == BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_CORE,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(Elf64_Ehdr),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = segments,
	};
}

/* A kcore with just the memory that the images use. */
static struct error *pack_kcore(const struct packer *packer, struct image_set *set)
{
	CLEANUP(buffer_deinit) struct buffer core = { 0 };
	ARRAY(struct image_state *) parts = { 0 };

	for (size_t i = 0; i < image_set_count(set) && parts.count < PN_XNUM - 1; i++) {
		if (image_state(image_set_at(set, i))->memory)
			array_push(&parts, image_state(image_set_at(set, i)));
	}
	if (!parts.count)
		return NULL;

	Elf64_Ehdr header = core_header(parts.count);
	uint64_t offset = sizeof(header) + parts.count * sizeof(Elf64_Phdr);

	buffer_append(&core, &header, sizeof(header));
	array_for_each(part, &parts) {
		uint64_t size = (*part)->layout.extents.items->size;
		Elf64_Phdr segment = { .p_type = PT_LOAD,
				       .p_flags = PF_R | PF_X,
				       .p_offset = offset,
				       .p_vaddr = image_kernel_address(&(*part)->image),
				       .p_filesz = size,
				       .p_memsz = size };

		buffer_append(&core, &segment, sizeof(segment));
		offset += size;
	}
	array_for_each(part, &parts)
		buffer_append(&core, (*part)->memory, (*part)->layout.extents.items->size);
	array_deinit(&parts);
	return packer->take(packer->context,
			    (const char *[]){ SYMFS_KCORE_DIRECTORY "/kcore", NULL }, core.bytes,
			    core.size);
}

static struct error *image_set_pack(struct image_set *set, const struct packer *packer)
{
	for (size_t i = 0; i < image_set_count(set); i++) {
		struct image *image = image_set_at(set, i);

		if (image->base == image && (packer->with_kernel || !image_kernel_address(image)))
			TRY(pack_image(packer, image));
	}
	/* A recording that has a kcore of its own takes that along. */
	if (!packer->with_kernel || image_set_search(set)->kcore_directory)
		return NULL;
	TRY(pack_kallsyms(packer, image_set_kernel(set)));
	return pack_kcore(packer, set);
}

#define COPY_STEP (1 * MIB)

struct packing {
	const struct archive_content *content;
	struct archive_summary *summary;
	struct tar_writer *tar;
	struct hashmap names; /* the hashes of those that are taken */
};

/* False if it is taken: two builds may have had one path. */
static bool claim_name(struct packing *packing, const char *name)
{
	size_t count = packing->names.count;

	hashmap_insert(&packing->names, &(uint64_t){ hash_string(name) });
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
	hashmap_init(&packing.names, sizeof(uint64_t), sizeof(uint64_t));

	struct error *error =
		tar_writer_create(output, &packing.tar) ?: pack_all(&packing, &packer);

	hashmap_deinit(&packing.names);
	tar_writer_destroy(packing.tar);
	return error;
}
