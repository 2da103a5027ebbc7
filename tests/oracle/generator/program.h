/*
 * A random x86 program. It computes nothing: where each branch goes is decided when it runs.
 *
 * Like a real program it has no loop that takes no packet, since every direct jump or call that
 * goes backward can only be reached through a conditional branch.
 */
#pragma once

#include "tests/oracle/generator/settings.h"

enum operation {
	OP_PLAIN,
	OP_PTWRITE,
	OP_WRITE_CR3,
	OP_TRANSACTION_BEGIN,
	OP_TRANSACTION_END,
	OP_TRANSACTION_ABORT,
	/* The rest are branches. */
	OP_CONDITIONAL,
	OP_JUMP,
	OP_CALL,
	OP_CALL_NEXT,
	OP_INDIRECT_JUMP,
	OP_INDIRECT_CALL,
	OP_RETURN,
	/* The rest are far ones. */
	OP_FAR,
	OP_SYSTEM_CALL,
	OP_SYSTEM_RETURN,
	OP_INTERRUPT_RETURN,
};

enum segment_id {
	SEGMENT_MAIN,
	SEGMENT_LIBRARY,
	SEGMENT_LOW,
	SEGMENT_FILTERED, /* direct branches go between it and SEGMENT_MAIN */
	SEGMENT_32_BIT,
	SEGMENT_16_BIT,
	SEGMENT_KERNEL,
	SEGMENT_COUNT,
};

/* An instruction. It refers to others by their index. */
struct op {
	enum operation operation;
	enum segment_id segment;
	uint64_t address;
	uint8_t size;
	uint8_t displacement_size; /* its last bytes; 0 unless it has a ->target */
	uint8_t taken_percent;
	bool is_guarded; /* nothing but the conditional branch before it leads to it */
	size_t next;
	size_t target;
};

struct segment {
	const char *name;
	uint64_t address;
	enum pt_exec_mode mode;
	struct buffer code; /* empty if the settings leave the segment out */
	size_t first_op, end_op;
	ARRAY(size_t) functions;
};

struct program {
	struct segment segments[SEGMENT_COUNT];
	ARRAY(struct op) ops;
};

void program_generate(struct program *program, const struct settings *settings,
		      struct random *random);
void program_deinit(struct program *program);

/* The start of some function. */
size_t segment_random_function(const struct segment *segment, struct random *random);
/* Some instruction that a branch may go to, often in the middle of a block. */
size_t program_random_label(const struct program *program, const struct segment *segment,
			    struct random *random);

static inline bool op_is_branch(const struct op *op)
{
	return op->operation >= OP_CONDITIONAL;
}

static inline bool op_is_far(const struct op *op)
{
	return op->operation >= OP_FAR;
}
