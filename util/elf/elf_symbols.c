#include "util/elf/elf_symbols.h"

#include <inttypes.h>
#include <limits.h>

#include "util/base/cursor.h"
#include "util/base/hashmap.h"

/* One SHT_SYMTAB or SHT_DYNSYM section. */
struct elf_symbols {
	Elf_Data *data;
	const char *names;
	size_t names_size; /* up to the last NUL */
};

/* A null @section, or one that cannot be read, has no symbols. */
static struct elf_symbols elf_symbols_open(const struct binary *binary, Elf_Scn *section)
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

/* The name of symbol @index, which may be "". NULL if there is no such symbol. */
static const char *elf_symbols_get(const struct elf_symbols *symbols, size_t index,
				   GElf_Sym *symbol)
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
			 const struct image_layout *layout, struct symbol_table *table)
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
					 .is_ifunc = GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC,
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

bool elf_symbols_import(const struct binary *binary, const char *name)
{
	GElf_Shdr header;
	struct elf_symbols symbols =
		elf_symbols_open(binary, binary_section_of_type(binary, SHT_DYNSYM, &header));
	GElf_Sym symbol;
	const char *found;

	for (size_t i = 0; (found = elf_symbols_get(&symbols, i, &symbol)); i++) {
		if (symbol.st_shndx != SHN_UNDEF)
			continue;

		AUTO_FREE char *plain = demangle(found);

		if (!strcmp(found, name) || (plain && !strcmp(plain, name)))
			return true;
	}
	return false;
}

uint64_t elf_pointer_at(const struct binary *binary, uint64_t address)
{
	struct cursor stored = binary_at(binary, address);
	GElf_Shdr header;
	GElf_Rela relocation;

	for (Elf_Scn *section = NULL; (section = binary_next_section(binary, section, &header));) {
		Elf_Data *data = header.sh_type == SHT_RELA && header.sh_flags & SHF_ALLOC ?
					 elf_getdata(section, NULL) :
					 NULL;

		for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
			if (relocation.r_offset != address)
				continue;

			struct elf_symbols symbols =
				elf_symbols_open(binary, elf_getscn(binary->elf, header.sh_link));
			GElf_Sym symbol = { 0 };

			if (GELF_R_SYM(relocation.r_info) &&
			    (!elf_symbols_get(&symbols, GELF_R_SYM(relocation.r_info), &symbol) ||
			     symbol.st_shndx == SHN_UNDEF))
				return 0;
			return symbol.st_value + relocation.r_addend;
		}
	}
	return cursor_number(&stored, binary_pointer_size(binary));
}

#define X86_STUB_SIZE 16
#define X86_SHORT_STUB_SIZE 8
#define X86_ENDBR_MASK 0xfeffffff
#define X86_ENDBR 0xfa1e0ff3
#define X86_BND_PREFIX 0xf2
#define X86_JUMP_MEMORY 0x25ff /* jmp *ADDRESS; relative to the next instruction in 64-bit mode */
#define X86_JUMP_EBX 0xa3ff    /* jmp *OFFSET(%ebx) */
#define X86_PUSH_IMMEDIATE 0x68

#define A64_SIZE 4
#define A64_PAGE_BITS 12
#define A64_BTI_C 0xd503245f
#define A64_ADRP_MASK 0x9f00001f
#define A64_ADRP_X16 0x90000010
#define A64_LDR_MASK 0xffc003ff
#define A64_LDR_X17_X16 0xf9400211
#define A64_STUB_LIMIT 24

struct got_slot {
	uint64_t address;
	const char *name;
};

struct plt {
	const struct binary *binary;
	struct symbol_table *table;
	struct hashmap slots;
	struct hashmap resolvers; /* of indirect functions: slots, but by the function's address */
	ARRAY(const char *) lazy_names; /* in the order of the PLT's relocations */
	uint64_t got;
};

static void index_resolvers(struct plt *plt, Elf_Scn *section)
{
	struct elf_symbols symbols = elf_symbols_open(plt->binary, section);
	GElf_Sym symbol;
	const char *name;

	for (size_t i = 0; (name = elf_symbols_get(&symbols, i, &symbol)); i++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC)
			continue;

		struct got_slot *known = hashmap_insert(&plt->resolvers, &symbol.st_value);

		if (!known->name || strspn(name, "_") < strspn(known->name, "_") ||
		    (*name != '_' && GELF_ST_BIND(symbol.st_info) == STB_GLOBAL))
			known->name = name;
	}
}

static bool get_relocation(Elf_Data *data, unsigned int type, int index, GElf_Rela *relocation)
{
	GElf_Rel plain;

	if (type == SHT_RELA)
		return gelf_getrela(data, index, relocation);
	if (!gelf_getrel(data, index, &plain))
		return false;
	*relocation = (GElf_Rela){ .r_offset = plain.r_offset, .r_info = plain.r_info };
	return true;
}

static const char *relocation_name(const struct plt *plt, const struct elf_symbols *symbols,
				   const GElf_Rela *relocation)
{
	GElf_Sym symbol;

	if (GELF_R_SYM(relocation->r_info))
		return elf_symbols_get(symbols, GELF_R_SYM(relocation->r_info), &symbol);

	const struct got_slot *resolver = hashmap_find(&plt->resolvers, &relocation->r_addend);

	if (resolver)
		return resolver->name;
	if (GELF_R_TYPE(relocation->r_info) != (plt->binary->header.e_machine == EM_AARCH64 ?
							R_AARCH64_IRELATIVE :
							R_X86_64_IRELATIVE))
		return NULL;

	/* An IFUNC whose symbol was stripped is called as objdump calls it. */
	AUTO_FREE char *name = xasprintf("*ABS*+0x%" PRIx64, (uint64_t)relocation->r_addend);

	return arena_strndup(&plt->table->names, name, strlen(name));
}

static void index_relocations(struct plt *plt, Elf_Scn *section, const GElf_Shdr *header)
{
	const struct binary *binary = plt->binary;
	struct elf_symbols symbols =
		elf_symbols_open(binary, elf_getscn(binary->elf, header->sh_link));
	bool lazy = strstr(binary_section_name(binary, header), ".plt");
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Rela relocation;

	for (int i = 0; get_relocation(data, header->sh_type, i, &relocation); i++) {
		const char *name = relocation_name(plt, &symbols, &relocation);

		if (name)
			((struct got_slot *)hashmap_insert(&plt->slots, &relocation.r_offset))
				->name = name;
		if (lazy)
			array_push(&plt->lazy_names, name);
	}
}

static const char *slot_name(const struct plt *plt, uint64_t address)
{
	const struct got_slot *slot = hashmap_find(&plt->slots, &address);

	return slot ? slot->name : NULL;
}

static void add_stub(struct plt *plt, const char *name, uint64_t offset, uint64_t limit)
{
	if (!name || !*name)
		return;

	AUTO_FREE char *stub = xasprintf("%.*s@plt", (int)strcspn(name, "@"), name);

	symbol_table_add(plt->table,
			 (struct symbol_entry){
				 .start = offset,
				 .size = limit,
				 .name = arena_strndup(&plt->table->names, stub, strlen(stub)),
				 .binding = BINDING_GLOBAL,
				 .open_ended = true,
			 });
}

/* Where the PLT is split in two, the half that binds lazily only pushes its relocation's place. */
static const char *x86_lazy_name(const struct plt *plt, uint32_t pushed)
{
	size_t index =
		plt->binary->header.e_machine == EM_386 ? pushed / sizeof(Elf32_Rel) : pushed;

	return index < plt->lazy_names.count ? plt->lazy_names.items[index] : NULL;
}

static const char *x86_stub_name(const struct plt *plt, const uint8_t *stub, size_t size,
				 uint64_t address)
{
	struct cursor code = cursor_over(stub, size);

	if ((load_le(stub, sizeof(uint32_t)) & X86_ENDBR_MASK) == X86_ENDBR)
		cursor_u32(&code);
	if (*code.next == X86_BND_PREFIX)
		cursor_u8(&code);
	if (*code.next == X86_PUSH_IMMEDIATE) {
		cursor_u8(&code);
		return x86_lazy_name(plt, cursor_u32(&code));
	}

	uint16_t opcode = cursor_u16(&code);
	int32_t operand = cursor_u32(&code);

	if (code.overrun || (opcode != X86_JUMP_MEMORY && opcode != X86_JUMP_EBX))
		return NULL;
	if (plt->binary->header.e_machine == EM_X86_64)
		return slot_name(plt, address + (code.next - stub) + operand);
	return slot_name(plt, (uint32_t)(operand + (opcode == X86_JUMP_EBX ? plt->got : 0)));
}

/* Stubs that are never bound lazily are short: the next one's jump comes after 8 bytes. */
static size_t x86_stub_size(const uint8_t *code, size_t size)
{
	if (size % X86_STUB_SIZE)
		return X86_SHORT_STUB_SIZE;
	return code[0] == code[X86_SHORT_STUB_SIZE] && code[1] == code[X86_SHORT_STUB_SIZE + 1] ?
		       X86_SHORT_STUB_SIZE :
		       X86_STUB_SIZE;
}

static void collect_x86(struct plt *plt, const uint8_t *code, const GElf_Shdr *section)
{
	size_t size = x86_stub_size(code, section->sh_size);

	for (size_t at = 0; at + size <= section->sh_size; at += size) {
		add_stub(plt, x86_stub_name(plt, code + at, size, section->sh_addr + at),
			 section->sh_offset + at, size);
	}
}

static uint64_t a64_slot(uint32_t adrp, uint32_t load, uint64_t address)
{
	uint64_t pages = sign_extend((adrp >> 5 & low_bits(19)) << 2 | (adrp >> 29 & 3), 21);

	return (((address >> A64_PAGE_BITS) + pages) << A64_PAGE_BITS) +
	       (load >> 10 & low_bits(12)) * sizeof(uint64_t);
}

/* A stub is [bti c;] adrp x16, PAGE; ldr x17, [x16, OFFSET]; and a few more. */
static void collect_a64(struct plt *plt, const uint8_t *code, const GElf_Shdr *section)
{
	for (size_t at = 0; at + 2 * A64_SIZE <= section->sh_size; at += A64_SIZE) {
		uint32_t adrp = load_le(code + at, A64_SIZE);
		uint32_t load = load_le(code + at + A64_SIZE, A64_SIZE);

		if ((adrp & A64_ADRP_MASK) != A64_ADRP_X16 ||
		    (load & A64_LDR_MASK) != A64_LDR_X17_X16)
			continue;

		bool guarded = at && load_le(code + at - A64_SIZE, A64_SIZE) == A64_BTI_C;
		size_t start = guarded ? at - A64_SIZE : at;

		add_stub(plt, slot_name(plt, a64_slot(adrp, load, section->sh_addr + at)),
			 section->sh_offset + start,
			 min_u64(A64_STUB_LIMIT, section->sh_size - start));
	}
}

static void collect_section(struct plt *plt, const char *name)
{
	const struct binary *binary = plt->binary;
	GElf_Shdr section;

	if (!binary_section_named(binary, name, &section) || section.sh_offset > binary->size ||
	    !section.sh_size || section.sh_size > binary->size - section.sh_offset)
		return;
	/* What belongs to no stub, as the call of the resolver does, goes by the section's name. */
	symbol_table_add(plt->table, (struct symbol_entry){ .start = section.sh_offset,
							    .size = section.sh_size,
							    .name = name,
							    .is_label = true,
							    .open_ended = true });
	if (binary->header.e_machine == EM_X86_64 || binary->header.e_machine == EM_386)
		collect_x86(plt, binary->bytes + section.sh_offset, &section);
	else if (binary->header.e_machine == EM_AARCH64)
		collect_a64(plt, binary->bytes + section.sh_offset, &section);
}

static void index_slots(struct plt *plt)
{
	const struct binary *binary = plt->binary;
	GElf_Shdr header;

	index_resolvers(plt, binary_section_of_type(binary, SHT_DYNSYM, &header));
	index_resolvers(plt, binary_section_of_type(binary, SHT_SYMTAB, &header));
	for (Elf_Scn *section = NULL; (section = binary_next_section(binary, section, &header));) {
		if ((header.sh_type == SHT_RELA || header.sh_type == SHT_REL) &&
		    header.sh_flags & SHF_ALLOC)
			index_relocations(plt, section, &header);
	}
	if (binary_section_named(binary, ".got.plt", &header) ||
	    binary_section_named(binary, ".got", &header))
		plt->got = header.sh_addr;
}

void plt_collect(const struct binary *binary, struct symbol_table *table)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	struct plt plt = { .binary = binary, .table = table };

	hashmap_init(&plt.slots, sizeof(uint64_t), sizeof(struct got_slot));
	hashmap_init(&plt.resolvers, sizeof(uint64_t), sizeof(struct got_slot));
	index_slots(&plt);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		collect_section(&plt, sections[i]);
	hashmap_deinit(&plt.slots);
	hashmap_deinit(&plt.resolvers);
	array_deinit(&plt.lazy_names);
}
