#include "util/output/script/line.h"

#include <elf.h>
#include <math.h>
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
static size_t measure_instruction(struct mapped_address place, size_t room)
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

void line_disassemblers_deinit(struct line_disassemblers *set)
{
	array_for_each(disassembler, &set->of_modes)
		disassembler_deinit(disassembler);
	array_deinit(&set->of_modes);
}

static const struct disassembler *disassembler_of(struct line_disassemblers *set,
						  enum isa_mode mode)
{
	array_for_each(disassembler, &set->of_modes) {
		if (disassembler->mode == mode)
			return disassembler;
	}
	array_push(&set->of_modes, (struct disassembler){ 0 });
	disassembler_init(array_last(&set->of_modes), mode);
	return array_last(&set->of_modes);
}

bool line_disassemble(const struct line *line, struct line_disassemblers *set, struct buffer *text)
{
	const uint8_t *bytes = NULL;
	size_t size = line_instruction(line, &bytes);

	if (!size)
		return false;

	enum isa_mode mode = line->size ? line->mode : image_usual_mode(place_image(line->from));

	disassemble(disassembler_of(set, mode), bytes, size, line->from.address, text);
	return true;
}

#define HARDWARE_INTERRUPT (FLAG_BRANCH | FLAG_CALL | FLAG_ASYNC | FLAG_INTERRUPT)

unsigned int far_branch_flags(enum instruction_trait trait)
{
	switch (trait) {
	case TRAIT_SYSCALL:
		return FLAG_BRANCH | FLAG_CALL | FLAG_SYSTEM;
	case TRAIT_SYSRET:
		return FLAG_BRANCH | FLAG_RETURN | FLAG_SYSTEM;
	case TRAIT_INTERRUPT:
		return FLAG_BRANCH | FLAG_CALL | FLAG_INTERRUPT;
	case TRAIT_INTERRUPT_RETURN:
		return FLAG_BRANCH | FLAG_RETURN | FLAG_INTERRUPT;
	case TRAIT_FAR_CALL:
		return FLAG_BRANCH | FLAG_CALL;
	case TRAIT_FAR_RETURN:
		return FLAG_BRANCH | FLAG_RETURN;
	case TRAIT_VM_ENTRY:
		return FLAG_BRANCH | FLAG_CALL | FLAG_VM_ENTRY;
	default:
		return FLAG_BRANCH;
	}
}

static bool ends_in_system_call(const struct flow_event *run)
{
	const uint8_t *code = NULL;
	size_t size = run->region ? region_code(run->region, run->from, &code) : 0;
	struct instruction last;

	return size && isa_decode(run->mode, code, size, run->from, &last) == ISA_DECODED &&
	       last.trait == TRAIT_SYSCALL;
}

/* On Arm, perf has control leave from the last instruction that ran, not from the next. */
static void describe_arm_interrupt(struct line *line, const struct flow_event *event,
				   const struct flow_event *run)
{
	bool follows_run = run->type == FLOW_RUN && run->instructions && !(run->flags & FLOW_TAKEN);

	if (follows_run) {
		line->from = place_at(run->from, run->region);
		line->size = run->size;
	}
	if (!(event->flags & FLOW_EXCEPTION))
		line->flags = FLAG_BRANCH | (follows_run ? run_flags(run) : 0);
	else if (!(event->flags & FLOW_SYNCHRONOUS))
		line->flags = HARDWARE_INTERRUPT;
	else if (follows_run && ends_in_system_call(run))
		line->flags = far_branch_flags(TRAIT_SYSCALL);
	else
		line->flags = far_branch_flags(TRAIT_INTERRUPT);
}

void describe_interrupt(struct line *line, const struct flow_event *event,
			const struct flow_event *previous, bool is_arm)
{
	line->to = place_at(event->to, event->to_region);
	if (event->flags & FLOW_ABORT)
		line->flags = FLAG_BRANCH | FLAG_ABORT;
	else if (is_arm)
		describe_arm_interrupt(line, event, previous);
	else
		line->flags = line->to.address ? HARDWARE_INTERRUPT : FLAG_BRANCH | FLAG_ASYNC;
	if (event->flags & FLOW_ENDS_TRACE)
		line->flags |= FLAG_END;
}

/* The frequency of the core at a core-to-bus @ratio, or 0. */
static unsigned int trace_facts_megahertz(const struct trace_facts *facts, unsigned int ratio)
{
	if (!facts->nominal_ratio || !facts->ns_per_tick)
		return 0;

	/* perf works in whole kHz of the bus clock. */
	double bus_khz = floor(NS_PER_MS / facts->ns_per_tick / facts->nominal_ratio);

	return fmin(round(ratio * bus_khz / 1000), UINT32_MAX);
}

static struct payload_value bits(const struct line *line, const char *name, unsigned int first,
				 unsigned int count)
{
	return (struct payload_value){ name, line->payload >> first & low_bits(count) };
}

static struct payload_values frequency_values(const struct line *line,
					      const struct trace_facts *facts)
{
	struct payload_values values = { { bits(line, "ratio", 0, 8) } };
	unsigned int ratio = values.items[0].value;

	if (facts->nominal_ratio) {
		values.items[1] =
			(struct payload_value){ "mhz", trace_facts_megahertz(facts, ratio) };
		values.items[2] =
			(struct payload_value){ "percent",
						(1000 * ratio / facts->nominal_ratio + 5) / 10 };
	}
	return values;
}

struct payload_values payload_values(const struct line *line, const struct trace_facts *facts)
{
	switch (line->kind) {
	case LINE_CBR:
		return frequency_values(line, facts);
	case LINE_MWAIT:
		return (struct payload_values){ { bits(line, "hints", 0, 8),
						  bits(line, "extensions", 32, 2) } };
	case LINE_PWRE:
		return (struct payload_values){ { bits(line, "hw", 7, 1),
						  bits(line, "cstate", 12, 4),
						  bits(line, "sub_cstate", 8, 4) } };
	case LINE_PWRX:
		return (struct payload_values){ { bits(line, "deepest_cstate", 0, 4),
						  bits(line, "last_cstate", 4, 4),
						  bits(line, "wake_reason", 8, 4) } };
	default:
		return (struct payload_values){ 0 };
	}
}
