/*
 * Turns the blocks that a thread enters into its trace.
 *
 * QEMU calls back at the start of each block, with the block's word as the only data. That address
 * tells what the previous block's branch did. What kind of branch ends the new block was found at
 * translation, and is known from which callback it is.
 */
#pragma once

#include "arch/software/qemu/plugin/process.h"
#include "arch/software/qemu/plugin/qemu_api.h"

enum block_kind {
	BLOCK_PLAIN,
	BLOCK_CONDITIONAL,
	BLOCK_TAKEN, /* a direct jump, where the format has an outcome for those */
	BLOCK_CALL,
	BLOCK_INDIRECT,
	BLOCK_INDIRECT_CALL,
	BLOCK_RETURN,
	BLOCK_FAR,
	/* Like BLOCK_PLAIN and BLOCK_CALL, but they close a cycle; see cycles.h. */
	BLOCK_TURN,
	BLOCK_TURN_CALL,
	BLOCK_KINDS,
};

extern qemu_execute_callback *const flow_callbacks[BLOCK_KINDS];

enum block_kind flow_classify(enum guest_isa isa, const struct instruction *last, uint64_t end);

/* The two halves of entering a block, for callers with something to do in between. */
void flow_leave(struct guest_thread *thread, uint64_t target);
void flow_arrive(struct guest_thread *thread, uint64_t block, enum block_kind kind);

/* The thread's block did not get as far as its branch. */
void flow_cut_block(struct guest_thread *thread);
/* Trace goes off before @address, after flow_leave() or flow_cut_block(). It may be off already. */
void flow_interrupt(struct guest_thread *thread, uint64_t address, bool fault);
/* Trace goes off at the end of the thread's block, unless it is off. */
void flow_system_call(struct guest_thread *thread);
