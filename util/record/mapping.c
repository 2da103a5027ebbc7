#include "util/record/mapping.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "util/base/cursor.h"
#include "util/base/file.h"
#include "util/base/memory.h"
#include "util/image/locate.h"

/* The part of an MMAP2 record that says which file it is. It follows pid, tid and three u64. */
#define IDENTITY_OFFSET (sizeof(struct perf_event_header) + 4 * sizeof(uint64_t))

union identity {
	struct {
		uint32_t major, minor;
		uint64_t inode, generation;
	};
	struct {
		uint8_t id_size;
		uint8_t reserved[3];
		uint8_t id[BUILD_ID_MAX_SIZE];
	};
};

static bool parse_identity(struct cursor *body, uint16_t misc, struct mapping *mapping)
{
	const union identity *identity = cursor_bytes(body, sizeof(*identity));
	uint32_t protection = cursor_u32(body);

	cursor_u32(body); /* flags */
	if (body->overrun)
		return false;
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		mapping->id =
			build_id_make(identity->id, min_u64(identity->id_size, BUILD_ID_MAX_SIZE));
	} else {
		mapping->device = makedev(identity->major, identity->minor);
		mapping->inode = identity->inode;
	}
	return mapping->in_kernel || (protection & PROT_EXEC);
}

bool mapping_parse(const struct perf_event_header *record, struct mapping *mapping)
{
	if (record->type != PERF_RECORD_MMAP && record->type != PERF_RECORD_MMAP2)
		return false;

	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));

	*mapping = (struct mapping){
		.in_kernel =
			(record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL,
	};
	mapping->pid = cursor_u32(&body);
	cursor_u32(&body); /* tid */
	mapping->start = cursor_u64(&body);
	mapping->size = cursor_u64(&body);
	cursor_u64(&body); /* file offset */
	if (record->type == PERF_RECORD_MMAP2 && !parse_identity(&body, record->misc, mapping))
		return false;
	mapping->path = cursor_string(&body);
	return !body.overrun && !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
}

bool mapping_has_file(const struct mapping *mapping)
{
	static const char *const memory[] = { "//", "/dev/zero", "/anon_hugepage", "/SYSV" };

	for (size_t i = 0; i < ARRAY_SIZE(memory); i++) {
		if (starts_with(mapping->path, memory[i]))
			return false;
	}
	return mapping->path[0] == '/' && !jitdump_is_named(mapping->path);
}

/* On btrfs and overlayfs, stat() may change the device and the high bits of the inode. */
static bool has_inode(const struct stat *status, uint64_t inode)
{
	return (uint32_t)status->st_ino == (uint32_t)inode;
}

static bool is_mapped_file(const struct mapping *mapping, int fd, const struct build_id *id)
{
	struct stat status;

	if (mapping->id.size)
		return build_id_equal(id, &mapping->id);
	return !mapping->inode || (!fstat(fd, &status) && has_inode(&status, mapping->inode));
}

static int open_if_mapped(const struct mapping *mapping, const char *path, struct build_id *id)
{
	uint64_t size;
	int fd;

	error_destroy(file_open_regular(path, &fd, &size));
	if (fd < 0)
		return -1;
	*id = build_id_of_fd(fd);
	if (!is_mapped_file(mapping, fd, id))
		file_close(&fd);
	return fd;
}

int mapping_open(const struct mapping *mapping, struct build_id *id)
{
	AUTO_FREE char *in_its_root = xasprintf("/proc/%d/root%s", mapping->pid, mapping->path);
	AUTO_FREE char *by_address =
		xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapping->pid, mapping->start,
			  mapping->start + mapping->size);
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", mapping->pid);
	/* The last two need no name, but may be another file: they need something to check. */
	const char *paths[] = { in_its_root, mapping->path, by_address, program };
	size_t count = mapping->inode || mapping->id.size ? ARRAY_SIZE(paths) : 2;
	int fd = -1;

	for (size_t i = 0; i < count && fd < 0; i++)
		fd = open_if_mapped(mapping, paths[i], id);
	return fd;
}

bool mapping_was_replaced(const struct mapping *mapping)
{
	struct stat status;

	return mapping->inode && !stat(mapping->path, &status) &&
	       status.st_dev == mapping->device && !has_inode(&status, mapping->inode);
}

void mapping_stamp(const struct perf_event_header *record, const struct build_id *id,
		   struct buffer *copy)
{
	struct perf_event_header *stamped = buffer_extend(copy, record->size);
	union identity identity = { .id_size = id->size };

	memcpy(identity.id, id->bytes, sizeof(identity.id));
	memcpy(stamped, record, record->size);
	memcpy((char *)stamped + IDENTITY_OFFSET, &identity, sizeof(identity));
	stamped->misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
}
