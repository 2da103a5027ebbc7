/*
 * Finds functions in .eh_frame. Only the head of each record is read: an FDE starts with the range
 * of its function, in an encoding that its CIE gives. libdw finds an FDE by address, but does not
 * give the ranges of all.
 */
#include <dwarf.h>

#include "util/base/cursor.h"
#include "util/elf/stripped.h"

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
