/*
 * Finds functions in .eh_frame. Only the head of each record is read: an FDE starts with the range
 * of its function, in an encoding that its CIE gives. libdw finds an FDE by address, but does not
 * give the ranges of all.
 */
#include "util/elf/stripped.h"

#include <dwarf.h>
#include <lzma.h>

#include "util/base/buffer.h"
#include "util/base/cursor.h"
#include "util/base/dynamic.h"
#include "util/elf/elf_symbols.h"

#define LENGTH_IS_64_BITS UINT32_MAX
#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0xf0
#define LEB128_BITS 7
#define LEB128_MORE 0x80

struct eh_frame {
	struct cursor whole;
	uint64_t address; /* of its first byte */
	size_t pointer_size;
};

static uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	unsigned int bits = 0;

	for (uint8_t byte = LEB128_MORE; byte & LEB128_MORE && bits < 64; bits += LEB128_BITS) {
		byte = cursor_u8(cursor);
		value |= (byte & low_bits(LEB128_BITS)) << bits;
	}
	return is_signed && bits < 64 ? (uint64_t)sign_extend(value, bits) : value;
}

static uint64_t read_number(const struct eh_frame *frame, struct cursor *cursor, uint8_t encoding)
{
	switch (encoding & ENCODING_FORMAT) {
	case DW_EH_PE_absptr:
		return frame->pointer_size == sizeof(uint32_t) ? cursor_u32(cursor) :
								 cursor_u64(cursor);
	case DW_EH_PE_uleb128:
	case DW_EH_PE_sleb128:
		return cursor_leb128(cursor, encoding & DW_EH_PE_signed);
	case DW_EH_PE_udata2:
		return cursor_u16(cursor);
	case DW_EH_PE_sdata2:
		return (int16_t)cursor_u16(cursor);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return (int32_t)cursor_u32(cursor);
	default:
		return cursor_u64(cursor);
	}
}

/* Sets ->overrun for an encoding that no linker uses for the address of code. */
static uint64_t read_address(const struct eh_frame *frame, struct cursor *cursor, uint8_t encoding)
{
	uint64_t here = frame->address + (cursor->next - frame->whole.next);
	uint64_t value = read_number(frame, cursor, encoding);

	if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
		return (here + value) & low_bits(8 * frame->pointer_size);
	cursor->overrun |= encoding & ENCODING_BASE;
	return value;
}

/* What follows the length of the next record. It is empty at the end. */
static struct cursor take_record(struct cursor *records)
{
	uint64_t length = cursor_u32(records);

	return cursor_take(records, length == LENGTH_IS_64_BITS ? cursor_u64(records) : length);
}

/* How the FDEs of the CIE at @position encode addresses. DW_EH_PE_omit if it cannot be read. */
static uint8_t read_encoding(const struct eh_frame *frame, uint64_t position)
{
	struct cursor records = frame->whole;

	cursor_bytes(&records, position);

	struct cursor cie = take_record(&records);
	bool is_cie = !cursor_u32(&cie);
	uint8_t version = cursor_u8(&cie);
	const char *augmentation = cursor_string(&cie);

	if (!is_cie || cie.overrun)
		return DW_EH_PE_omit;
	if (*augmentation != 'z' || !strchr(augmentation, 'R'))
		return DW_EH_PE_absptr;
	cursor_leb128(&cie, false); /* the alignment of code, and of data */
	cursor_leb128(&cie, true);
	if (version == 1) /* the register of the return address */
		cursor_u8(&cie);
	else
		cursor_leb128(&cie, false);
	cursor_leb128(&cie, false); /* the size of the data that the letters stand for */
	for (; *augmentation != 'R'; augmentation++) {
		if (*augmentation == 'L')
			cursor_u8(&cie);
		else if (*augmentation == 'P')
			read_number(frame, &cie, cursor_u8(&cie));
	}

	uint8_t encoding = cursor_u8(&cie);

	return cie.overrun ? DW_EH_PE_omit : encoding;
}

/* The bytes from @address to the end of its segment, but at most @size. */
static struct eh_frame eh_frame_at(const struct binary *binary, uint64_t address, uint64_t size)
{
	struct eh_frame frame = { binary_at(binary, address), address,
				  binary_pointer_size(binary) };

	frame.whole = cursor_take(&frame.whole, min_u64(size, cursor_left(&frame.whole)));
	return frame;
}

/* Without section headers, .eh_frame_hdr is found as a segment, and it points to .eh_frame. */
static struct eh_frame eh_frame_find(const struct binary *binary)
{
	GElf_Shdr section;
	GElf_Phdr segment;

	if (binary_section_named(binary, ".eh_frame", &section))
		return eh_frame_at(binary, section.sh_addr, section.sh_size);
	for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++) {
		if (segment.p_type != PT_GNU_EH_FRAME)
			continue;

		struct eh_frame index = eh_frame_at(binary, segment.p_vaddr, segment.p_filesz);
		struct cursor header = index.whole;

		cursor_u8(&header); /* the version */

		uint8_t encoding = cursor_u8(&header);

		cursor_u16(&header); /* the encodings of its table */

		uint64_t address = read_address(&index, &header, encoding);

		return eh_frame_at(binary, address, header.overrun ? 0 : UINT64_MAX);
	}
	return (struct eh_frame){ 0 };
}

void eh_frame_collect(const struct binary *binary, const struct image_layout *layout,
		      struct symbol_table *table)
{
	const struct eh_frame frame = eh_frame_find(binary);
	struct cursor records = frame.whole;
	uint64_t last_cie = UINT64_MAX;
	uint8_t encoding = DW_EH_PE_omit;

	for (struct cursor record; record = take_record(&records), cursor_left(&record);) {
		uint64_t position = record.next - frame.whole.next;
		uint32_t distance = cursor_u32(&record); /* back to its CIE; 0 in a CIE */

		if (!distance)
			continue;
		if (position - distance != last_cie) {
			last_cie = position - distance;
			encoding = read_encoding(&frame, last_cie);
		}

		uint64_t address = read_address(&frame, &record, encoding);
		struct symbol_entry entry = { .size = read_number(&frame, &record, encoding),
					      .name = "" };

		if (!record.overrun && entry.size && layout_offset(layout, address, &entry.start))
			symbol_table_add(table, entry);
	}
}

/*
 * Go's function table, "pclntab". After a header it lists each function's address with the offset
 * of its description, and then the address at which the last one ends. A description starts with
 * the address again, and with the offset of the name.
 */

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

	/* After the magic: padding, and the sizes of an instruction and of a pointer. */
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

#define LIBLZMA_MAJOR 5
#define LARGEST_FILE (256 * MIB)
#define PIECE_SIZE (16 * KIB)

struct liblzma {
	DYNAMIC_MEMBER(lzma_stream_decoder);
	DYNAMIC_MEMBER(lzma_code);
	DYNAMIC_MEMBER(lzma_end);
};

static struct error *decompress(const Elf_Data *data, struct buffer *plain)
{
	struct liblzma lzma;
	const struct dynamic_function functions[] = {
		DYNAMIC_FUNCTION(&lzma, lzma_stream_decoder),
		DYNAMIC_FUNCTION(&lzma, lzma_code),
		DYNAMIC_FUNCTION(&lzma, lzma_end),
	};

	TRY(dynamic_load("liblzma", LIBLZMA_MAJOR, functions, ARRAY_SIZE(functions)));

	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma.lzma_stream_decoder(&stream, LARGEST_FILE, 0);
	uint8_t piece[PIECE_SIZE];

	stream.next_in = data->d_buf;
	stream.avail_in = data->d_size;
	while (result == LZMA_OK && plain->size < LARGEST_FILE) {
		stream.next_out = piece;
		stream.avail_out = sizeof(piece);
		result = lzma.lzma_code(&stream, LZMA_FINISH);
		buffer_append(plain, piece, sizeof(piece) - stream.avail_out);
	}
	lzma.lzma_end(&stream);
	if (result == LZMA_STREAM_END && plain->size)
		return NULL;
	return error_create(result == LZMA_OK ? "it is too large" : "it is damaged");
}

struct error *mini_debug_open(const struct binary *binary, struct binary **inner)
{
	CLEANUP(buffer_deinit) struct buffer plain = { 0 };
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(binary_section_named(binary, ".gnu_debugdata", &header), NULL);

	*inner = NULL;
	if (!data || !data->d_buf)
		return NULL;
	TRY(error_wrap(decompress(data, &plain), "its MiniDebugInfo cannot be read"));
	*inner = binary_from_bytes(binary->path, plain.bytes, plain.size);
	return (*inner)->elf ? NULL : error_create("its MiniDebugInfo is not an ELF file");
}
