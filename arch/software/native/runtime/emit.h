/*
 * Writes a block's code, and keeps its points.
 *
 * Translated code has the program's registers, but for r11, which collects branch outcomes. It
 * borrows one more, as a rule rcx, for a few instructions at a time. It changes the flags only
 * where the program is about to replace them, so most of its arithmetic is lea and its tests are
 * jrcxz.
 */
#pragma once

#include "arch/software/native/runtime/cache.h"

#define MAX_POINTS (MAX_BLOCK_CODE / 2)

#define OPCODE_STORE 0x89
#define OPCODE_LOAD 0x8b
#define OPCODE_JUMP 0xe9
#define OPCODE_CALL 0xe8
#define OPCODE_JRCXZ 0xe3
#define JUMP_LENGTH 5

struct emitter {
	struct cache *cache;
	struct cached_block *block;
	uint8_t *next; /* in the writable view */
	struct point now;
	bool is_copying; /* the newest point is IN_COPY, and holds for the next instruction too */
	bool links_exits;
	size_t point_count;
	struct point points[MAX_POINTS];
};

void emitter_begin(struct emitter *emitter, struct cache *cache, uint64_t address,
		   enum entry_kind entry);
void emitter_end(struct emitter *emitter);

static inline uint32_t emitter_offset(const struct emitter *emitter)
{
	return emitter->next - emitter->cache->writable;
}

/* The program's address that ->now is at. */
static inline uint64_t emitter_pc(const struct emitter *emitter)
{
	return emitter->block->address + emitter->now.source;
}

/* ->now holds from the next instruction on. */
void emit_point(struct emitter *emitter);

/* Changes a field of the state, and makes a point. */
#define emit_state(emitter, field, value) ((emitter)->now.field = (value), emit_point(emitter))

ALWAYS_INLINE void emit_bytes(struct emitter *emitter, const void *bytes, size_t size)
{
	memcpy(emitter->next, bytes, size);
	emitter->next += size;
}

#define EMIT(emitter, ...) \
	emit_bytes(emitter, (const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

static inline void emit_u32(struct emitter *emitter, uint32_t value)
{
	emit_bytes(emitter, &value, sizeof(value));
}

static inline bool fits_32_bits(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

/*
 * An instruction with the operands @name and %gs:@offset, or %gs:@offset(, %rcx, @scale). @rex is
 * REX_W or 0, and an @opcode of two bytes has the escape in its upper one.
 */
void emit_gs(struct emitter *emitter, uint8_t rex, unsigned int opcode, unsigned int name,
	     uint32_t offset);
void emit_gs_indexed(struct emitter *emitter, uint8_t rex, unsigned int opcode, unsigned int name,
		     uint32_t offset, unsigned int scale);
void emit_constant(struct emitter *emitter, enum x86_register name, uint64_t value);

void emit_borrow(struct emitter *emitter, enum x86_register name);
void emit_give_back(struct emitter *emitter);
/* These two make r11 hold the program's value, or the outcomes. */
void emit_program_r11(struct emitter *emitter);
void emit_outcomes_r11(struct emitter *emitter);

/* An instruction that does not branch. @code has 16 readable bytes. */
void emit_copy(struct emitter *emitter, const struct x86_instruction *instruction,
	       const uint8_t *code);
/* Loads the target of an indirect branch. */
void emit_operand_load(struct emitter *emitter, enum x86_register name,
		       const struct x86_instruction *instruction, const uint8_t *code);
/* Leaves by EXIT_STALE unless the program has these @size @bytes at @address. */
void emit_code_check(struct emitter *emitter, uint64_t address, const uint8_t *bytes, size_t size);

/* Completes a branch, whose opcode is written, to this offset. Gives its displacement's. */
uint32_t emit_displacement(struct emitter *emitter, uint32_t target);
/* Before a branch that may be patched, with an opcode of this size. */
void emit_patch_padding(struct emitter *emitter, size_t opcode_size);
/* A stub that jumps to the routine at %gs:@entry, with @value in GS_EXIT. Gives its offset. */
uint32_t emit_stub(struct emitter *emitter, uint32_t entry, uint32_t value);
/* Completes a branch that leaves the block in the state ->now. */
struct exit *emit_exit(struct emitter *emitter, enum exit_kind kind, uint64_t target,
		       bool follows_packet);
