#include "util/elf/build_id.h"

#include <ctype.h>
#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/base/crc32c.h"
#include "util/base/cursor.h"
#include "util/base/file.h"
#include "util/base/hashmap.h"
#include "util/base/memory.h"
#include "util/elf/binary.h"

#define KERNEL_NOTES "/sys/kernel/notes"
#define NOTE_ALIGNMENT 4
#define LARGEST_HASHED_FILE (256 * MIB)

struct build_id build_id_make(const void *bytes, size_t size)
{
	struct build_id id = { .size = min_u64(size, BUILD_ID_MAX_SIZE) };

	if (id.size)
		memcpy(id.bytes, bytes, id.size);
	return id;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return !a->size == !b->size && !memcmp(a->bytes, b->bytes, sizeof(a->bytes));
}

struct build_id_text build_id_format(const struct build_id *id)
{
	struct build_id_text result = { "" };

	for (size_t i = 0; i < id->size; i++)
		snprintf(result.text + 2 * i, sizeof("ff"), "%02x", id->bytes[i]);
	return result;
}

bool build_id_parse(const char *text, struct build_id *id)
{
	*id = (struct build_id){ 0 };
	for (; id->size < BUILD_ID_MAX_SIZE && isxdigit(text[0]) && isxdigit(text[1]); text += 2)
		id->bytes[id->size++] = strtoul((char[]){ text[0], text[1], '\0' }, NULL, 16);
	return id->size && !*text;
}

/* Ends @elf, which may be NULL. */
static struct build_id take_build_id(Elf *elf)
{
	const void *bytes = NULL;
	ssize_t size = elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
	struct build_id id = build_id_make(bytes, size > 0 ? size : 0);

	elf_end(elf);
	return id;
}

struct build_id build_id_of_bytes(const void *bytes, size_t size)
{
	elf_version(EV_CURRENT);
	return take_build_id(elf_memory((char *)bytes, size));
}

struct build_id build_id_of_fd(int fd)
{
	elf_version(EV_CURRENT);
	return take_build_id(elf_begin(fd, ELF_C_READ_MMAP, NULL));
}

struct build_id build_id_of_notes(const void *notes, size_t size)
{
	struct cursor cursor = cursor_over(notes, size);

	cursor.big_endian = BYTE_ORDER == BIG_ENDIAN;
	while (cursor_left(&cursor)) {
		uint32_t name_size = cursor_u32(&cursor);
		uint32_t id_size = cursor_u32(&cursor);
		uint32_t type = cursor_u32(&cursor);
		const char *name = cursor_bytes(&cursor, align_up(name_size, NOTE_ALIGNMENT));
		const void *id = cursor_bytes(&cursor, align_up(id_size, NOTE_ALIGNMENT));

		if (!cursor.overrun && type == NT_GNU_BUILD_ID &&
		    name_size == sizeof(ELF_NOTE_GNU) && !memcmp(name, ELF_NOTE_GNU, name_size))
			return build_id_make(id, id_size);
	}
	return (struct build_id){ 0 };
}

struct build_id build_id_of_running_kernel(void)
{
	CLEANUP(buffer_deinit) struct buffer notes = { 0 };

	error_destroy(file_read_all(KERNEL_NOTES, MIB, &notes));
	return build_id_of_notes(notes.bytes, notes.size);
}

bool fd_is_elf(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

/* The file is read and not mapped, since it may shrink meanwhile. */
uint64_t content_hash_of_fd(int fd, uint64_t size)
{
	if (!size || size > LARGEST_HASHED_FILE)
		return 0;

	AUTO_FREE void *bytes = malloc(size);

	return bytes && pread(fd, bytes, size, 0) == (ssize_t)size ? hash_bytes(bytes, size) : 0;
}

struct build_id build_id_of_hash(uint64_t hash)
{
	uint64_t digits = htobe64(hash);

	return build_id_make(&digits, sizeof(digits));
}

/* The hash is the CRC of the CRCs of such blocks, several of which are summed side by side. */
#define HASHED_BLOCK_SIZE (16 * KIB)
#define BLOCKS_PER_STEP 4
#define HASH_STEP_SIZE (BLOCKS_PER_STEP * HASHED_BLOCK_SIZE)
#define IS_HASHED (UINT64_C(1) << 32)

/* A file that may shrink meanwhile is read, and not mapped. */
struct hashed_content {
	int fd;
	uint8_t *step;		     /* for reading ->fd */
	const struct binary *binary; /* or NULL */
};

/* NULL if they are not all there. */
static const uint8_t *content_at(const struct hashed_content *content, uint64_t offset, size_t size)
{
	const struct binary *binary = content->binary;

	if (binary)
		return offset <= binary->size && size <= binary->size - offset ?
			       binary->bytes + offset :
			       NULL;
	return pread(content->fd, content->step, size, offset) == (ssize_t)size ? content->step :
										  NULL;
}

static bool add_segment(const struct hashed_content *content, const GElf_Phdr *segment,
			uint32_t *crc)
{
	/* A segment may start with the ELF header, which says where the section headers are. */
	for (uint64_t done = segment->p_offset ? 0 : sizeof(Elf64_Ehdr); done < segment->p_filesz;
	     done += HASH_STEP_SIZE) {
		size_t size = min_u64(segment->p_filesz - done, HASH_STEP_SIZE);
		const uint8_t *bytes = content_at(content, segment->p_offset + done, size);
		uint32_t crcs[BLOCKS_PER_STEP] = { 0 };

		if (!bytes)
			return false;
		crc32c_blocks(bytes, size, HASHED_BLOCK_SIZE, crcs);
		for (size_t i = 0; i < BLOCKS_PER_STEP; i++)
			crcs[i] = htole32(crcs[i]);
		*crc = crc32c(*crc, crcs, sizeof(crcs));
	}
	return true;
}

static uint64_t hash_segments(Elf *elf, const struct hashed_content *content)
{
	uint32_t crc = 0;
	GElf_Phdr segment;

	if (elf_kind(elf) != ELF_K_ELF)
		return 0;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    !add_segment(content, &segment, &crc))
			return 0;
	}
	return IS_HASHED | crc;
}

uint64_t code_hash_of_fd(int fd)
{
	AUTO_FREE uint8_t *step = xmalloc(HASH_STEP_SIZE);

	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	uint64_t hash = hash_segments(elf, &(struct hashed_content){ .fd = fd, .step = step });

	elf_end(elf);
	return hash;
}

uint64_t code_hash_of_binary(const struct binary *binary)
{
	return hash_segments(binary->elf, &(struct hashed_content){ .binary = binary });
}

struct build_id build_id_of_variant(const struct build_id *id, uint64_t code_hash)
{
	return build_id_of_hash(hash_bytes(id->bytes, sizeof(id->bytes)) ^ code_hash);
}
