/*
 * The program that 'itrace doctor --test' records, a loop whose instruction counts are known, and
 * the check of a recording against those counts.
 *
 * It is written out as a static executable of its own, so it needs no compiler and no library, and
 * a recording that is kept has its program beside it.
 */
#pragma once

#include "util/base/error.h"

/* The blocks of the loop. */
enum routine_part {
	PART_HEAD,
	PART_INDIRECT_CALL,
	PART_DIRECT_CALL,
	PART_TAIL,
	PART_CALLEE,
	ROUTINE_PARTS,
};

/* A round is four turns of the loop, of which one makes the indirect call. */
#define ROUTINE_ROUNDS 5000

struct part_facts {
	uint64_t offset, size; /* in the program's file */
	uint64_t instructions; /* in one round */
};

struct part_facts routine_part(enum routine_part part);

/* The program does ROUTINE_ROUNDS rounds, again and again until it has had @cpu_ns of CPU time. */
MUST_CHECK struct error *routine_write(const char *path, uint64_t cpu_ns);

/* Judges a recording of the built-in routine by its counts. */

/* How much of the routine a mode records. */
enum routine_coverage {
	COVERS_ALL,
	COVERS_CALLEE, /* through an address filter */
	COVERS_PIECES, /* of a long run, so only the proportions of the blocks are known */
};

struct verdict {
	uint64_t expected, counted; /* instructions */
	uint64_t gaps;
	bool is_right;
};

MUST_CHECK struct error *verdict_reach(const char *recording, const char *program,
				       enum routine_coverage coverage, struct verdict *verdict);
