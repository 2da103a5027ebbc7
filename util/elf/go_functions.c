/*
 * Go's function table, "pclntab". After a header it lists each function's address with the offset
 * of its description, and then the address at which the last one ends. A description starts with
 * the address again, and with the offset of the name.
 */
#include "util/elf/elf_symbols.h"
#include "util/elf/stripped.h"

#define MAGIC_GO_1_2 0xfffffffb
#define MAGIC_GO_1_16 0xfffffffa
#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
/* Between the offset of the names and that of the functions: units, files and values by pc. */
#define OTHER_TABLES 3

struct go_table {
	struct cursor list;	    /* of addresses and offsets */
	struct cursor descriptions; /* what those offsets count from */
	struct cursor names;
	uint64_t count;
	size_t field_size; /* of an address or an offset in the list */
	uint64_t base;	   /* what addresses count from */
};

static struct cursor cursor_after(struct cursor cursor, uint64_t size)
{
	cursor_bytes(&cursor, size);
	return cursor;
}

/* Since Go 1.18. The linker may leave it to a relocation, or leave it out. */
static uint64_t read_text_start(const struct binary *binary, uint64_t address)
{
	GElf_Shdr text;
	uint64_t start = elf_pointer_at(binary, address);

	return !start && binary_section_named(binary, ".text", &text) ? text.sh_addr : start;
}

static bool go_table_open(const struct binary *binary, uint64_t address, struct go_table *table)
{
	const struct cursor whole = binary_at(binary, address);
	struct cursor header = whole;
	size_t word = binary_pointer_size(binary);
	uint32_t magic = cursor_u32(&header);
	bool is_relative = magic == MAGIC_GO_1_18 || magic == MAGIC_GO_1_20;

	/* The magic number is followed by padding, and the sizes of an instruction and a pointer.
	 */
	if ((!is_relative && magic != MAGIC_GO_1_2 && magic != MAGIC_GO_1_16) ||
	    cursor_u16(&header) || !cursor_u8(&header) || cursor_u8(&header) != word)
		return false;
	*table = (struct go_table){ .count = cursor_number(&header, word),
				    .field_size = is_relative ? sizeof(uint32_t) : word };
	if (magic == MAGIC_GO_1_2) {
		table->list = header;
		table->descriptions = table->names = whole;
	} else {
		cursor_bytes(&header, word); /* the number of files */
		if (is_relative) {
			table->base = read_text_start(binary, address + (header.next - whole.next));
			cursor_bytes(&header, word);
		}
		table->names = cursor_after(whole, cursor_number(&header, word));
		cursor_bytes(&header, OTHER_TABLES * word);
		table->list = cursor_after(whole, cursor_number(&header, word));
		table->descriptions = table->list;
	}
	return !header.overrun && table->count &&
	       table->count < cursor_left(&table->list) / (2 * table->field_size);
}

/* An external linker merges the table's section of a PIE into .data.rel.ro. */
static bool go_table_find(const struct binary *binary, struct go_table *table)
{
	GElf_Shdr section;

	if (binary_section_named(binary, ".gopclntab", &section) ||
	    binary_section_named(binary, ".data.rel.ro.gopclntab", &section))
		return go_table_open(binary, section.sh_addr, table);
	if (!binary_section_named(binary, ".data.rel.ro", &section))
		return false;

	struct cursor data = binary_at(binary, section.sh_addr);
	uint64_t size = min_u64(section.sh_size, cursor_left(&data));

	for (uint64_t at = 0; at < size; at += sizeof(uint32_t)) {
		if (cursor_u32(&data) >= MAGIC_GO_1_18 &&
		    go_table_open(binary, section.sh_addr + at, table))
			return true;
	}
	return false;
}

struct error *go_functions_collect(const struct binary *binary, const struct image_layout *layout,
				   struct symbol_table *table)
{
	struct go_table go;
	GElf_Shdr section;

	if (!binary_section_named(binary, ".go.buildinfo", &section) &&
	    !binary_section_named(binary, ".gopclntab", &section))
		return NULL;
	if (!go_table_find(binary, &go))
		return error_create("its Go function table is damaged or of an unknown version");

	uint64_t start = cursor_number(&go.list, go.field_size);

	for (uint64_t i = 0; i < go.count; i++) {
		struct cursor description =
			cursor_after(go.descriptions, cursor_number(&go.list, go.field_size));
		uint64_t end = cursor_number(&go.list, go.field_size);

		cursor_bytes(&description, go.field_size);

		struct cursor name = cursor_after(go.names, cursor_u32(&description));
		struct symbol_entry entry = { .size = end - start,
					      .name = cursor_string(&name),
					      .binding = BINDING_LOCAL };

		if (!description.overrun && *entry.name && start < end &&
		    layout_offset(layout, go.base + start, &entry.start))
			symbol_table_add(table, entry);
		start = end;
	}
	return NULL;
}
