#include "arch/software/native/runtime/branches.h"

#define OPCODE_STORE_BYTE 0x88
#define OPCODE_LOAD_BYTE 0x0fb6
#define OPCODE_SHORT_JUMP 0xeb
#define CONDITION_NOT_BELOW 0x3

/* ->return_top counts by this, so that it wraps around, to an empty stack, after 64 calls. */
#define RETURN_STEP 4
#define RETURN_SCALE (sizeof(uint64_t) / RETURN_STEP)

static uint64_t end_of(const struct emitter *emitter, const struct x86_instruction *instruction)
{
	return emitter_pc(emitter) + instruction->length;
}

static void emit_jump_if(struct emitter *emitter, unsigned int condition)
{
	EMIT(emitter, 0x0f, 0x80 + condition);
}

static void emit_add_to_ecx(struct emitter *emitter, int8_t value)
{
	EMIT(emitter, 0x8d, 0x49, value); /* lea VALUE(%rcx), %ecx */
}

/* lea ADDEND(%r11, %r11), %r11 */
static void emit_shift_in(struct emitter *emitter, int8_t addend)
{
	EMIT(emitter, 0x4f, 0x8d, 0x5c, 0x1b, addend);
}

/* Gives where the jump ends. It is completed by arrive(). */
static uint8_t *emit_jump_if_rcx_is_zero(struct emitter *emitter)
{
	EMIT(emitter, OPCODE_JRCXZ, 0);
	return emitter->next;
}

static void arrive(struct emitter *emitter, uint8_t *jump_end)
{
	jump_end[-1] = emitter->next - jump_end;
}

static void emit_jump_to(struct emitter *emitter, uint32_t offset)
{
	EMIT(emitter, OPCODE_JUMP);
	emit_displacement(emitter, offset);
}

/* Enters the runtime, which may come back to the jump itself. */
static void emit_stop(struct emitter *emitter)
{
	emit_jump_to(emitter, emit_stub(emitter, GS_ENTER_BY_STOP, emitter_offset(emitter)));
}

void emit_timestamp(struct emitter *emitter)
{
	emit_jump_to(emitter,
		     emit_stub(emitter, GS_ENTER_TO_STAMP, emitter_offset(emitter) + JUMP_LENGTH));
}

/* The poll runs again after the flush. Without the flags, it leaves rcx borrowed. */
void emit_poll(struct emitter *emitter, bool flags_are_dead)
{
	emit_outcomes_r11(emitter);

	uint32_t start = emitter_offset(emitter);

	if (flags_are_dead) {
		emit_gs(emitter, REX_W, 0x3b, R11, GS_OUTCOME_LIMIT); /* cmp */
		emit_jump_if(emitter, CONDITION_NOT_BELOW);
		emit_displacement(emitter, emit_stub(emitter, GS_FLUSH, start));
		return;
	}
	emit_borrow(emitter, RCX);
	EMIT(emitter, 0xc4, 0xc3, 0xfb, 0xf0, 0xcb, 48); /* rorx $48, %r11, %rcx */
	EMIT(emitter, 0x0f, 0xb7, 0xc9);		 /* movzwl %cx, %ecx */
	EMIT(emitter, OPCODE_JRCXZ, JUMP_LENGTH);
	emit_jump_to(emitter, emit_stub(emitter, GS_FLUSH_SPILLED, start));
}

void emit_assumption(struct emitter *emitter)
{
	emit_outcomes_r11(emitter);
	emit_shift_in(emitter, emitter->now.outcome == OUTCOME_OWED ? -1 : 1);
	emit_state(emitter, outcome, OUTCOME_ASSUMED);
}

void emit_settled_outcomes(struct emitter *emitter)
{
	emit_outcomes_r11(emitter);
	if (emitter->now.outcome != OUTCOME_OWED)
		return;
	EMIT(emitter, 0x4d, 0x8d, 0x5b, -1); /* lea -1(%r11), %r11 */
	emit_state(emitter, outcome, OUTCOME_RIGHT);
}

/* Completes the branch for the taken case, and goes on with the other. */
static void emit_taken_exit(struct emitter *emitter, const struct x86_instruction *instruction)
{
	emitter->now.outcome = OUTCOME_RIGHT;
	emit_exit(emitter, EXIT_JUMP, end_of(emitter, instruction) + instruction->distance, true);
	emitter->now.source += instruction->length;
	emit_state(emitter, outcome, OUTCOME_OWED);
}

void emit_conditional(struct emitter *emitter, const struct x86_instruction *instruction)
{
	/* A copy that ends here has a point that holds for the branch too. */
	if (!emitter->is_copying)
		emit_point(emitter);
	emit_patch_padding(emitter, 2);
	emit_jump_if(emitter, instruction->opcode & 0x0f);
	emit_taken_exit(emitter, instruction);
}

void emit_loop(struct emitter *emitter, const struct x86_instruction *instruction)
{
	struct point before = emitter->now;

	if (instruction->has_short_address)
		EMIT(emitter, PREFIX_ADDRESS_SIZE);
	EMIT(emitter, instruction->opcode, 2);
	emitter->now.source += instruction->length;
	emit_state(emitter, outcome, OUTCOME_OWED);
	EMIT(emitter, OPCODE_SHORT_JUMP, 0);

	uint8_t *not_taken = emitter->next;

	emitter->now = before;
	emit_state(emitter, outcome,
		   instruction->opcode == OPCODE_JRCXZ ? OUTCOME_ASSUMED : OUTCOME_UNDONE);
	emit_patch_padding(emitter, 1);
	EMIT(emitter, OPCODE_JUMP);
	emit_taken_exit(emitter, instruction);
	arrive(emitter, not_taken);
}

struct exit *emit_jump(struct emitter *emitter, enum exit_kind kind, uint64_t target,
		       bool follows_packet)
{
	emit_patch_padding(emitter, 1);
	EMIT(emitter, OPCODE_JUMP);
	return emit_exit(emitter, kind, target, follows_packet);
}

/* It may use rcx, which is borrowed by then. The caller makes the next point. */
static void push_constant(struct emitter *emitter, uint64_t value)
{
	if (fits_32_bits(value)) {
		EMIT(emitter, 0x68);
		emit_u32(emitter, value);
	} else {
		emit_constant(emitter, RCX, value);
		EMIT(emitter, 0x51); /* push %rcx */
	}
	emit_state(emitter, stack, STACK_PUSHED);
}

/* Until the caller says that the call is done, a signal takes the push back. */
void emit_push(struct emitter *emitter, uint64_t return_address)
{
	emit_borrow(emitter, RCX);
	push_constant(emitter, return_address);
	emit_give_back(emitter);
}

static void emit_log_outcomes(struct emitter *emitter)
{
	emit_gs(emitter, 0, OPCODE_LOAD_BYTE, RCX, GS_LOG_LEFT);
	emit_gs_indexed(emitter, REX_W, OPCODE_STORE, R11, GS_LOG_OUTCOMES, sizeof(uint64_t));
	emit_state(emitter, r11, R11_TARGET);
}

static void emit_log_target(struct emitter *emitter)
{
	emit_gs_indexed(emitter, REX_W, OPCODE_STORE, R11, GS_LOG_TARGET, sizeof(uint64_t));
}

/* The store that ends this makes the branch a fact. It leaves the log's room in rcx. */
static void emit_log_commit(struct emitter *emitter, enum point_position position,
			    enum point_stack stack)
{
	emit_add_to_ecx(emitter, -GS_LOG_STEP);
	emit_gs(emitter, 0, OPCODE_STORE_BYTE, RCX, GS_LOG_LEFT);
	emitter->now.stack = stack;
	emit_state(emitter, position, position);
}

/* The ways into the runtime from one indirect branch. */
struct detours {
	uint8_t *log_is_full, *slot_is_empty;
	uint32_t resume;
	struct point state;
};

static struct detours emit_look_up(struct emitter *emitter, bool is_call)
{
	struct detours detours = { .log_is_full = emit_jump_if_rcx_is_zero(emitter),
				   .resume = emitter_offset(emitter),
				   .state = emitter->now };

	emit_constant(emitter, RCX,
		      (uintptr_t)cache_targets(emitter->cache, is_call) / sizeof(uint64_t));
	EMIT(emitter, 0x66, 0x44, 0x89, 0xd9);		   /* mov %r11w, %cx */
	EMIT(emitter, 0x48, 0x8b, 0x0c, 0xcd, 0, 0, 0, 0); /* mov (, %rcx, 8), %rcx */
	detours.slot_is_empty = emit_jump_if_rcx_is_zero(emitter);
	EMIT(emitter, 0xff, is_call ? 0xd1 : 0xe1); /* call or jmp *%rcx */
	return detours;
}

static void emit_detours(struct emitter *emitter, const struct detours *detours)
{
	emitter->now = detours->state;
	emit_point(emitter);
	arrive(emitter, detours->log_is_full);
	arrive(emitter, detours->slot_is_empty);
	emit_jump_to(emitter, emit_stub(emitter, GS_ENTER_BY_STOP, detours->resume));
}

static void emit_go_to_target(struct emitter *emitter, bool stops)
{
	if (stops) {
		emit_jump_to(emitter, emitter->cache->missed_targets[false]);
		return;
	}

	struct detours detours = emit_look_up(emitter, false);

	emit_detours(emitter, &detours);
}

/* The operand is read after rcx and r11 have other uses, so one that names them is read first. */
static void emit_log_branch(struct emitter *emitter, const struct x86_instruction *instruction,
			    const uint8_t *code)
{
	bool is_read_first = x86_names(instruction, RCX) || x86_names(instruction, R11);

	emit_borrow(emitter, RCX);
	if (is_read_first) {
		if (x86_names(instruction, R11))
			emit_program_r11(emitter);
		emit_operand_load(emitter, RCX, instruction, code);
		emit_gs(emitter, REX_W, OPCODE_STORE, RCX, GS_OPERAND);
		emit_outcomes_r11(emitter);
	}
	emit_log_outcomes(emitter);
	if (is_read_first)
		emit_gs(emitter, REX_W, OPCODE_LOAD, R11, GS_OPERAND);
	else
		emit_operand_load(emitter, R11, instruction, code);
	emit_log_target(emitter);
}

/* Gives the end of a short jump over the way out. */
static uint8_t *emit_return_check(struct emitter *emitter, uint64_t expected)
{
	int32_t low = (int32_t)expected;

	EMIT(emitter, 0x48, 0x8b, 0x0c, 0x24); /* mov (%rsp), %rcx */
	EMIT(emitter, 0x48, 0x8d, 0x89);       /* lea -LOW(%rcx), %rcx */
	emit_u32(emitter, -(uint32_t)low);

	/* What a match leaves has 32 zero bits at its lower end. */
	uint64_t rest = expected + (int32_t) - (uint32_t)low;

	if (rest) {
		EMIT(emitter, 0xc4, 0xe3, 0xfb, 0xf0, 0xc9, 32); /* rorx $32, %rcx, %rcx */
		EMIT(emitter, 0x48, 0x8d, 0x89);
		emit_u32(emitter, -(rest >> 32));
	}

	uint8_t *match = emit_jump_if_rcx_is_zero(emitter);

	emit_jump_to(emitter, emitter->cache->missed_return);
	return match;
}

static void begin_return(struct emitter *emitter)
{
	emitter->now = (struct point){ .source = emitter->now.source,
				       .position = RETURNING,
				       .stack = STACK_PUSHED,
				       .spilled = RCX };
	emit_point(emitter);
}

/* An indirect call's @detours go where the landing's own way out leaves room. */
static void emit_landing(struct emitter *emitter, uint32_t length, const struct detours *detours)
{
	begin_return(emitter);

	struct point returning = emitter->now;
	uint8_t *match = emit_return_check(emitter, emitter_pc(emitter) + length);

	if (detours) {
		emit_detours(emitter, detours);
		emitter->now = returning;
		emit_point(emitter);
	}
	arrive(emitter, match);
	EMIT(emitter, 0x59); /* pop %rcx */
	emit_state(emitter, stack, STACK_RIGHT);
	emit_shift_in(emitter, 1);
	emitter->now.source += length;
	emit_state(emitter, position, AT_SOURCE);
	emit_give_back(emitter);
}

void emit_predicted_call(struct emitter *emitter, const struct x86_instruction *instruction)
{
	uint64_t end = end_of(emitter, instruction);

	emit_borrow(emitter, RCX);
	push_constant(emitter, end);
	emit_patch_padding(emitter, 1);
	EMIT(emitter, OPCODE_CALL);
	/* At the exit, the word too many is the cache's return address. */
	emit_exit(emitter, EXIT_CALL, end + instruction->distance, false);
	emit_landing(emitter, instruction->length, NULL);
}

void emit_indirect_jump(struct emitter *emitter, const struct x86_instruction *instruction,
			const uint8_t *code, bool stops)
{
	emit_log_branch(emitter, instruction, code);
	emit_log_commit(emitter, JUMPING, STACK_RIGHT);
	emit_go_to_target(emitter, stops);
}

void emit_indirect_call(struct emitter *emitter, const struct x86_instruction *instruction,
			const uint8_t *code, bool is_predicted, bool stops)
{
	uint64_t end = end_of(emitter, instruction);

	emit_log_branch(emitter, instruction, code);
	push_constant(emitter, end);
	if (!fits_32_bits(end))
		emit_gs(emitter, 0, OPCODE_LOAD_BYTE, RCX, GS_LOG_LEFT);
	emit_log_commit(emitter, is_predicted ? CALLING : JUMPING, STACK_RIGHT);
	if (!is_predicted) {
		emit_go_to_target(emitter, stops);
		return;
	}

	struct detours detours = emit_look_up(emitter, true);

	emit_landing(emitter, instruction->length, &detours);
}

void emit_predicted_return(struct emitter *emitter)
{
	emit_borrow(emitter, RCX);
	emit_gs(emitter, 0, OPCODE_LOAD_BYTE, RCX, GS_RETURN_TOP);
	emit_gs_indexed(emitter, 0, 0xff, 6, GS_RETURNS, RETURN_SCALE); /* push */
	emit_state(emitter, stack, STACK_PUSHED);
	emit_add_to_ecx(emitter, -RETURN_STEP);
	emit_gs(emitter, 0, OPCODE_STORE_BYTE, RCX, GS_RETURN_TOP);
	EMIT(emitter, 0xc3);
}

/* Decoders disagree on whether such a return pops their stack, so nothing older is relied on. */
void emit_logged_return(struct emitter *emitter, uint32_t popped, bool stops)
{
	emitter->block->popped = sizeof(uint64_t) + popped;
	emit_borrow(emitter, RCX);
	emit_gs(emitter, 0, 0xc6, 0, GS_RETURN_TOP); /* movb $0 */
	EMIT(emitter, 0);
	emit_log_outcomes(emitter);
	EMIT(emitter, 0x4c, 0x8b, 0x1c, 0x24); /* mov (%rsp), %r11 */
	emit_log_target(emitter);
	emit_log_commit(emitter, JUMPING, STACK_UNPOPPED);
	EMIT(emitter, 0x48, 0x8d, 0xa4, 0x24); /* lea POPPED(%rsp), %rsp */
	emit_u32(emitter, emitter->block->popped);
	emit_state(emitter, stack, STACK_RIGHT);
	emit_go_to_target(emitter, stops);
}

/* The state in which an indirect branch gets to a header. */
static struct point arrival_state(bool is_call)
{
	return (struct point){ .position = is_call ? CALLING : JUMPING,
			       .stack = is_call ? STACK_PUSHED : STACK_RIGHT,
			       .spilled = RCX };
}

/* Even if this block needs no flags, the target may be one that does. */
static void emit_target_check(struct emitter *emitter)
{
	struct cached_block *block = emitter->block;

	if (fits_32_bits(-block->address)) {
		EMIT(emitter, 0x49, 0x8d, 0x8b); /* lea -ADDRESS(%r11), %rcx */
		emit_u32(emitter, -block->address);
	} else {
		emit_constant(emitter, RCX, -block->address);
		EMIT(emitter, 0x4a, 0x8d, 0x0c, 0x19); /* lea (%rcx, %r11), %rcx */
	}

	uint8_t *match = emit_jump_if_rcx_is_zero(emitter);

	emit_patch_padding(emitter, 1);
	EMIT(emitter, OPCODE_JUMP);
	block->chain_site = emit_displacement(emitter, 0);
	arrive(emitter, match);
}

void emit_header(struct emitter *emitter)
{
	struct cached_block *block = emitter->block;
	bool is_call = block->entry == ENTRY_CALL || block->entry == ENTRY_INDIRECT_CALL;

	if (block->entry != ENTRY_JUMP)
		emitter->now = arrival_state(is_call);
	if (block->entry >= ENTRY_INDIRECT_JUMP) {
		emit_point(emitter);
		emit_target_check(emitter);
		emit_constant(emitter, R11, 1);
	}
	emit_state(emitter, position, AT_SOURCE);
	if (is_call) {
		block->call_entry = emitter_offset(emitter);
		emit_gs(emitter, 0, OPCODE_LOAD_BYTE, RCX, GS_RETURN_TOP);
		emit_gs_indexed(emitter, 0, 0x8f, 0, GS_RETURNS + sizeof(uint64_t), RETURN_SCALE);
		emit_state(emitter, stack, STACK_RIGHT); /* that was a pop */
		emit_add_to_ecx(emitter, RETURN_STEP);
		emit_gs(emitter, 0, OPCODE_STORE_BYTE, RCX, GS_RETURN_TOP);
	}
	if (emitter->now.spilled)
		emit_give_back(emitter);
	block->body = emitter_offset(emitter);
}

void emit_shared_routines(struct emitter *emitter, struct cache *cache, bool stops_at_returns)
{
	emitter_begin(emitter, cache, 0, ENTRY_JUMP);
	for (int is_call = false; is_call <= true; is_call++) {
		cache->missed_targets[is_call] = emitter_offset(emitter);
		emitter->now = arrival_state(is_call);
		emit_point(emitter);
		emit_stop(emitter);
	}

	emitter->now = arrival_state(false);
	emit_point(emitter);

	struct detours detours = emit_look_up(emitter, false);

	cache->look_up = detours.resume;
	emit_detours(emitter, &detours);

	cache->missed_return = emitter_offset(emitter);
	begin_return(emitter);
	emit_logged_return(emitter, 0, stops_at_returns);
	emitter_end(emitter);
}

void emit_special_exit(struct emitter *emitter, const struct x86_instruction *instruction)
{
	uint64_t end = end_of(emitter, instruction);
	struct exit *exit = emit_jump(emitter, EXIT_SPECIAL, end, true);

	exit->role = instruction->role;
	exit->distance = instruction->distance;
}
