/*
 * 64-bit instructions that the installed Zydis may be too old for: Intel APX, FRED, AVX10 and
 * whatever comes next in the same opcode maps. Trace needs only a length and a branch class, and
 * those follow from the form of the encoding.
 */
#include <string.h>

#include "util/isa/x86.h"

#define PREFIX_REPNE 0xf2
#define PREFIX_REP 0xf3
#define PREFIX_VEX3 0xc4
#define PREFIX_EVEX 0x62
#define PREFIX_REX2 0xd5

#define REX2_SIZE 2
#define REX2_ESCAPED 0x80 /* stands for the opcode's escape byte */
#define REX2_REX_BITS 0x0f
#define OPCODE_JMPABS 0xa1

#define VEX3_SIZE 3
#define VEX3_MAP 0x1f
#define EVEX_SIZE 4
#define EVEX_MAP 0x07
#define EVEX_WIDE 0x80	 /* in the third byte */
#define EVEX_PREFIX 0x03 /* there too: the legacy prefix that it stands for */
#define EVEX_PREFIX_OPERAND_SIZE 1

/* These follow the escape byte. */
#define OPCODE_GROUP_6 0x00
#define OPCODE_GROUP_7 0x01
#define OPCODE_ESCAPE_38 0x38
#define OPCODE_ESCAPE_3A 0x3a
#define MODRM_EVENT_RETURN 0xca /* of group 7: erets after repne, eretu after rep */

enum opcode_map {
	MAP_0F = 1,
	MAP_0F38,
	MAP_0F3A,
	MAP_PROMOTED, /* integer instructions with APX's new operands */
	MAP_5,
	MAP_6,
	MAP_MSR, /* a register's number as an immediate */
};

/* The bytes of an instruction, and zeros where they are missing. */
struct encoding {
	uint8_t bytes[2 * ISA_MAX_LENGTH];
	size_t size;
	size_t prefix_count; /* of legacy prefixes */
	uint8_t repeat;	     /* the last rep or repne among them, or 0 */
};

static bool is_legacy_prefix(uint8_t byte)
{
	/* Six segments, operand and address size, lock, repne and rep. */
	return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 || byte == 0xf0 ||
	       byte == PREFIX_REPNE || byte == PREFIX_REP;
}

static void encoding_init(struct encoding *encoding, const uint8_t *code, size_t size)
{
	*encoding = (struct encoding){ .size = min_u64(size, ISA_MAX_LENGTH) };
	memcpy(encoding->bytes, code, encoding->size);
	for (const uint8_t *next = encoding->bytes; is_legacy_prefix(*next); next++) {
		encoding->prefix_count++;
		if (*next == PREFIX_REPNE || *next == PREFIX_REP)
			encoding->repeat = *next;
	}
}

/* No instruction may be longer than ISA_MAX_LENGTH. */
static enum isa_result lacks_bytes(const struct encoding *encoding)
{
	return encoding->size < ISA_MAX_LENGTH ? ISA_TRUNCATED : ISA_INVALID;
}

/* Accepts an instruction that ends before @end. */
static enum isa_result finish(const struct encoding *encoding, const uint8_t *end,
			      enum branch_kind kind, struct instruction *instruction)
{
	size_t length = end - encoding->bytes;

	if (length > encoding->size)
		return lacks_bytes(encoding);
	*instruction = (struct instruction){ .length = length, .kind = kind };
	return ISA_DECODED;
}

static enum isa_result finish_at_modrm(const struct encoding *encoding, const uint8_t *modrm,
				       unsigned int immediate, struct instruction *instruction)
{
	return finish(encoding, modrm + x86_addressing_size(modrm[0], modrm[1]) + immediate,
		      BRANCH_NONE, instruction);
}

/* The rows of opcodes that REX2 may not come before. They include all relative branches. */
static bool rex2_is_reserved(bool is_escaped, uint8_t opcode)
{
	unsigned int row = opcode >> 4;

	if (is_escaped)
		return row == 0x3 || row == 0x8;
	return row == 0x4 || row == 0x7 || row == 0xa || row == 0xe || opcode == OPCODE_ESCAPE ||
	       opcode == PREFIX_REX2 || is_legacy_prefix(opcode);
}

/* REX2 only adds registers, so its instruction is decoded as the older one with REX. */
static enum isa_result decode_rex2(const struct encoding *encoding, struct instruction *instruction)
{
	const uint8_t *rex2 = encoding->bytes + encoding->prefix_count;
	const uint8_t *opcode = rex2 + REX2_SIZE;
	bool is_escaped = rex2[1] & REX2_ESCAPED;

	if (!is_escaped && !(rex2[1] & REX_WIDE) && *opcode == OPCODE_JMPABS) {
		/* Its target is in the code, but PT gives it in a TIP all the same. */
		return finish(encoding, opcode + 1 + sizeof(uint64_t), BRANCH_INDIRECT_JUMP,
			      instruction);
	}
	if (opcode >= encoding->bytes + encoding->size)
		return lacks_bytes(encoding);
	if (rex2_is_reserved(is_escaped, *opcode))
		return ISA_INVALID;

	struct encoding older = *encoding;
	uint8_t *next = older.bytes + older.prefix_count;

	*next++ = PREFIX_REX | (rex2[1] & REX2_REX_BITS);
	if (is_escaped)
		*next++ = OPCODE_ESCAPE;
	memcpy(next, opcode, ISA_MAX_LENGTH - REX2_SIZE);

	/* Without an escape byte, the older one is shorter. */
	enum isa_result result =
		x86_decode_any(ISA_X86_64, older.bytes, older.size - !is_escaped, 0, instruction);

	if (result == ISA_DECODED)
		instruction->length += !is_escaped;
	return result == ISA_TRUNCATED ? lacks_bytes(encoding) : result;
}

static unsigned int promoted_immediate_size(const uint8_t *evex)
{
	bool is_narrow = (evex[2] & (EVEX_WIDE | EVEX_PREFIX)) == EVEX_PREFIX_OPERAND_SIZE;
	unsigned int word = is_narrow ? 2 : 4;
	bool is_test = (evex[EVEX_SIZE + 1] >> 3 & 7) < 2;

	switch (evex[EVEX_SIZE]) {
	case 0x24: /* shld */
	case 0x2c: /* shrd */
	case 0x6b: /* imul */
	case 0x80: /* arithmetic */
	case 0x83:
	case 0xc0: /* shifts */
	case 0xc1:
		return 1;
	case 0x69: /* imul */
	case 0x81: /* arithmetic */
		return word;
	case 0xf6: /* ctest, among not, neg, mul and div */
		return is_test;
	case 0xf7:
		return is_test ? word : 0;
	default:
		return 0;
	}
}

/* Shuffles and shifts by a constant, comparisons, pinsrw and pextrw. */
static bool map_0f_has_immediate(uint8_t opcode)
{
	return (opcode & 0xfc) == 0x70 || opcode == 0xc2 || (opcode >= 0xc4 && opcode <= 0xc6);
}

/* No instruction with VEX or EVEX branches, and all the recent ones have a ModRM byte. */
static enum isa_result decode_vector(const struct encoding *encoding,
				     struct instruction *instruction)
{
	const uint8_t *prefix = encoding->bytes + encoding->prefix_count;
	bool is_evex = *prefix == PREFIX_EVEX;
	const uint8_t *opcode = prefix + (is_evex ? EVEX_SIZE : VEX3_SIZE);
	unsigned int immediate;

	switch (prefix[1] & (is_evex ? EVEX_MAP : VEX3_MAP)) {
	case MAP_0F:
		immediate = map_0f_has_immediate(*opcode);
		break;
	case MAP_0F38:
	case MAP_5:
	case MAP_6:
		immediate = 0;
		break;
	case MAP_0F3A:
		immediate = 1;
		break;
	case MAP_PROMOTED:
		if (!is_evex)
			return ISA_INVALID;
		immediate = promoted_immediate_size(prefix);
		break;
	case MAP_MSR:
		immediate = sizeof(uint32_t);
		break;
	default:
		return ISA_INVALID;
	}
	return finish_at_modrm(encoding, opcode + 1, immediate, instruction);
}

/* Where new instructions without VEX are put: lkgs, wrmsrns, aadd, movrs and the like. */
static enum isa_result decode_escaped(const struct encoding *encoding,
				      struct instruction *instruction)
{
	const uint8_t *escape = encoding->bytes + encoding->prefix_count;

	escape += (*escape & 0xf0) == PREFIX_REX;
	if (*escape != OPCODE_ESCAPE)
		return ISA_INVALID;
	switch (escape[1]) {
	case OPCODE_GROUP_6:
	case OPCODE_GROUP_7:
		return finish_at_modrm(encoding, escape + 2, 0, instruction);
	case OPCODE_ESCAPE_38:
	case OPCODE_ESCAPE_3A:
		return finish_at_modrm(encoding, escape + 3, escape[1] == OPCODE_ESCAPE_3A,
				       instruction);
	default:
		return ISA_INVALID;
	}
}

static bool is_event_return(const struct encoding *encoding)
{
	static const uint8_t opcode[] = { OPCODE_ESCAPE, OPCODE_GROUP_7, MODRM_EVENT_RETURN };

	return encoding->repeat &&
	       !memcmp(encoding->bytes + encoding->prefix_count, opcode, sizeof(opcode));
}

enum isa_result x86_decode_recent(const uint8_t *code, size_t size, uint64_t address,
				  struct instruction *instruction)
{
	struct encoding encoding;

	encoding_init(&encoding, code, size);

	uint8_t first = encoding.bytes[encoding.prefix_count];

	/* The new branches come first: a Zydis that knows them has no class of ours for them. */
	if (first == PREFIX_REX2)
		return decode_rex2(&encoding, instruction);
	if (is_event_return(&encoding)) {
		*instruction = (struct instruction){ .length = encoding.prefix_count + 3,
						     .kind = BRANCH_FAR,
						     .trait = TRAIT_INTERRUPT_RETURN };
		return ISA_DECODED;
	}

	enum isa_result result = x86_decode_any(ISA_X86_64, code, size, address, instruction);

	if (result != ISA_INVALID)
		return result;
	return first == PREFIX_EVEX || first == PREFIX_VEX3 ?
		       decode_vector(&encoding, instruction) :
		       decode_escaped(&encoding, instruction);
}
