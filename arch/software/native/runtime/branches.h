/*
 * The translation of each kind of branch, which also logs what the branch did.
 *
 * A conditional branch shifts a 1, for taken, into r11 beforehand: its "assumption". If it falls
 * through, that bit is wrong, and the next assumption corrects it. A "poll" moves r11 to the log
 * before it can overflow.
 *
 * An indirect branch logs r11 and its target. It then jumps through a table of targets to a block's
 * "header", which checks the address.
 *
 * A call is a real call, so that the processor predicts its return. The callee's header moves the
 * cache's return address to the thread's own stack of 64, which mirrors a decoder's return stack. A
 * return goes back by that to a "landing", which checks the program's return address and logs one
 * outcome.
 *
 * Calls and returns overwrite the word below the return address, which belongs to the callee.
 */
#pragma once

#include "arch/software/native/runtime/emit.h"

/* After a poll, r11 has room for this many outcomes and that of one return. */
#define MAX_OUTCOMES_PER_POLL 12

/* Into an empty cache. With @stops_at_returns, one that was not predicted enters the runtime. */
void emit_shared_routines(struct emitter *emitter, struct cache *cache, bool stops_at_returns);

void emit_header(struct emitter *emitter);
/* With @flags_are_dead, the next instruction replaces the flags without reading them. */
void emit_poll(struct emitter *emitter, bool flags_are_dead);

void emit_assumption(struct emitter *emitter);
/* These two follow an assumption. */
void emit_conditional(struct emitter *emitter, const struct x86_instruction *instruction);
void emit_loop(struct emitter *emitter, const struct x86_instruction *instruction);

/* Corrects the last assumption in r11. All the functions below need that first. */
void emit_settled_outcomes(struct emitter *emitter);
struct exit *emit_jump(struct emitter *emitter, enum exit_kind kind, uint64_t target,
		       bool follows_packet);
void emit_timestamp(struct emitter *emitter);
/* Leaves the instruction to the runtime. */
void emit_special_exit(struct emitter *emitter, const struct x86_instruction *instruction);

void emit_push(struct emitter *emitter, uint64_t return_address);
void emit_predicted_return(struct emitter *emitter);
/* A predicted call ends with its landing, and the emitter then stands at the return address. */
void emit_predicted_call(struct emitter *emitter, const struct x86_instruction *instruction);

/* With @stops, these go on through the runtime. */
void emit_indirect_call(struct emitter *emitter, const struct x86_instruction *instruction,
			const uint8_t *code, bool is_predicted, bool stops);
void emit_indirect_jump(struct emitter *emitter, const struct x86_instruction *instruction,
			const uint8_t *code, bool stops);
void emit_logged_return(struct emitter *emitter, uint32_t popped, bool stops);
