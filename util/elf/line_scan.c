#include "util/elf/line_scan.h"

#include <dwarf.h>

#include "util/base/varint.h"

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return compare_u64(a->start, b->start) ?: compare_u64(a->offset, b->offset);
}

void spans_sort(struct spans *spans)
{
	size_t kept = 0;
	uint64_t covered = 0;

	array_sort(&spans->all, compare_spans);
	array_for_each(span, &spans->all) {
		if (span->end <= covered || span->start == span->end)
			continue;
		span->start = max_u64(span->start, covered);
		covered = span->end;
		spans->all.items[kept++] = *span;
	}
	spans->all.count = kept;
}

/* For spans whose ends are not known: each ends where the next starts. */
static void spans_sort_by_start(struct spans *spans)
{
	array_sort(&spans->all, compare_spans);
	for (size_t i = 1; i < spans->all.count; i++)
		spans->all.items[i - 1].end = spans->all.items[i].start;
	spans_sort(spans);
}

static int compare_address(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct span *span = item;

	return address < span->start ? -1 : address >= span->end;
}

const struct span *spans_find(const struct spans *spans, uint64_t address)
{
	if (!spans->all.count)
		return NULL;
	return bsearch(&address, spans->all.items, spans->all.count, sizeof(struct span),
		       compare_address);
}

#define SELF_CONTAINED_VERSION 5
#define HIGHEST_OPCODE 255
/* Guessing stops once it has cost 1/N of what running all line programs would. */
#define GUESSED_FRACTION 2

struct line_program {
	uint64_t offset;
	struct cursor code;
	uint8_t instruction_size;
	uint8_t line_range;
	uint8_t opcode_base;
	const uint8_t *operand_counts;
	uint64_t sequence_start;
	uint64_t address;
};

/* Leaves @unit at the first opcode. */
static bool read_header(struct cursor *unit, struct line_program *program)
{
	uint16_t version = cursor_u16(unit);

	cursor_u16(unit); /* the sizes of an address and of a segment selector */

	struct cursor header = cursor_take(unit, cursor_u32(unit));

	program->instruction_size = cursor_u8(&header);
	cursor_bytes(&header, 3); /* operations per instruction, is_stmt, line base */
	program->line_range = cursor_u8(&header);
	program->opcode_base = cursor_u8(&header);
	program->operand_counts = cursor_bytes(&header, program->opcode_base - UINT64_C(1));
	return version == SELF_CONTAINED_VERSION && !header.overrun && program->line_range;
}

static void run_extended(struct line_program *program, struct cursor *code, struct spans *programs)
{
	struct cursor operation = cursor_take(code, cursor_varint(code));
	uint8_t opcode = cursor_u8(&operation);
	size_t size = cursor_left(&operation);

	if (opcode == DW_LNE_end_sequence) {
		spans_add(programs, program->sequence_start, program->address, program->offset);
		program->sequence_start = UINT64_MAX;
	} else if (opcode == DW_LNE_set_address && size && size <= sizeof(uint64_t)) {
		program->address = cursor_number(&operation, size);
		program->sequence_start = min_u64(program->sequence_start, program->address);
	}
}

static void run_special(struct line_program *program, unsigned int opcode)
{
	program->address +=
		(opcode - program->opcode_base) / program->line_range * program->instruction_size;
}

/* Follows the address register alone. */
static inline void run_opcode(struct line_program *program, struct spans *programs)
{
	struct cursor *code = &program->code;
	uint8_t opcode = cursor_u8(code);

	if (opcode >= program->opcode_base) {
		run_special(program, opcode);
	} else if (!opcode) {
		run_extended(program, code, programs);
	} else if (opcode == DW_LNS_const_add_pc) {
		run_special(program, HIGHEST_OPCODE);
	} else if (opcode == DW_LNS_advance_pc) {
		program->address += cursor_varint(code) * program->instruction_size;
	} else if (opcode == DW_LNS_fixed_advance_pc) {
		program->address += cursor_u16(code);
	} else {
		for (unsigned int i = program->operand_counts[opcode - 1]; i; i--)
			cursor_varint(code);
	}
}

/* Takes the program at *@offset, and moves that to the next. */
static bool take_program(const struct line_scan *scan, uint64_t *offset,
			 struct line_program *program)
{
	struct cursor rest = scan->section;

	cursor_bytes(&rest, *offset);
	*program = (struct line_program){ .offset = *offset, .sequence_start = UINT64_MAX };
	program->code = cursor_take(&rest, cursor_u32(&rest));
	*offset = rest.next - scan->section.next;
	return read_header(&program->code, program);
}

/* Returns the offset of the next. */
static uint64_t run_program(const struct line_scan *scan, uint64_t offset, struct spans *programs)
{
	struct line_program program;

	if (take_program(scan, &offset, &program)) {
		while (cursor_left(&program.code))
			run_opcode(&program, programs);
	}
	return offset;
}

bool line_scan_init(struct line_scan *scan, struct cursor section)
{
	*scan = (struct line_scan){ .section = section };
	for (uint64_t offset = 0; offset < cursor_left(&section);) {
		struct line_program program;

		if (!take_program(scan, &offset, &program))
			return false;
		while (cursor_left(&program.code) && program.sequence_start == UINT64_MAX)
			run_opcode(&program, &scan->guesses);
		spans_add(&scan->guesses, program.sequence_start, UINT64_MAX, program.offset);
	}
	spans_sort_by_start(&scan->guesses);
	return true;
}

void line_scan_deinit(struct line_scan *scan)
{
	spans_deinit(&scan->guesses);
	spans_deinit(&scan->programs);
}

const struct spans *line_scan_all(struct line_scan *scan)
{
	if (!scan->is_complete) {
		for (uint64_t offset = 0; offset < cursor_left(&scan->section);)
			offset = run_program(scan, offset, &scan->programs);
		spans_sort(&scan->programs);
		scan->is_complete = true;
	}
	return &scan->programs;
}

/* Most of a unit's code lies in one piece, so the guess is usually right. */
static const struct span *find_by_guess(struct line_scan *scan, uint64_t address)
{
	const struct span *guess = spans_find(&scan->guesses, address);
	CLEANUP(spans_deinit) struct spans covered = { 0 };

	if (!guess || scan->is_complete ||
	    scan->guessed_bytes > cursor_left(&scan->section) / GUESSED_FRACTION)
		return NULL;
	scan->guessed_bytes += run_program(scan, guess->offset, &covered) - guess->offset;
	spans_sort(&covered);
	return spans_find(&covered, address) ? guess : NULL;
}

const struct span *line_scan_find(struct line_scan *scan, uint64_t address)
{
	return find_by_guess(scan, address) ?: spans_find(line_scan_all(scan), address);
}
