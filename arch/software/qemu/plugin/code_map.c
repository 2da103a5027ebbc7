#include "arch/software/qemu/plugin/code_map.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "util/base/file.h"

void code_map_init(struct code_map *map)
{
	*map = (struct code_map){ 0 };
	saved_code_init(&map->saved);
}

/* The index of the first region that ends after @address. */
static size_t search(const struct code_map *map, uint64_t address)
{
	size_t low = 0, high = map->regions.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (map->regions.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct guest_region *insert(struct code_map *map, size_t index, struct guest_region region)
{
	array_reserve(&map->regions, 1);

	struct guest_region *place = map->regions.items + index;

	memmove(place + 1, place, (map->regions.count++ - index) * sizeof(*place));
	*place = region;
	return place;
}

/* The kernel writes a newline in a path as \012, and those four characters just the same. */
static const char *restore_newlines(char *path)
{
	static const char escape[] = "\\012";

	for (char *next = path; (next = strstr(next, escape)) && access(path, F_OK); next++) {
		const char *rest = next + strlen(escape);

		*next = '\n';
		memmove(next + 1, rest, strlen(rest) + 1);
	}
	return path;
}

/* Gives the path if the mapping is a private one of a file, else "". */
static const char *parse_mapping(char *line, struct mapping_message *mapping)
{
	char access[5] = "";
	uint64_t end = 0;
	int length = 0;

	sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
	       &mapping->address, &end, access, &mapping->offset, &mapping->major, &mapping->minor,
	       &mapping->inode, &length);
	mapping->size = end - mapping->address;
	line[strcspn(line, "\n")] = '\0';
	return length && access[3] == 'p' && line[length] == '/' ? restore_newlines(line + length) :
								   "";
}

/* Asks the kernel what is mapped at @address. Without /proc, it is a page of anonymous memory. */
static char *look_up(const struct guest *guest, uint64_t address, struct mapping_message *mapping)
{
	uintptr_t host = (uintptr_t)guest_pointer(guest, address);
	FILE *maps = fopen("/proc/thread-self/maps", "re");
	AUTO_FREE char *line = NULL;
	const char *path = "";
	size_t capacity = 0;

	*mapping = (struct mapping_message){ .address = host & -GUEST_PAGE_SIZE,
					     .size = GUEST_PAGE_SIZE };
	while (maps && getline(&line, &capacity, maps) > 0) {
		char *dash;

		if (strtoull(line, &dash, 16) > host)
			break;
		if (strtoull(dash + 1, NULL, 16) > host) {
			path = parse_mapping(line, mapping);
			break;
		}
	}
	if (maps)
		fclose(maps);
	mapping->address -= guest->base;
	return xstrdup(path);
}

static void clip(struct mapping_message *mapping, uint64_t start, uint64_t end)
{
	end = min_u64(end, mapping->address + mapping->size);
	start = max_u64(start, mapping->address);
	mapping->offset += start - mapping->address;
	mapping->address = start;
	mapping->size = end - start;
}

/* Returns false if it is not ELF. Such a file may be a cache of code, which does not last. */
static bool view_file(struct guest_region *region, const char *path, uint64_t offset)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	char magic[SELFMAG];

	if (fd < 0 || fstat(fd, &status) || (uint64_t)status.st_size <= offset)
		return true;
	if (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return false;

	void *view = mmap(NULL, region->end - region->start, PROT_READ, MAP_PRIVATE, fd, offset);

	if (view != MAP_FAILED) {
		region->file = view;
		region->file_end = region->start + status.st_size - offset;
	}
	return true;
}

static const struct guest_region *announced(struct guest_region *region,
					    struct announcer *announcer)
{
	if (region->is_unannounced)
		announcer->mapping(announcer,
				   &(struct mapping_message){ .address = region->start,
							      .size = region->end - region->start },
				   "");
	region->is_unannounced = false;
	return region;
}

/* A new one lies within @least and @most. */
static const struct guest_region *find_region(struct code_map *map, const struct guest *guest,
					      uint64_t address, uint64_t least, uint64_t most,
					      struct announcer *announcer)
{
	size_t index = search(map, address);

	if (index < map->regions.count && map->regions.items[index].start <= address)
		return announced(&map->regions.items[index], announcer);

	struct mapping_message mapping;
	AUTO_FREE char *path = look_up(guest, address, &mapping);

	/* The kernel joins neighbouring mappings, of which some may be known already. */
	if (index > 0)
		least = max_u64(least, map->regions.items[index - 1].end);
	if (index < map->regions.count)
		most = min_u64(most, map->regions.items[index].start);
	clip(&mapping, least, most);

	struct guest_region region = { .start = mapping.address,
				       .end = mapping.address + mapping.size };

	/* A JIT compiler maps its jitdump only to have the path recorded. */
	bool keeps_path =
		view_file(&region, path, mapping.offset) || !fnmatch("*/jit-[0-9]*.dump", path, 0);

	announcer->mapping(announcer, &mapping, keeps_path ? path : "");
	return insert(map, index, region);
}

void code_map_add_mapping(struct code_map *map, const struct guest *guest, uint64_t start,
			  uint64_t end, struct announcer *announcer)
{
	find_region(map, guest, start, start, end, announcer);
}

void code_map_add_anonymous(struct code_map *map, uint64_t start, uint64_t end)
{
	insert(map, search(map, start),
	       (struct guest_region){ .start = start, .end = end, .is_unannounced = true });
}

static bool is_in_file(const struct guest_region *region, const struct guest *guest, uint64_t start,
		       uint64_t end)
{
	return region->file && end <= region->file_end &&
	       !memcmp(region->file + (start - region->start), guest_pointer(guest, start),
		       end - start);
}

void code_map_add_block(struct code_map *map, const struct guest *guest, uint64_t start,
			uint64_t end, struct announcer *announcer)
{
	bool in_file = true;

	for (uint64_t from = start, to; from < end; from = to) {
		const struct guest_region *region =
			find_region(map, guest, from, 0, UINT64_MAX, announcer);

		to = min_u64(end, region->end);
		in_file &= is_in_file(region, guest, from, to);
	}
	if (!in_file || saved_code_covers(&map->saved, start, end))
		saved_code_add_block(&map->saved, guest->base, start, end, announcer);
}

/* Cuts the region that @address lies inside in two. */
static void split(struct code_map *map, uint64_t address)
{
	size_t index = search(map, address);

	if (index == map->regions.count || map->regions.items[index].start >= address)
		return;

	struct guest_region upper = map->regions.items[index];

	map->regions.items[index].end = address;
	if (upper.file)
		upper.file += address - upper.start;
	upper.start = address;
	insert(map, index + 1, upper);
}

bool code_map_forget(struct code_map *map, uint64_t start, uint64_t end)
{
	split(map, start);
	split(map, end);

	size_t first = search(map, start), last = search(map, end);
	struct guest_region *regions = map->regions.items;

	if (first >= last)
		return false;
	for (size_t i = first; i < last; i++) {
		if (regions[i].file)
			munmap((void *)regions[i].file, regions[i].end - regions[i].start);
		if (!regions[i].is_unannounced)
			saved_code_forget(&map->saved, regions[i].start, regions[i].end);
	}
	memmove(regions + first, regions + last, (map->regions.count - last) * sizeof(*regions));
	map->regions.count -= last - first;
	return true;
}
