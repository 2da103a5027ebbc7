#include "util/elf/binary.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "util/base/file.h"
#include "util/base/memory.h"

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
