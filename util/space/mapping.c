/* Turns the mappings that perf records, and the files that a user names, into regions. */
#include <sys/stat.h>

#include "util/image/build_id_cache.h"
#include "util/image/kernel.h"
#include "util/image/kinds.h"
#include "util/space/machine_state.h"

#define VDSO32_NAME "[vdso32]"
#define UPPER_HALF (UINT64_C(1) << 63)

static struct path_facts *path_facts(struct machine *machine, const char *path)
{
	uint64_t hash = hash_string(path);

	return hashmap_insert(&machine->paths, &hash);
}

void machine_expect_build_id(struct machine *machine, const char *path, const struct build_id *id)
{
	struct path_facts *facts = path_facts(machine, path);

	if (!build_id_equal(&facts->build_id, id))
		*facts = (struct path_facts){ .hash = facts->hash, .build_id = *id };
}

void machine_assume_build_id(struct machine *machine, const char *path, const struct build_id *id)
{
	if (!path_facts(machine, path)->build_id.size)
		machine_expect_build_id(machine, path, id);
}

void machine_provide_file(struct machine *machine, const char *path, const void *bytes, size_t size)
{
	struct binary *binary = binary_from_bytes(path, bytes, size);
	struct path_facts *facts = path_facts(machine, path);

	facts->build_id = binary->build_id;
	facts->image = image_of_binary(machine->images, path, binary);
}

static void place(struct machine *machine, const struct machine_mapping *mapping,
		  struct image *image, uint64_t offset, uint64_t time)
{
	uint64_t end = mapping->start + min_u64(mapping->size, UINT64_MAX - mapping->start);

	if (mapping->start < end)
		space_map(machine_space(machine, mapping->pid),
			  region_intern(&machine->regions, image, mapping->start, end, offset),
			  time);
}

static bool is_anonymous(const char *path)
{
	static const char *const prefixes[] = { "//anon",  "/dev/zero", "/anon_hugepage", "/SYSV",
						"/memfd:", "[heap]",	"[stack",	  "[anon" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (starts_with(path, prefixes[i]))
			return true;
	}
	return !*path;
}

void machine_doubt_files_after(struct machine *machine, struct timespec recorded_at,
			       const struct notifier *notifier)
{
	machine->recorded_at = recorded_at;
	machine->notifier = notifier;
}

static bool is_later(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* The files of a symfs are copies, whose times say nothing. */
static void doubt_file(const struct machine *machine, const char *path)
{
	struct stat status;

	if (machine->notifier && !*image_set_search(machine->images)->symfs &&
	    !stat(path, &status) && S_ISREG(status.st_mode) &&
	    is_later(status.st_mtim, machine->recorded_at))
		notify(machine->notifier,
		       "%s is newer than the recording, which has no build id for it\n"
		       "if it was rebuilt its counts are wrong; supply the old file with --symfs DIR",
		       path);
}

static struct image *image_at_path(struct machine *machine, const char *path)
{
	struct path_facts *facts = path_facts(machine, path);

	if (facts->image)
		return facts->image;
	if (!facts->build_id.size)
		doubt_file(machine, path);
	facts->image = image_set_file(machine->images, path, &facts->build_id);
	return facts->image;
}

static struct image *user_image(struct machine *machine, const struct machine_mapping *mapping)
{
	if (mapping->build_id.size)
		return image_of_build(machine->images, mapping->path, &mapping->build_id,
				      mapping->hash, mapping->changed);
	if (mapping->hash) {
		struct image_identity identity = identity_of_hash(mapping->hash);

		return image_of_content(machine->images, mapping->path, &identity);
	}

	struct image *image = image_at_path(machine, mapping->path);

	/* A 32-bit process has another vDSO under the same name. */
	if (!strcmp(mapping->path, VDSO_NAME) && mapping->start <= UINT32_MAX &&
	    image_elf_class(image) == ELFCLASS64)
		return image_at_path(machine, VDSO32_NAME);
	return image;
}

static struct build_id build_id_of_mapping(struct machine *machine,
					   const struct machine_mapping *mapping, const char *path)
{
	return mapping->build_id.size ? mapping->build_id : path_facts(machine, path)->build_id;
}

static void map_saved_range(void *context, uint64_t start, uint64_t size)
{
	struct machine *machine = context;
	struct image *image =
		image_of_module(machine->images, KERNEL_NAME, &(struct build_id){ 0 }, start, size);

	place(machine, &(struct machine_mapping){ .pid = KERNEL_PID, .start = start, .size = size },
	      image, 0, 0);
}

/* Without the right to see the kernel's addresses, perf records zeros. */
static void map_hidden_kernel(struct machine *machine, uint64_t time)
{
	struct image_identity identity = identity_of_file(KERNEL_NAME, NULL);
	struct error *problem =
		error_hint(error_create("the kernel's address was hidden from the recorder"),
			   "record as root, or with kernel.kptr_restrict set to 0");

	place(machine,
	      &(struct machine_mapping){
		      .pid = KERNEL_PID, .start = UPPER_HALF, .size = UPPER_HALF },
	      image_of_nothing(machine->images, KERNEL_NAME, &identity, problem), UPPER_HALF, time);
}

/* The name is "[kernel.kallsyms]SYMBOL", and the file offset is that symbol's address. */
static void map_kernel(struct machine *machine, struct machine_mapping mapping, uint64_t time)
{
	const char *anchor = mapping.path + strlen(KERNEL_NAME);
	struct build_id id = build_id_of_mapping(machine, &mapping, KERNEL_NAME);
	uint64_t end = mapping.start + min_u64(mapping.size, UINT64_MAX - mapping.start);

	if (mapping.offset >= mapping.start && mapping.offset < end)
		mapping.start = mapping.offset;
	if (!mapping.start) {
		map_hidden_kernel(machine, time);
		return;
	}
	mapping.size = end - mapping.start;

	struct image *image =
		image_of_kernel(machine->images, &id, *anchor ? anchor : KERNEL_ANCHOR,
				mapping.start, mapping.size);

	/* A copy of kcore also holds code that no record tells of, such as entry trampolines. */
	if (!array_last(&machine->kernel->versions)->mapped.root)
		kernel_for_each_saved_range(image_set_kernel(machine->images), map_saved_range,
					    machine);
	place(machine, &mapping, image, 0, time);
}

static void map_module(struct machine *machine, const struct machine_mapping *mapping,
		       uint64_t time)
{
	struct build_id id = build_id_of_mapping(machine, mapping, mapping->path);

	place(machine, mapping,
	      image_of_module(machine->images, mapping->path, &id, mapping->start, mapping->size),
	      0, time);
}

void machine_map(struct machine *machine, const struct machine_mapping *mapping, uint64_t time)
{
	if (mapping->pid == KERNEL_PID && starts_with(mapping->path, KERNEL_NAME))
		map_kernel(machine, *mapping, time);
	else if (mapping->pid == KERNEL_PID)
		map_module(machine, mapping, time);
	else if (is_anonymous(mapping->path) && !mapping->hash &&
		 !build_id_of_mapping(machine, mapping, mapping->path).size)
		place(machine, mapping, image_of_anonymous(machine->images, mapping->pid),
		      mapping->start, time);
	else
		place(machine, mapping, user_image(machine, mapping), mapping->offset, time);
}

void machine_add_kernel_symbol(struct machine *machine, const char *name, uint64_t address,
			       uint64_t size, uint64_t time)
{
	place(machine,
	      &(struct machine_mapping){ .pid = KERNEL_PID, .start = address, .size = size },
	      image_of_kernel_symbol(machine->images, name, address, size), 0, time);
}

static void place_fixed(struct machine *machine, struct image *image, uint64_t offset,
			uint64_t size, uint64_t address)
{
	place(machine,
	      &(struct machine_mapping){ .pid = KERNEL_PID, .start = address, .size = size }, image,
	      offset, 0);
}

struct error *machine_add_dump(struct machine *machine, const char *path, uint64_t offset,
			       uint64_t size, uint64_t address)
{
	struct binary *binary;

	TRY(binary_open(path, &binary));
	if (offset > binary->size) {
		binary_close(binary);
		return error_at(path, offset, "the file ends before its code starts");
	}

	struct image_extent code = { .offset = offset,
				     .size = min_u64(size ?: UINT64_MAX, binary->size - offset),
				     .address = address };

	place_fixed(machine, image_of_dump(machine->images, path, binary, code), offset, code.size,
		    address);
	return NULL;
}

struct error *machine_add_file(struct machine *machine, const char *path, uint64_t address,
			       struct placed_file *placed)
{
	struct binary *binary;

	TRY(binary_open(path, &binary));
	if (!binary->elf) {
		*placed = (struct placed_file){ address, address + binary->size, false };
		binary_close(binary);
		return machine_add_dump(machine, path, 0, 0, address);
	}

	struct image *image = image_of_binary(machine->images, path, binary);
	const struct error *problem = image_problem(image);

	if (problem)
		return error_create("%s", problem->message);
	*placed = (struct placed_file){ UINT64_MAX, 0, true };
	array_for_each(extent, &image_state(image)->layout.extents) {
		uint64_t start = address + extent->address;

		place_fixed(machine, image, extent->offset, extent->size, start);
		placed->start = min_u64(placed->start, start);
		placed->end = max_u64(placed->end, start + extent->size);
	}
	return NULL;
}
