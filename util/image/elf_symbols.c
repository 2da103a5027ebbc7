#include "util/image/elf_symbols.h"

#include <limits.h>

struct elf_symbols elf_symbols_open(const struct binary *binary, Elf_Scn *section)
{
	GElf_Shdr header;

	if (!section || !gelf_getshdr(section, &header))
		return (struct elf_symbols){ 0 };

	Elf_Data *names = elf_getdata(elf_getscn(binary->elf, header.sh_link), NULL);
	const char *last = names && names->d_buf ? memrchr(names->d_buf, 0, names->d_size) : NULL;

	if (!last)
		return (struct elf_symbols){ 0 };
	return (struct elf_symbols){ .data = elf_getdata(section, NULL),
				     .names = names->d_buf,
				     .names_size = last + 1 - (const char *)names->d_buf };
}

const char *elf_symbols_get(const struct elf_symbols *symbols, size_t index, GElf_Sym *symbol)
{
	if (!symbols->data || index > INT_MAX || !gelf_getsym(symbols->data, index, symbol))
		return NULL;
	return symbol->st_name < symbols->names_size ? symbols->names + symbol->st_name : "";
}

/* On Arm, $a, $d, $t and $x say what kind of bytes follow. */
static bool is_mapping_symbol(const char *name)
{
	return name[0] == '$' && name[1] && strchr("adtx", name[1]) && (!name[2] || name[2] == '.');
}

static bool names_code(const GElf_Sym *symbol, const char *name)
{
	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE)
		return false;
	switch (GELF_ST_TYPE(symbol->st_info)) {
	case STT_FUNC:
	case STT_GNU_IFUNC:
	case STT_OBJECT:
		return symbol->st_name;
	case STT_NOTYPE:
		return *name && !is_mapping_symbol(name) &&
		       GELF_ST_VISIBILITY(symbol->st_other) != STV_HIDDEN &&
		       GELF_ST_VISIBILITY(symbol->st_other) != STV_INTERNAL;
	default:
		return false;
	}
}

static enum symbol_binding binding_of(const GElf_Sym *symbol)
{
	if (GELF_ST_BIND(symbol->st_info) == STB_GLOBAL)
		return BINDING_GLOBAL;
	return GELF_ST_BIND(symbol->st_info) == STB_WEAK ? BINDING_WEAK : BINDING_LOCAL;
}

/* For each section, the address where its code ends, or 0 if it has none that counts. */
static uint64_t *find_code_ends(const struct binary *binary, size_t *count)
{
	if (elf_getshdrnum(binary->elf, count))
		*count = 0;

	uint64_t *ends = xcalloc(*count, sizeof(*ends));
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = binary_next_section(binary, section, &header));) {
		if (elf_ndxscn(section) < *count && header.sh_flags & SHF_EXECINSTR &&
		    (binary->header.e_type != ET_REL ||
		     !strcmp(binary_section_name(binary, &header), ".text")))
			ends[elf_ndxscn(section)] = header.sh_addr + header.sh_size;
	}
	return ends;
}

void elf_symbols_collect(const struct binary *binary, unsigned int type,
			 const struct layout *layout, struct symbol_table *table)
{
	GElf_Shdr header;
	struct elf_symbols symbols =
		elf_symbols_open(binary, binary_section_of_type(binary, type, &header));
	size_t section_count;
	AUTO_FREE uint64_t *ends = find_code_ends(binary, &section_count);
	GElf_Sym symbol;
	const char *name;

	for (size_t i = 0; (name = elf_symbols_get(&symbols, i, &symbol)); i++) {
		/* The lowest bit of an A32 file's function says that it is Thumb code. */
		uint64_t address = symbol.st_value & ~low_bits(binary->header.e_machine == EM_ARM);
		uint64_t start = address;

		if (!names_code(&symbol, name) || symbol.st_shndx >= section_count ||
		    address >= ends[symbol.st_shndx] ||
		    (binary->header.e_type != ET_REL && !layout_offset(layout, address, &start)))
			continue;
		symbol_table_add(table,
				 (struct symbol_entry){
					 .start = start,
					 .size = symbol.st_size ?: ends[symbol.st_shndx] - address,
					 .name = name,
					 .binding = binding_of(&symbol),
					 .is_label = GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE,
					 .open_ended = !symbol.st_size,
				 });
	}
}

bool elf_symbols_value(const struct binary *binary, const char *name, uint64_t *value)
{
	GElf_Shdr header;
	struct elf_symbols symbols =
		elf_symbols_open(binary, binary_section_of_type(binary, SHT_SYMTAB, &header));
	GElf_Sym symbol;
	const char *found;

	for (size_t i = 0; (found = elf_symbols_get(&symbols, i, &symbol)); i++) {
		if (!strcmp(found, name)) {
			*value = symbol.st_value;
			return true;
		}
	}
	return false;
}
