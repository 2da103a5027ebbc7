#include "util/output/script/line.h"

#include <elf.h>
#include <stdio.h>

#include "util/profile/function.h"

const char *line_kind_name(enum line_kind kind)
{
	static const char *const names[LINE_KINDS] = {
		[LINE_BRANCH] = "branch",
		[LINE_INSTRUCTION] = "instruction",
		[LINE_TRANSACTION] = "transaction",
		[LINE_PTWRITE] = "ptwrite",
		[LINE_PSB] = "psb",
		[LINE_CBR] = "cbr",
		[LINE_MWAIT] = "mwait",
		[LINE_PWRE] = "pwre",
		[LINE_EXSTOP] = "exstop",
		[LINE_PWRX] = "pwrx",
		[LINE_SAMPLE] = "sample",
		[LINE_GAP] = "gap",
		[LINE_FRAME] = "frame",
	};

	return names[kind];
}

static const char *flags_name(unsigned int flags)
{
	static const struct {
		unsigned int flags;
		const char *name;
	} names[] = {
		{ 0, "jmp" },
		{ FLAG_CONDITIONAL, "jcc" },
		{ FLAG_CALL, "call" },
		{ FLAG_RETURN, "return" },
		{ FLAG_CALL | FLAG_INTERRUPT, "int" },
		{ FLAG_RETURN | FLAG_INTERRUPT, "iret" },
		{ FLAG_CALL | FLAG_SYSTEM, "syscall" },
		{ FLAG_RETURN | FLAG_SYSTEM, "sysret" },
		{ FLAG_ASYNC, "async" },
		{ FLAG_CALL | FLAG_ASYNC | FLAG_INTERRUPT, "hw int" },
		{ FLAG_ABORT, "tx abrt" },
		{ FLAG_BEGIN, "tr strt" },
		{ FLAG_END, "tr end" },
		{ FLAG_CALL | FLAG_VM_ENTRY, "vmentry" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if ((names[i].flags | FLAG_BRANCH) == flags)
			return names[i].name;
	}
	return NULL;
}

struct flags_text line_flags_text(unsigned int flags)
{
	unsigned int plain = flags & ~FLAG_IN_TRANSACTION;
	struct flags_text result = { .is_name = true };
	const char *name;

	if ((name = flags_name(plain))) {
		snprintf(result.text, sizeof(result.text), "%s", name);
	} else if ((name = flags_name(plain & ~FLAG_BEGIN))) {
		snprintf(result.text, sizeof(result.text), "tr strt %s", name);
	} else if ((name = flags_name(plain & ~FLAG_END))) {
		snprintf(result.text, sizeof(result.text), "tr end  %s", name);
	} else {
		result.is_name = false;
		for (size_t bit = 0, length = 0; FLAG_LETTERS[bit]; bit++) {
			if (flags >> bit & 1)
				result.text[length++] = FLAG_LETTERS[bit];
		}
	}
	return result;
}

struct gap_text line_gap_text(enum gap_cause cause)
{
	static const struct gap_text texts[] = {
		[CAUSE_BAD_PACKET] = { 3, "Bad packet" },
		[CAUSE_NO_CODE] = { 5, "Failed to get instruction" },
		[CAUSE_UNKNOWN_CALLER] = { 5, "Failed to get instruction" },
		[CAUSE_MISMATCH] = { 6, "Trace doesn't match instruction" },
		[CAUSE_OVERFLOW] = { 7, "Overflow packet" },
		[CAUSE_LOST] = { 8, "Lost trace data" },
		[CAUSE_ENDLESS_LOOP] = { 10, "Never-ending loop" },
	};

	return texts[cause];
}

const char *line_comm(const struct line *line)
{
	return line->thread ? thread_comm(line->thread, line->time ?: UINT64_MAX) : ":-1";
}

/* For a line that the trace gives no size for. The region has @room bytes from @place on. */
static size_t measure_instruction(struct place place, size_t room)
{
	struct image *image = place.region->image;
	unsigned int machine = image_elf_machine(image);
	bool has_one_mode = machine == EM_X86_64 || machine == EM_386 || machine == EM_AARCH64;
	size_t size = has_one_mode ? image_instruction_size(image, place_offset(place)) : 0;

	return size <= room ? size : 0;
}

size_t line_instruction(const struct line *line, const uint8_t **bytes)
{
	size_t size =
		line->from.region ? region_code(line->from.region, line->from.address, bytes) : 0;

	if (!size)
		return 0;
	return line->size ? min_u64(line->size, size) : measure_instruction(line->from, size);
}
