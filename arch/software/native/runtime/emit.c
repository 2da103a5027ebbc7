#include "arch/software/native/runtime/emit.h"

#include "util/base/cursor.h"
#include "util/base/memory.h"

#define BLOCK_ALIGNMENT 16
#define STUB_SIZE 20

#define OPCODE_LEA 0x8d
#define OPCODE_LOAD_CONSTANT 0xb8
#define PREFIX_CS 0x2e /* it has no effect */

#define MODRM(mod, name, rm) ((mod) << 6 | ((name)&7) << 3 | (rm))
#define MOD_DISPLACEMENT_8 1
#define MOD_DISPLACEMENT_32 2
#define RM_HAS_SIB 4
#define RM_RIP_RELATIVE 5
#define SIB_ABSOLUTE 0x25
#define SIB_RCX_ALONE 0x0d

void emitter_begin(struct emitter *emitter, struct cache *cache, uint64_t address,
		   enum entry_kind entry)
{
	emitter->cache = cache;
	emitter->block = cache_begin_block(cache, address, entry);
	emitter->next = cache->writable + cache->next_code;
	emitter->now = (struct point){ 0 };
	emitter->is_copying = false;
	emitter->links_exits = true;
	emitter->point_count = 0;
}

void emitter_end(struct emitter *emitter)
{
	struct cached_block *block = emitter->block;
	size_t size = emitter->point_count * sizeof(*emitter->points);

	block->points = memcpy(cache_add_record(emitter->cache, size), emitter->points, size);
	block->point_count = emitter->point_count;
	cache_end_block(emitter->cache, block, align_up(emitter_offset(emitter), BLOCK_ALIGNMENT));
}

void emit_point(struct emitter *emitter)
{
	emitter->now.code = emitter_offset(emitter) - emitter->block->start;
	if (emitter->point_count &&
	    emitter->points[emitter->point_count - 1].code == emitter->now.code)
		emitter->point_count--;
	emitter->points[emitter->point_count++] = emitter->now;
	emitter->is_copying = false;
}

static void emit_opcode(struct emitter *emitter, uint8_t rex, unsigned int opcode)
{
	if (rex)
		EMIT(emitter, REX_PREFIX | rex);
	if (opcode > UINT8_MAX)
		EMIT(emitter, opcode >> 8);
	EMIT(emitter, opcode);
}

static void emit_gs_with_sib(struct emitter *emitter, uint8_t rex, unsigned int opcode,
			     unsigned int name, uint32_t offset, uint8_t sib)
{
	EMIT(emitter, PREFIX_GS);
	emit_opcode(emitter, rex | (name >= R8 ? REX_R : 0), opcode);
	EMIT(emitter, MODRM(0, name, RM_HAS_SIB), sib);
	emit_u32(emitter, offset);
}

void emit_gs(struct emitter *emitter, uint8_t rex, unsigned int opcode, unsigned int name,
	     uint32_t offset)
{
	emit_gs_with_sib(emitter, rex, opcode, name, offset, SIB_ABSOLUTE);
}

void emit_gs_indexed(struct emitter *emitter, uint8_t rex, unsigned int opcode, unsigned int name,
		     uint32_t offset, unsigned int scale)
{
	emit_gs_with_sib(emitter, rex, opcode, name, offset,
			 __builtin_ctz(scale) << 6 | SIB_RCX_ALONE);
}

/* Whether every instruction of the block can address it relative to RIP. */
static bool is_in_reach(const struct emitter *emitter, uint64_t address)
{
	uint64_t distance = address - (uintptr_t)(emitter->cache->code + emitter->block->start);

	return fits_32_bits(distance) && fits_32_bits(distance - MAX_BLOCK_CODE);
}

/* The displacement of a RIP-relative operand that ends its instruction. */
static void emit_distance(struct emitter *emitter, uint64_t address)
{
	uint8_t *end = emitter->cache->code + emitter_offset(emitter) + sizeof(uint32_t);

	emit_u32(emitter, address - (uintptr_t)end);
}

void emit_constant(struct emitter *emitter, enum x86_register name, uint64_t value)
{
	uint8_t rex = name >= R8 ? REX_B : 0;

	if (value <= UINT32_MAX) {
		emit_opcode(emitter, rex, OPCODE_LOAD_CONSTANT + (name & 7));
		emit_u32(emitter, value);
	} else if (is_in_reach(emitter, value)) {
		emit_opcode(emitter, REX_W | (rex ? REX_R : 0), OPCODE_LEA);
		EMIT(emitter, MODRM(0, name, RM_RIP_RELATIVE));
		emit_distance(emitter, value);
	} else {
		emit_opcode(emitter, REX_W | rex, OPCODE_LOAD_CONSTANT + (name & 7));
		emit_bytes(emitter, &value, sizeof(value));
	}
}

void emit_borrow(struct emitter *emitter, enum x86_register name)
{
	if (emitter->now.spilled == name)
		return;
	emit_gs(emitter, REX_W, OPCODE_STORE, name, GS_SPILL);
	emit_state(emitter, spilled, name);
}

void emit_give_back(struct emitter *emitter)
{
	emit_gs(emitter, REX_W, OPCODE_LOAD, emitter->now.spilled, GS_SPILL);
	emit_state(emitter, spilled, 0);
}

void emit_program_r11(struct emitter *emitter)
{
	if (emitter->now.r11 == R11_PROGRAM)
		return;
	emit_point(emitter);
	emit_gs(emitter, REX_W, OPCODE_STORE, R11, GS_PARKED_OUTCOMES);
	emit_gs(emitter, REX_W, OPCODE_LOAD, R11, GS_PROGRAM_R11);
	emit_state(emitter, r11, R11_PROGRAM);
}

void emit_outcomes_r11(struct emitter *emitter)
{
	emit_point(emitter);
	if (emitter->now.r11 == R11_OUTCOMES)
		return;
	if (emitter->now.r11 == R11_PROGRAM)
		emit_gs(emitter, REX_W, OPCODE_STORE, R11, GS_PROGRAM_R11);
	emit_gs(emitter, REX_W, OPCODE_LOAD, R11, GS_PARKED_OUTCOMES);
	emit_state(emitter, r11, R11_OUTCOMES);
}

/* Whole words are copied, since a short rep movsb is slow. There is room after the block. */
static uint8_t *copy_bytes(struct emitter *emitter, const uint8_t *code, size_t size)
{
	uint8_t *copy = emitter->next;

	memcpy(copy, code, 2 * sizeof(uint64_t));
	emitter->next += size;
	return copy;
}

static uint64_t operand_address(const struct emitter *emitter,
				const struct x86_instruction *instruction)
{
	uint64_t address = emitter_pc(emitter) + instruction->length + instruction->distance;

	return instruction->has_short_address ? (uint32_t)address : address;
}

/* A RIP-relative operand ignores the bits X and B, and any other would not. */
static void clear_x_and_b(const struct x86_instruction *instruction, uint8_t *copy)
{
	if (instruction->rex_at < 0)
		return;
	if (instruction->is_legacy)
		copy[instruction->rex_at] &= ~(REX_X | REX_B);
	else
		copy[instruction->rex_at] |= (REX_X | REX_B) << 5;
}

static void emit_with_absolute_operand(struct emitter *emitter,
				       const struct x86_instruction *instruction,
				       const uint8_t *code, uint32_t address)
{
	size_t rest = instruction->modrm_at + 1 + sizeof(address);

	clear_x_and_b(instruction, copy_bytes(emitter, code, instruction->modrm_at));
	EMIT(emitter, MODRM(0, code[instruction->modrm_at] >> 3, RM_HAS_SIB), SIB_ABSOLUTE);
	emit_u32(emitter, address);
	for (; rest < instruction->length; rest++)
		EMIT(emitter, code[rest]);
}

/* No instruction with a ModRM operand in memory uses one of these without naming it. */
static enum x86_register unused_register(const struct x86_instruction *instruction)
{
	return !x86_names(instruction, RSI) ? RSI : !x86_names(instruction, RDI) ? RDI : RBP;
}

static void emit_with_borrowed_base(struct emitter *emitter,
				    const struct x86_instruction *instruction, const uint8_t *code,
				    uint64_t address)
{
	enum x86_register base = unused_register(instruction);

	emit_borrow(emitter, base);
	emit_constant(emitter, base, address);

	uint8_t *copy = copy_bytes(emitter, code, instruction->length);
	uint8_t *modrm = copy + instruction->modrm_at;

	clear_x_and_b(instruction, copy);
	*modrm = MODRM(MOD_DISPLACEMENT_32, *modrm >> 3, base);
	memset(modrm + 1, 0, sizeof(uint32_t));
	emit_state(emitter, source, emitter->now.source + instruction->length);
	emit_give_back(emitter);
}

/* mov (%NAME), %NAME, by a form that every register has. */
static void emit_load_through(struct emitter *emitter, uint8_t rex, unsigned int name)
{
	emit_opcode(emitter, rex | (name >= R8 ? REX_R | REX_B : 0), OPCODE_LOAD);
	EMIT(emitter, MODRM(MOD_DISPLACEMENT_8, name, RM_HAS_SIB), RM_HAS_SIB << 3 | (name & 7), 0);
}

/* The commonest two, lea and a load, can use the register that they are about to replace. */
static bool emit_with_own_register(struct emitter *emitter,
				   const struct x86_instruction *instruction, const uint8_t *code,
				   uint64_t address)
{
	unsigned int name =
		(code[instruction->modrm_at] >> 3 & 7) + (instruction->rex & REX_R ? 8 : 0);
	uint8_t width = instruction->rex & REX_W;

	if (!instruction->is_one_byte || instruction->has_prefix || name == RSP)
		return false;
	if (instruction->opcode == OPCODE_LEA) {
		emit_constant(emitter, name, width ? address : (uint32_t)address);
	} else if (instruction->opcode == OPCODE_LOAD) {
		emit_constant(emitter, name, address);
		emit_load_through(emitter, width, name);
	}
	return instruction->opcode == OPCODE_LEA || instruction->opcode == OPCODE_LOAD;
}

static void emit_with_far_operand(struct emitter *emitter,
				  const struct x86_instruction *instruction, const uint8_t *code,
				  uint64_t address)
{
	emit_point(emitter);
	if (address <= INT32_MAX && instruction->length < ISA_MAX_LENGTH) {
		emit_with_absolute_operand(emitter, instruction, code, address);
	} else if (!emit_with_own_register(emitter, instruction, code, address)) {
		emit_with_borrowed_base(emitter, instruction, code, address);
		return;
	}
	emit_state(emitter, source, emitter->now.source + instruction->length);
}

void emit_copy(struct emitter *emitter, const struct x86_instruction *instruction,
	       const uint8_t *code)
{
	uint64_t address = operand_address(emitter, instruction);

	if (x86_names(instruction, R11))
		emit_program_r11(emitter);
	if (instruction->is_rip_relative &&
	    (instruction->has_short_address || !is_in_reach(emitter, address))) {
		emit_with_far_operand(emitter, instruction, code, address);
		return;
	}
	if (!emitter->is_copying) {
		emit_state(emitter, position, IN_COPY);
		emitter->now.position = AT_SOURCE;
		emitter->is_copying = true;
	}

	uint8_t *copy = copy_bytes(emitter, code, instruction->length);

	if (instruction->is_rip_relative) {
		uint32_t distance =
			address - (uintptr_t)(emitter->cache->code + emitter_offset(emitter));

		memcpy(copy + instruction->modrm_at + 1, &distance, sizeof(distance));
	}
	emitter->now.source += instruction->length;
}

void emit_operand_load(struct emitter *emitter, enum x86_register name,
		       const struct x86_instruction *instruction, const uint8_t *code)
{
	uint64_t address = operand_address(emitter, instruction);
	bool is_far = instruction->is_rip_relative && !is_in_reach(emitter, address);
	uint8_t rex = REX_W | (name >= R8 ? REX_R : 0);

	if (is_far && address > INT32_MAX)
		emit_constant(emitter, name, address);
	if (instruction->has_fs)
		EMIT(emitter, PREFIX_FS);
	if (!instruction->is_rip_relative) {
		const uint8_t *modrm = code + instruction->modrm_at;

		if (instruction->has_short_address)
			EMIT(emitter, PREFIX_ADDRESS_SIZE);
		emit_opcode(emitter, rex | (instruction->rex & (REX_X | REX_B)), OPCODE_LOAD);
		EMIT(emitter, MODRM(*modrm >> 6, name, *modrm & 7));
		while (++modrm < code + instruction->length)
			EMIT(emitter, *modrm);
	} else if (!is_far) {
		EMIT(emitter, REX_PREFIX | rex, OPCODE_LOAD, MODRM(0, name, RM_RIP_RELATIVE));
		emit_distance(emitter, address);
	} else if (address <= INT32_MAX) {
		EMIT(emitter, REX_PREFIX | rex, OPCODE_LOAD, MODRM(0, name, RM_HAS_SIB),
		     SIB_ABSOLUTE);
		emit_u32(emitter, address);
	} else {
		emit_load_through(emitter, REX_W, name);
	}
}

/* crc32 of the @size bytes at @address, into rcx. With a @base, r11 holds that. */
static void emit_checksum_step(struct emitter *emitter, uint64_t address, size_t size,
			       uint64_t base)
{
	if (size == sizeof(uint16_t))
		EMIT(emitter, PREFIX_OPERAND_SIZE);
	EMIT(emitter, 0xf2);
	emit_opcode(emitter, (size == sizeof(uint64_t) ? REX_W : 0) | (base ? REX_B : 0), 0x0f38);
	EMIT(emitter, size == 1 ? 0xf0 : 0xf1);
	if (base && address - base <= INT8_MAX) {
		EMIT(emitter, MODRM(MOD_DISPLACEMENT_8, RCX, R11 & 7), address - base);
	} else if (base) {
		EMIT(emitter, MODRM(MOD_DISPLACEMENT_32, RCX, R11 & 7));
		emit_u32(emitter, address - base);
	} else if (address <= INT32_MAX) {
		EMIT(emitter, MODRM(0, RCX, RM_HAS_SIB), SIB_ABSOLUTE);
		emit_u32(emitter, address);
	} else {
		EMIT(emitter, MODRM(0, RCX, RM_RIP_RELATIVE));
		emit_distance(emitter, address);
	}
}

/* crc32 is the one instruction that folds memory into a register and leaves the flags alone. */
void emit_code_check(struct emitter *emitter, uint64_t address, const uint8_t *bytes, size_t size)
{
	uint64_t end = address + size;
	bool is_near =
		end <= INT32_MAX || (is_in_reach(emitter, address) && is_in_reach(emitter, end));
	uint64_t base = is_near ? 0 : address;
	uint32_t checksum = 0;

	emit_outcomes_r11(emitter);
	emit_borrow(emitter, RCX);
	if (base) {
		emit_gs(emitter, REX_W, OPCODE_STORE, R11, GS_PARKED_OUTCOMES);
		emit_state(emitter, r11, R11_SCRATCH);
		emit_constant(emitter, R11, base);
	}
	emit_constant(emitter, RCX, checksum);
	/* Each piece is aligned, as the program may have turned on the alignment check. */
	for (size_t piece; address < end; address += piece) {
		for (piece = sizeof(uint64_t); address % piece || address + piece > end;)
			piece /= 2;
		emit_checksum_step(emitter, address, piece, base);
		for (size_t i = 0; i < piece; i++)
			checksum = __builtin_ia32_crc32qi(checksum, *bytes++);
	}
	EMIT(emitter, OPCODE_LEA, MODRM(MOD_DISPLACEMENT_32, RCX, RCX));
	emit_u32(emitter, -checksum);
	EMIT(emitter, OPCODE_JRCXZ, JUMP_LENGTH, OPCODE_JUMP);
	emit_exit(emitter, EXIT_STALE, emitter_pc(emitter), false);
	emit_outcomes_r11(emitter);
	emit_give_back(emitter);
}

uint32_t emit_displacement(struct emitter *emitter, uint32_t target)
{
	uint32_t site = emitter_offset(emitter);

	emit_u32(emitter, target - (site + sizeof(uint32_t)));
	return site;
}

/* Another thread could fetch half of a displacement that lay in two cache lines. */
void emit_patch_padding(struct emitter *emitter, size_t opcode_size)
{
	while ((emitter_offset(emitter) + opcode_size) % CACHE_LINE_SIZE >
	       CACHE_LINE_SIZE - sizeof(uint32_t))
		EMIT(emitter, PREFIX_CS);
}

uint32_t emit_stub(struct emitter *emitter, uint32_t entry, uint32_t value)
{
	struct cache *cache = emitter->cache;
	uint8_t *in_block = emitter->next;
	uint32_t stub = cache->next_stub;

	emitter->next = cache->writable + stub;
	emit_gs(emitter, 0, 0xc7, 0, GS_EXIT); /* movl $VALUE */
	emit_u32(emitter, value);
	emit_gs(emitter, 0, 0xff, 4, entry); /* jmp */
	cache->next_stub += STUB_SIZE;
	emitter->next = in_block;
	return stub;
}

struct exit *emit_exit(struct emitter *emitter, enum exit_kind kind, uint64_t target,
		       bool follows_packet)
{
	struct cache *cache = emitter->cache;
	struct exit *exit = cache_add_record(cache, sizeof(*exit));

	exit->target = target;
	exit->block = emitter->block;
	exit->state = emitter->now;
	exit->kind = kind <= EXIT_CALL && !emitter->links_exits ? EXIT_UNLINKED : kind;
	exit->follows_packet = follows_packet;
	exit->stub = emit_stub(emitter, GS_ENTER_BY_EXIT, (uint8_t *)exit - cache->records);
	exit->site = emit_displacement(emitter, exit->stub);
	if (exit->kind > EXIT_CALL)
		return exit;

	/* A link that may close a cycle without a packet is left to the runtime, which checks. */
	struct cached_block *block = cache_find(cache, target, (enum entry_kind)kind);

	if (block && !block->is_hidden && (follows_packet || !block->runs_on_to))
		cache_link(cache, exit, block);
	return exit;
}
