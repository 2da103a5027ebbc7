/* A binary is a file in memory, with its ELF structure if it has one. */
#pragma once

#include <gelf.h>

#include "util/base/array.h"
#include "util/base/cursor.h"
#include "util/elf/build_id.h"

struct binary {
	char *path;
	uint8_t *bytes; /* a private copy, which may be written to */
	size_t size;
	Elf *elf;	  /* NULL if it is not ELF */
	GElf_Ehdr header; /* zero if it is not ELF */
	struct build_id build_id;
};

MUST_CHECK struct error *binary_open(const char *path, struct binary **binary);
/* NULL unless @path is ELF and has build id @id. Any ELF file will do if @id is empty. */
struct binary *binary_open_build(const char *path, const struct build_id *id);
struct binary *binary_from_bytes(const char *name, const void *bytes, size_t size);
/*
 * libelf reads sections that are compressed with zstd only from 0.189 on. This makes a *@copy in
 * which they are plain. That is NULL if @binary has none.
 */
MUST_CHECK struct error *binary_inflate_zstd(const struct binary *binary, struct binary **copy);
void binary_close(struct binary *binary);

/* The next PT_LOAD segment with content, cut to the size of the file. *@index starts at 0. */
bool binary_next_segment(const struct binary *binary, size_t *index, GElf_Phdr *segment);
/* The bytes from @address to the end of its segment. It is empty if no segment has them. */
struct cursor binary_at(const struct binary *binary, uint64_t address);
/* The section after @section, or the first if that is NULL, and its header. */
Elf_Scn *binary_next_section(const struct binary *binary, Elf_Scn *section, GElf_Shdr *header);
const char *binary_section_name(const struct binary *binary, const GElf_Shdr *header);
/* The first section with that name or type that has content, or NULL. */
Elf_Scn *binary_section_named(const struct binary *binary, const char *name, GElf_Shdr *header);
Elf_Scn *binary_section_of_type(const struct binary *binary, unsigned int type, GElf_Shdr *header);

static inline size_t binary_pointer_size(const struct binary *binary)
{
	return binary->header.e_ident[EI_CLASS] == ELFCLASS32 ? sizeof(uint32_t) : sizeof(uint64_t);
}

bool binary_has_symbol_table(const struct binary *binary);
bool binary_has_lines(const struct binary *binary);
/* As a separate debug file does, which has the build id of its program too. */
bool binary_lacks_code(const struct binary *binary);

/* The layout of an image relates its offsets to its bytes and to the addresses in its ELF file. */
struct image_extent {
	uint64_t offset, size;
	uint64_t address;
	uint8_t *bytes; /* NULL if only the address is known */
};

struct image_layout {
	ARRAY(struct image_extent) extents; /* where two overlap, the first counts */
};

static inline const struct image_extent *layout_extent(const struct image_layout *layout,
						       uint64_t offset)
{
	array_for_each(extent, &layout->extents) {
		if (offset - extent->offset < extent->size)
			return extent;
	}
	return NULL;
}

static inline bool layout_offset(const struct image_layout *layout, uint64_t address,
				 uint64_t *offset)
{
	array_for_each(extent, &layout->extents) {
		if (address - extent->address < extent->size) {
			*offset = address - extent->address + extent->offset;
			return true;
		}
	}
	return false;
}

/* The vDSO is code that the kernel maps into every process. It has no file. */

/* This process's own. Returns its size, which is 0 if there is none. */
size_t vdso_of_running_kernel(const void **bytes);
