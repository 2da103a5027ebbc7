/* A binary is a file in memory, with its ELF structure if it has one. */
#pragma once

#include <gelf.h>

#include "util/image/build_id.h"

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
void binary_close(struct binary *binary);

/* The next PT_LOAD segment with content, cut to the size of the file. *@index starts at 0. */
bool binary_next_segment(const struct binary *binary, size_t *index, GElf_Phdr *segment);
/* The section after @section, or the first if that is NULL, and its header. */
Elf_Scn *binary_next_section(const struct binary *binary, Elf_Scn *section, GElf_Shdr *header);
const char *binary_section_name(const struct binary *binary, const GElf_Shdr *header);
/* The first section with that name or type that has content, or NULL. */
Elf_Scn *binary_section_named(const struct binary *binary, const char *name, GElf_Shdr *header);
Elf_Scn *binary_section_of_type(const struct binary *binary, unsigned int type, GElf_Shdr *header);

bool binary_has_symbol_table(const struct binary *binary);
bool binary_has_lines(const struct binary *binary);
/* As a separate debug file does, which has the build id of its program too. */
bool binary_lacks_code(const struct binary *binary);
