#include "arch/software/native/runtime/decode.h"

#include "util/base/cursor.h"

enum opcode_map {
	MAP_ONE_BYTE,
	MAP_0F,
	MAP_0F38,
	MAP_0F3A,
	MAP_APX,
	MAP_XOP_BYTE = 8,
	MAP_XOP_DWORD = 10,
};

enum immediate {
	IMMEDIATE_NONE,
	IMMEDIATE_BYTE,
	IMMEDIATE_TWO_BYTES,
	IMMEDIATE_THREE_BYTES,
	IMMEDIATE_FOUR_BYTES,
	IMMEDIATE_WORD, /* of the operand size, but at most four bytes */
	IMMEDIATE_FULL, /* of the operand size */
	IMMEDIATE_ADDRESS,
};

/* The bits of a form. Its lowest three are an enum immediate. */
enum {
	IMMEDIATE_MASK = 7,
	HAS_MODRM = 1 << 3,
	ONLY_LOADS = 1 << 4,	 /* it does not write its memory operand */
	STORES = 1 << 5,	 /* though it has no ModRM */
	NAMES_REGISTER = 1 << 6, /* in the opcode's lowest bits */
	IS_GROUP = 1 << 7,	 /* ModRM's reg field extends the opcode */
	REPLACES_FLAGS = 1 << 8,
	ROLE_SHIFT = 9,
};

#define ESCAPE 0x0f
/* The index of an opcode that follows the escape. */
#define ESCAPED(opcode) (0x100 + (opcode))
#define OPCODE_VZEROUPPER 0x77
#define PREFIX_REPNE 0xf2
#define PREFIX_REP 0xf3
#define VECTOR_32_BIT_SYSTEM_CALL 0x80
#define MODRM_XBEGIN 0xf8

#define MOD_REGISTER 3
#define RM_HAS_SIB 4
#define BASE_IS_ABSENT 5 /* as r/m or the SIB's base, under mod 0 */

/* clang-format off */
#define M HAS_MODRM
#define LOAD (HAS_MODRM | ONLY_LOADS)
#define GROUP (HAS_MODRM | IS_GROUP)
#define IB IMMEDIATE_BYTE
#define IZ IMMEDIATE_WORD
#define I32 IMMEDIATE_FOUR_BYTES
#define SETS REPLACES_FLAGS
#define AS(role) (ROLE_##role << ROLE_SHIFT)
#define BAD AS(INVALID)
#define RANGE(first, last) [(first) ... (last)]
#define RANGE_0F(first, last) [ESCAPED(first) ... ESCAPED(last)]
#define ARITHMETIC(first, flags, store) \
	RANGE(first, (first) + 1) = (store) | (flags), RANGE((first) + 2, (first) + 3) = LOAD | (flags), \
	[(first) + 4] = IB | (flags), [(first) + 5] = IZ | (flags)

/* An opcode that is not listed has no operand bytes. Prefixes and escapes never get here. */
static const uint16_t forms[ESCAPED(UINT8_MAX) + 1] = {
	ARITHMETIC(0x00, SETS, M), ARITHMETIC(0x08, SETS, M),			/* add, or */
	ARITHMETIC(0x10, 0, M), ARITHMETIC(0x18, 0, M),				/* adc, sbb */
	ARITHMETIC(0x20, SETS, M), ARITHMETIC(0x28, SETS, M),			/* and, sub */
	ARITHMETIC(0x30, SETS, M), ARITHMETIC(0x38, SETS, LOAD),		/* xor, cmp */
	RANGE(0x06, 0x07) = BAD, [0x0e] = BAD, RANGE(0x16, 0x17) = BAD, RANGE(0x1e, 0x1f) = BAD,
	[0x27] = BAD, [0x2f] = BAD, [0x37] = BAD, [0x3f] = BAD, RANGE(0x60, 0x61) = BAD,
	[0x82] = BAD, [0x9a] = BAD, [0xce] = BAD, [0xd4] = BAD, [0xd6] = BAD, [0xea] = BAD,
	RANGE(0x50, 0x5f) = NAMES_REGISTER,					/* push, pop */
	[0x63] = LOAD,								/* movsxd */
	[0x68] = IZ, [0x6a] = IB,						/* push */
	[0x69] = LOAD | IZ, [0x6b] = LOAD | IB,					/* imul */
	RANGE(0x70, 0x7f) = IB | AS(CONDITIONAL),
	[0x80] = GROUP | IB, [0x81] = GROUP | IZ, [0x83] = GROUP | IB,		/* arithmetic */
	RANGE(0x84, 0x85) = LOAD | SETS,					/* test */
	RANGE(0x86, 0x89) = M, RANGE(0x8a, 0x8b) = LOAD,			/* xchg, mov */
	[0x8c] = M, [0x8d] = LOAD, RANGE(0x8e, 0x8f) = GROUP,			/* lea, pop */
	RANGE(0x90, 0x97) = NAMES_REGISTER,					/* xchg */
	RANGE(0xa0, 0xa1) = IMMEDIATE_ADDRESS, RANGE(0xa2, 0xa3) = IMMEDIATE_ADDRESS | STORES,
	RANGE(0xa4, 0xa5) = STORES, RANGE(0xaa, 0xab) = STORES,			/* movs, stos */
	[0xa8] = IB | SETS, [0xa9] = IZ | SETS,					/* test */
	RANGE(0xb0, 0xb7) = NAMES_REGISTER | IB,				/* mov */
	RANGE(0xb8, 0xbf) = NAMES_REGISTER | IMMEDIATE_FULL,
	RANGE(0xc0, 0xc1) = GROUP | IB, RANGE(0xd0, 0xd3) = GROUP,		/* shifts */
	[0xc2] = IMMEDIATE_TWO_BYTES | AS(RETURN), [0xc3] = AS(RETURN),
	[0xc6] = GROUP | IB, [0xc7] = GROUP | IZ,				/* mov */
	[0xc8] = IMMEDIATE_THREE_BYTES,						/* enter */
	[0xca] = IMMEDIATE_TWO_BYTES | AS(FAR), [0xcb] = AS(FAR), [0xcf] = AS(IRET),
	[0xcc] = AS(TRAP), [0xcd] = IB | AS(TRAP), [0xf1] = AS(TRAP), [0xf4] = AS(FAULT),
	[0xd5] = AS(APX),
	RANGE(0xd8, 0xdf) = M,							/* x87 */
	RANGE(0xe0, 0xe3) = IB | AS(LOOP), RANGE(0xe4, 0xe7) = IB,		/* in, out */
	[0xe8] = I32 | AS(CALL), [0xe9] = I32 | AS(JUMP), [0xeb] = IB | AS(JUMP),
	RANGE(0xf6, 0xf7) = GROUP, RANGE(0xfe, 0xff) = GROUP,

	RANGE_0F(0x00, 0x03) = M, [ESCAPED(0x04)] = BAD, [ESCAPED(0x05)] = AS(SYSCALL),
	[ESCAPED(0x0a)] = BAD, [ESCAPED(0x0b)] = AS(FAULT), [ESCAPED(0x0c)] = BAD,
	[ESCAPED(0x0d)] = LOAD, [ESCAPED(0x0f)] = M | IB,			/* 3DNow! */
	[ESCAPED(0x10)] = LOAD, RANGE_0F(0x11, 0x17) = M,			/* SSE moves */
	RANGE_0F(0x18, 0x1e) = M, [ESCAPED(0x1f)] = LOAD,			/* hints, nop */
	RANGE_0F(0x20, 0x23) = IB | AS(FAULT), RANGE_0F(0x24, 0x27) = BAD,	/* mov to cr */
	[ESCAPED(0x28)] = LOAD, RANGE_0F(0x29, 0x2d) = M,
	RANGE_0F(0x2e, 0x2f) = LOAD | SETS,					/* comisd */
	[ESCAPED(0x34)] = AS(FAR), [ESCAPED(0x36)] = BAD, [ESCAPED(0x39)] = BAD,
	RANGE_0F(0x3b, 0x3f) = BAD,
	RANGE_0F(0x40, 0x4f) = LOAD,						/* cmov */
	RANGE_0F(0x50, 0x6f) = LOAD, RANGE_0F(0x70, 0x73) = LOAD | IB,
	RANGE_0F(0x74, 0x76) = LOAD, RANGE_0F(0x78, 0x7d) = M,
	RANGE_0F(0x7e, 0x7f) = M,
	RANGE_0F(0x80, 0x8f) = I32 | AS(CONDITIONAL), RANGE_0F(0x90, 0x9f) = M,	/* set */
	[ESCAPED(0xa3)] = LOAD, [ESCAPED(0xa4)] = M | IB, RANGE_0F(0xa5, 0xa7) = M,
	[ESCAPED(0xa9)] = AS(USES_GS), [ESCAPED(0xab)] = M, [ESCAPED(0xac)] = M | IB,
	[ESCAPED(0xad)] = M, [ESCAPED(0xae)] = GROUP, [ESCAPED(0xaf)] = LOAD,
	RANGE_0F(0xb0, 0xb4) = M, [ESCAPED(0xb5)] = M | AS(USES_GS),
	RANGE_0F(0xb6, 0xb7) = LOAD, RANGE_0F(0xbe, 0xbf) = LOAD,		/* movzx */
	[ESCAPED(0xb8)] = LOAD, [ESCAPED(0xb9)] = M | AS(FAULT), [ESCAPED(0xba)] = M | IB,
	[ESCAPED(0xbb)] = M, RANGE_0F(0xbc, 0xbd) = LOAD,
	RANGE_0F(0xc0, 0xc1) = M, [ESCAPED(0xc2)] = LOAD | IB, [ESCAPED(0xc3)] = M,
	RANGE_0F(0xc4, 0xc6) = LOAD | IB, [ESCAPED(0xc7)] = M,
	RANGE_0F(0xc8, 0xcf) = NAMES_REGISTER,					/* bswap */
	RANGE_0F(0xd0, 0xf6) = M, [ESCAPED(0xf7)] = M | STORES,			/* SSE2 */
	RANGE_0F(0xf8, 0xfe) = LOAD, [ESCAPED(0xff)] = M | AS(FAULT),
};
/* clang-format on */

struct decoding {
	const uint8_t *code, *next;
	struct x86_instruction *instruction;
	unsigned int map;
	uint8_t repeat; /* the last such prefix, or 0 */
	bool is_narrow, has_gs;
};

static void take_prefixes(struct decoding *decoding)
{
	struct x86_instruction *instruction = decoding->instruction;

	for (; decoding->next < decoding->code + ISA_MAX_LENGTH; decoding->next++) {
		uint8_t byte = *decoding->next;

		if ((byte & 0xf0) == REX_PREFIX) {
			instruction->rex = byte & 0x0f;
			instruction->rex_at = decoding->next - decoding->code;
			continue;
		}
		switch (byte) {
		case PREFIX_OPERAND_SIZE:
			decoding->is_narrow = true;
			break;
		case PREFIX_ADDRESS_SIZE:
			instruction->has_short_address = true;
			break;
		case PREFIX_FS:
			instruction->has_fs = true;
			break;
		case PREFIX_GS:
			decoding->has_gs = true;
			break;
		case PREFIX_REPNE ... PREFIX_REP:
			decoding->repeat = byte;
			break;
		case 0x26: /* the other segments, and lock */
		case 0x2e:
		case 0x36:
		case 0x3e:
		case 0xf0:
			break;
		default:
			return;
		}
		/* A REX prefix counts only if it comes last. */
		instruction->has_prefix = true;
		instruction->rex = 0;
		instruction->rex_at = -1;
	}
}

/* VEX, EVEX and XOP have the bits R, X and B and a further register, all inverted. */
static bool take_vector_prefix(struct decoding *decoding)
{
	enum {
		EVEX = 0x62,
		XOP = 0x8f,
		VEX3 = 0xc4,
		VEX2 = 0xc5
	};
	struct x86_instruction *instruction = decoding->instruction;
	const uint8_t *prefix = decoding->next;
	uint8_t inverted = ~prefix[1];

	if (prefix[0] == VEX2) {
		decoding->map = MAP_0F;
		decoding->next += 2;
		instruction->rex = inverted >> 5 & REX_R;
		instruction->registers = 1 << (inverted >> 3 & 15);
		return true;
	}
	if (prefix[0] != VEX3 && prefix[0] != EVEX &&
	    (prefix[0] != XOP || (prefix[1] & 0x1f) < MAP_XOP_BYTE))
		return false;
	decoding->map = prefix[1] & (prefix[0] == EVEX ? 0x07 : 0x1f);
	decoding->next += prefix[0] == EVEX ? 4 : 3;
	instruction->rex = inverted >> 5;
	instruction->rex_at = prefix + 1 - decoding->code;
	instruction->registers = 1 << ((uint8_t)~prefix[2] >> 3 & 15);
	return true;
}

static unsigned int vector_form(unsigned int map, uint8_t opcode)
{
	switch (map) {
	case MAP_0F:
		if (opcode == OPCODE_VZEROUPPER)
			return 0;
		return M | ((forms[ESCAPED(opcode)] & (M | IMMEDIATE_MASK)) == (M | IB) &&
					    (opcode >> 4 == 0x7 || opcode >> 4 == 0xc) ?
				    IB :
				    0);
	case MAP_0F3A:
	case MAP_XOP_BYTE:
		return M | IB;
	case MAP_XOP_DWORD:
		return M | I32;
	case MAP_APX:
		return M | AS(APX);
	default:
		return M;
	}
}

/* Takes the opcode, and gives its form. */
static unsigned int take_opcode(struct decoding *decoding)
{
	struct x86_instruction *instruction = decoding->instruction;

	instruction->is_legacy = !take_vector_prefix(decoding);
	instruction->opcode = *decoding->next++;
	if (!instruction->is_legacy)
		return vector_form(decoding->map, instruction->opcode);
	instruction->is_one_byte = instruction->opcode != ESCAPE;
	if (instruction->is_one_byte)
		return forms[instruction->opcode];

	uint8_t second = instruction->opcode = *decoding->next++;

	if (second == 0x38 || second == 0x3a) {
		instruction->opcode = *decoding->next++;
		return second == 0x3a ? M | IB : M;
	}
	/* extrq and insertq */
	if (second == 0x78 && (decoding->is_narrow || decoding->repeat == PREFIX_REPNE))
		return M | IMMEDIATE_TWO_BYTES;
	return forms[ESCAPED(second)];
}

/* What ModRM's reg field adds to the form of a group. */
static unsigned int member_form(const struct decoding *decoding, uint8_t modrm)
{
	enum {
		ADC = 2,
		SBB = 3,
		CMP = 7
	};
	unsigned int member = modrm >> 3 & 7;

	switch (decoding->instruction->opcode) {
	case 0x80 ... 0x83:
		return (member == ADC || member == SBB ? 0 : SETS) | (member == CMP ? LOAD : 0);
	case 0x8e: /* mov to a segment register */
		return member == 5 ? AS(USES_GS) : 0;
	case 0xae: /* rdgsbase and wrgsbase */
		return decoding->repeat == PREFIX_REP && modrm >> 6 == MOD_REGISTER &&
				       (member == 1 || member == 3) ?
			       AS(USES_GS) :
			       0;
	case 0xc7:
		return modrm == MODRM_XBEGIN ? AS(XBEGIN) : 0;
	case 0xf6 ... 0xf7: /* test has an immediate; then not, neg, and the rest only load */
		if (member < 2)
			return LOAD | SETS | (decoding->instruction->opcode == 0xf6 ? IB : IZ);
		return member == 2 ? 0 : member == 3 ? SETS : LOAD;
	case 0xff:
		return member == 2		  ? AS(INDIRECT_CALL) :
		       member == 4		  ? AS(INDIRECT_JUMP) :
		       member == 3 || member == 5 ? AS(FAR) :
						    0;
	default:
		return 0;
	}
}

static void name_register(struct x86_instruction *instruction, unsigned int field, uint8_t rex_bit)
{
	instruction->registers |= 1 << ((field & 7) + (instruction->rex & rex_bit ? 8 : 0));
}

static void take_modrm(struct decoding *decoding, unsigned int form)
{
	static const uint8_t displacement_sizes[] = { 0, 1, 4, 0 };
	struct x86_instruction *instruction = decoding->instruction;

	instruction->modrm_at = decoding->next - decoding->code;

	uint8_t modrm = *decoding->next++;
	unsigned int mod = modrm >> 6, base = modrm & 7;
	bool has_sib = mod != MOD_REGISTER && base == RM_HAS_SIB;

	if (!(form & IS_GROUP))
		name_register(instruction, modrm >> 3, REX_R);
	if (has_sib) {
		name_register(instruction, *decoding->next >> 3, REX_X);
		base = *decoding->next++ & 7;
	}

	bool lacks_base = !mod && base == BASE_IS_ABSENT;
	bool is_on_stack = base == RSP && !(instruction->rex & REX_B);

	if (!lacks_base)
		name_register(instruction, base, REX_B);
	instruction->is_rip_relative = lacks_base && !has_sib;
	if (instruction->is_rip_relative)
		instruction->distance = load_le64(decoding->next);
	instruction->may_store = mod != MOD_REGISTER && !(form & ONLY_LOADS) && !is_on_stack;
	decoding->next += lacks_base ? 4 : displacement_sizes[mod];
}

static unsigned int immediate_size(const struct decoding *decoding, enum immediate immediate)
{
	bool is_wide = decoding->instruction->rex & REX_W;

	if (immediate <= IMMEDIATE_FOUR_BYTES)
		return immediate;
	if (immediate == IMMEDIATE_ADDRESS)
		return decoding->instruction->has_short_address ? 4 : 8;
	if (is_wide)
		return immediate == IMMEDIATE_FULL ? 8 : 4;
	return decoding->is_narrow ? 2 : 4;
}

static void take_immediate(struct decoding *decoding, unsigned int size)
{
	struct x86_instruction *instruction = decoding->instruction;
	uint64_t bytes = load_le64(decoding->next);

	decoding->next += size;
	switch (instruction->role) {
	case ROLE_CONDITIONAL:
	case ROLE_LOOP:
	case ROLE_CALL:
	case ROLE_JUMP:
	case ROLE_XBEGIN:
		instruction->distance = sign_extend(bytes, 8 * size);
		break;
	case ROLE_RETURN:
		instruction->popped = size ? bytes : 0;
		break;
	case ROLE_TRAP:
		if (size && (uint8_t)bytes == VECTOR_32_BIT_SYSTEM_CALL)
			instruction->role = ROLE_FAR;
		break;
	case ROLE_IRET:
		if (!(instruction->rex & REX_W))
			instruction->role = ROLE_FAR;
		break;
	default:
		break;
	}
}

/* The most that decode_padded() reads: prefixes, an opcode, an address and a word of immediate. */
#define PADDED_SIZE (ISA_MAX_LENGTH + 5 + 6 + 8)

static void decode_padded(const uint8_t code[PADDED_SIZE], struct x86_instruction *instruction)
{
	struct decoding decoding = { .code = code, .next = code, .instruction = instruction };

	*instruction = (struct x86_instruction){ .rex_at = -1 };
	take_prefixes(&decoding);

	unsigned int form = take_opcode(&decoding);

	if (form & IS_GROUP)
		form |= member_form(&decoding, *decoding.next);
	if (form & HAS_MODRM)
		take_modrm(&decoding, form);
	if (form & NAMES_REGISTER)
		name_register(instruction, instruction->opcode, REX_B);
	instruction->may_store |= !!(form & STORES);
	instruction->replaces_flags = form & REPLACES_FLAGS;
	instruction->role = form >> ROLE_SHIFT;
	take_immediate(&decoding, immediate_size(&decoding, form & IMMEDIATE_MASK));
	instruction->length = decoding.next - code;
	if (instruction->length > ISA_MAX_LENGTH) {
		instruction->length = ISA_MAX_LENGTH;
		instruction->role = ROLE_INVALID;
	} else if (decoding.has_gs) {
		instruction->role = ROLE_USES_GS;
	}
}

bool x86_decode(const uint8_t *code, size_t size, struct x86_instruction *instruction)
{
	if (likely(size >= PADDED_SIZE)) {
		decode_padded(code, instruction);
		return true;
	}

	uint8_t padded[PADDED_SIZE] = { 0 };

	memcpy(padded, code, size);
	decode_padded(padded, instruction);
	return instruction->length <= size;
}
