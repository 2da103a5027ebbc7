#include "util/elf/binary.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <zstd.h>

#include "util/base/file.h"
#include "util/base/memory.h"

#define COMPRESSION_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
#define MOST_INFLATED (16 * GIB)
#define SECTION_ALIGNMENT 16

/* An empty file takes a byte too, since nothing can be mapped without a size. */
static void *map_private(int fd, size_t size)
{
	return mmap(NULL, max_u64(size, 1), PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

static struct binary *binary_create(const char *path, void *bytes, size_t size)
{
	struct binary *binary = xcalloc(1, sizeof(*binary));

	*binary = (struct binary){ .path = xstrdup(path), .bytes = bytes, .size = size };
	elf_version(EV_CURRENT);
	binary->elf = elf_memory(bytes, size);
	if (elf_kind(binary->elf) == ELF_K_ELF && gelf_getehdr(binary->elf, &binary->header)) {
		binary->build_id = build_id_of_bytes(bytes, size);
	} else {
		elf_end(binary->elf);
		binary->elf = NULL;
	}
	return binary;
}

struct error *binary_open(const char *path, struct binary **binary)
{
	AUTO_CLOSE int fd = -1;
	uint64_t size;

	*binary = NULL;
	TRY(file_open_regular(path, &fd, &size));

	void *bytes = map_private(fd, size);

	if (bytes == MAP_FAILED)
		return error_errno(errno, "cannot map %s", path);
	*binary = binary_create(path, bytes, size);
	return NULL;
}

struct binary *binary_open_build(const char *path, const struct build_id *id)
{
	struct binary *binary;

	error_destroy(binary_open(path, &binary));
	if (binary && binary->elf && (!id->size || build_id_equal(id, &binary->build_id)))
		return binary;
	binary_close(binary);
	return NULL;
}

struct binary *binary_from_bytes(const char *name, const void *bytes, size_t size)
{
	void *copy = map_private(-1, size);

	if (copy == MAP_FAILED)
		memory_exhausted();
	return binary_create(name, memcpy(copy, bytes, size), size);
}

void binary_close(struct binary *binary)
{
	if (!binary)
		return;
	elf_end(binary->elf);
	munmap(binary->bytes, max_u64(binary->size, 1));
	free(binary->path);
	free(binary);
}

bool binary_next_segment(const struct binary *binary, size_t *index, GElf_Phdr *segment)
{
	while (gelf_getphdr(binary->elf, (*index)++, segment)) {
		if (segment->p_type != PT_LOAD || segment->p_offset >= binary->size)
			continue;
		segment->p_filesz = min_u64(segment->p_filesz, binary->size - segment->p_offset);
		if (segment->p_filesz)
			return true;
	}
	return false;
}

struct cursor binary_at(const struct binary *binary, uint64_t address)
{
	struct cursor bytes = { 0 };
	GElf_Phdr segment;

	for (size_t i = 0; !bytes.next && binary_next_segment(binary, &i, &segment);) {
		uint64_t distance = address - segment.p_vaddr;

		if (distance < segment.p_filesz)
			bytes = cursor_over(binary->bytes + segment.p_offset + distance,
					    segment.p_filesz - distance);
	}
	bytes.big_endian = binary->header.e_ident[EI_DATA] == ELFDATA2MSB;
	return bytes;
}

Elf_Scn *binary_next_section(const struct binary *binary, Elf_Scn *section, GElf_Shdr *header)
{
	section = elf_nextscn(binary->elf, section);
	return section && gelf_getshdr(section, header) ? section : NULL;
}

const char *binary_section_name(const struct binary *binary, const GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(binary->elf, &names))
		return "";
	return elf_strptr(binary->elf, names, header->sh_name) ?: "";
}

Elf_Scn *binary_section_named(const struct binary *binary, const char *name, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = binary_next_section(binary, section, header));) {
		if (header->sh_type != SHT_NOBITS &&
		    !strcmp(binary_section_name(binary, header), name))
			return section;
	}
	return NULL;
}

Elf_Scn *binary_section_of_type(const struct binary *binary, unsigned int type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = binary_next_section(binary, section, header));) {
		if (header->sh_type == type)
			return section;
	}
	return NULL;
}

/* The size that @section has when it is inflated, or 0 unless it is compressed with zstd. */
static uint64_t zstd_section_size(Elf_Scn *section, const GElf_Shdr *header)
{
	GElf_Chdr compression;

	if (!(header->sh_flags & SHF_COMPRESSED) || !gelf_getchdr(section, &compression) ||
	    compression.ch_type != COMPRESSION_ZSTD)
		return 0;
	return min_u64(compression.ch_size, MOST_INFLATED + 1);
}

/* In the file's own form. Whether gelf_update_shdr() writes there depends on libelf's version. */
static void store_section_header(struct binary *binary, size_t index, GElf_Shdr *header)
{
	Elf_Scn *section = elf_getscn(binary->elf, index);
	size_t size = gelf_fsize(binary->elf, ELF_T_SHDR, 1, EV_CURRENT);
	uint64_t offset = binary->header.e_shoff + index * size;

	if (!gelf_update_shdr(section, header) || offset > binary->size ||
	    size > binary->size - offset)
		return;

	Elf_Data from = { .d_type = ELF_T_SHDR, .d_version = EV_CURRENT, .d_size = size };
	Elf_Data to = from;

	from.d_buf = gelf_getclass(binary->elf) == ELFCLASS32 ? (void *)elf32_getshdr(section) :
								(void *)elf64_getshdr(section);
	to.d_buf = binary->bytes + offset;
	gelf_xlatetof(binary->elf, &to, &from, binary->header.e_ident[EI_DATA]);
}

/* Inflates @section of @binary to *@end of @copy, and makes the copy's header point there. */
static struct error *inflate_section(const struct binary *binary, Elf_Scn *section,
				     GElf_Shdr header, struct binary *copy, uint64_t *end)
{
	uint64_t size = zstd_section_size(section, &header);
	size_t skipped = gelf_fsize(binary->elf, ELF_T_CHDR, 1, EV_CURRENT);
	Elf_Data *data = size ? elf_rawdata(section, NULL) : NULL;

	if (!size)
		return NULL;
	if (!data || data->d_size < skipped ||
	    ZSTD_decompress(copy->bytes + *end, size, (const uint8_t *)data->d_buf + skipped,
			    data->d_size - skipped) != size)
		return error_create("cannot read the debug information in %s: %s is damaged",
				    binary->path, binary_section_name(binary, &header));
	header.sh_flags &= ~SHF_COMPRESSED;
	header.sh_offset = *end;
	header.sh_size = size;
	store_section_header(copy, elf_ndxscn(section), &header);
	*end += align_up(size, SECTION_ALIGNMENT);
	return NULL;
}

struct error *binary_inflate_zstd(const struct binary *binary, struct binary **copy)
{
	uint64_t end = align_up(binary->size, SECTION_ALIGNMENT), added = 0;
	struct error *error = NULL;
	GElf_Shdr header;

	*copy = NULL;
	for (Elf_Scn *section = NULL; (section = binary_next_section(binary, section, &header));)
		added += align_up(zstd_section_size(section, &header), SECTION_ALIGNMENT);
	if (!added)
		return NULL;

	void *bytes = added <= MOST_INFLATED ? map_private(-1, end + added) : MAP_FAILED;

	if (bytes == MAP_FAILED)
		return error_create("cannot read the debug information in %s: it is too large",
				    binary->path);
	*copy = binary_create(binary->path, memcpy(bytes, binary->bytes, binary->size),
			      end + added);
	for (Elf_Scn *section = NULL;
	     !error && (section = binary_next_section(binary, section, &header));)
		error = inflate_section(binary, section, header, *copy, &end);
	if (error) {
		binary_close(*copy);
		*copy = NULL;
		return error;
	}
	/*
	 * libelf has noted where each section was, and would free that as if it had allocated it.
	 */
	elf_end((*copy)->elf);
	(*copy)->elf = elf_memory(bytes, (*copy)->size);
	return NULL;
}

bool binary_has_symbol_table(const struct binary *binary)
{
	GElf_Shdr header;

	return binary_section_of_type(binary, SHT_SYMTAB, &header);
}

bool binary_has_lines(const struct binary *binary)
{
	GElf_Shdr header;

	return binary_section_named(binary, ".debug_line", &header) ||
	       binary_section_named(binary, ".zdebug_line", &header);
}

bool binary_lacks_code(const struct binary *binary)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = binary_next_section(binary, section, &header));) {
		if (header.sh_type == SHT_NOBITS &&
		    !strcmp(binary_section_name(binary, &header), ".text"))
			return true;
	}
	return false;
}

size_t vdso_of_running_kernel(const void **bytes)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	*bytes = header;
	/* The section headers come last. */
	return header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0;
}
