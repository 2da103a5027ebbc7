#include "util/elf/code_hash.h"

#include <unistd.h>

#include "util/base/crc32c.h"
#include "util/base/hashmap.h"
#include "util/base/memory.h"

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
