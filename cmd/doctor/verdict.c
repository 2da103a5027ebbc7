#include "cmd/doctor/verdict.h"

#include <string.h>

#include "cmd/doctor/routine.h"
#include "itrace/itrace.h"

/* A piece may begin and end in the middle of a round, but even a small one has hundreds. */
#define PIECE_TOLERANCE_DIVISOR 50
#define LEAST_ROUNDS_IN_PIECES 200

struct routine_counts {
	uint64_t parts[ROUTINE_PARTS]; /* instructions */
	struct itrace_summary summary;
};

static void add_block(struct routine_counts *counts, const struct itrace_block *block,
		      const char *program)
{
	struct itrace_location location = { .size = sizeof(location) };

	itrace_resolve(block->place, &location);
	if (!location.dso || strcmp(location.dso, program) != 0)
		return;
	for (enum routine_part part = 0; part < ROUTINE_PARTS; part++) {
		if (block->place.offset - routine_part(part).offset < routine_part(part).size)
			counts->parts[part] += block->instructions;
	}
}

static struct error *count(const char *path, const char *program, struct routine_counts *counts)
{
	struct itrace_recording *recording = NULL;
	const struct itrace_summary *summary;
	const struct itrace_block *block;
	struct itrace_error *failure = itrace_open(path, NULL, &recording);
	struct error *error = NULL;

	if (!failure)
		failure = itrace_count(recording, &summary);
	if (failure) {
		error = error_create("%s", itrace_error_message(failure));
		itrace_error_free(failure);
	} else {
		counts->summary = *summary;
		for (uint64_t rank = 0; (block = itrace_block_at(recording, rank)); rank++)
			add_block(counts, block, program);
	}
	if (recording)
		itrace_close(recording);
	return error;
}

static void compare(struct verdict *verdict, uint64_t expected, uint64_t counted,
		    uint64_t tolerance)
{
	verdict->expected += expected;
	verdict->counted += counted;
	verdict->is_right &= max_u64(expected, counted) - min_u64(expected, counted) <= tolerance;
}

static void judge(const struct routine_counts *counts, enum coverage coverage,
		  struct verdict *verdict)
{
	uint64_t rounds = ROUTINE_ROUNDS;

	if (coverage == COVERS_PIECES)
		rounds = max_u64(counts->parts[PART_HEAD] / routine_part(PART_HEAD).instructions,
				 LEAST_ROUNDS_IN_PIECES);
	for (enum routine_part part = 0; part < ROUTINE_PARTS; part++) {
		uint64_t expected = rounds * routine_part(part).instructions;

		/* A filter of CoreSight may let through what is next to its range, but not the
		 * loop's head. */
		if (coverage != COVERS_CALLEE || part == PART_CALLEE)
			compare(verdict, expected, counts->parts[part],
				coverage == COVERS_PIECES ? expected / PIECE_TOLERANCE_DIVISOR : 0);
		else if (part == PART_HEAD)
			compare(verdict, 0, counts->parts[part], 0);
	}
}

struct error *verdict_reach(const char *recording, const char *program, enum coverage coverage,
			    struct verdict *verdict)
{
	struct routine_counts counts = { 0 };

	TRY(count(recording, program, &counts));
	*verdict = (struct verdict){ .is_right = !counts.summary.gaps[ITRACE_GAP_BAD_PACKET] };
	for (size_t kind = 0; kind < ARRAY_SIZE(counts.summary.gaps); kind++)
		verdict->gaps += counts.summary.gaps[kind];
	judge(&counts, coverage, verdict);
	return NULL;
}
