#include "util/session/sample_chain.h"

#include <elf.h>

#define STACK_AND_REGISTERS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
/* The largest copy of a stack, 64 KiB, has no room for more calls. */
#define MOST_FRAMES 16384
#define PC (-1)
#define OTHER (-2)
#define AARCH64_PC_BIT 32

/* DWARF's number of each register, in the order of the bits of sample_regs_user. */
static const int8_t x86_64_numbers[] = {
	UNWIND_RAX, UNWIND_RBX, UNWIND_RCX, UNWIND_RDX, UNWIND_RSI, UNWIND_RDI,
	UNWIND_RBP, UNWIND_RSP, PC,	    OTHER,	OTHER,	    OTHER,
	OTHER,	    OTHER,	OTHER,	    OTHER,	8,	    9,
	10,	    11,		12,	    13,		14,	    15,
};
static const int8_t i386_numbers[] = { 0, 3, 1, 2, 6, 7, 5, 4, PC };

struct sampled_process {
	const struct code_view *view;
	struct cursor stack;
	uint64_t stack_address;
};

void sample_chain_deinit(struct sample_chain *chain)
{
	array_deinit(&chain->words);
	array_deinit(&chain->frames);
}

bool event_is_unwound(const struct perfdata_event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	return (attr->sample_type & STACK_AND_REGISTERS) == STACK_AND_REGISTERS &&
	       attr->sample_type & PERF_SAMPLE_CALLCHAIN && attr->exclude_callchain_user;
}

static unsigned int sampled_machine(const struct session *session, const struct code_view *view,
				    const struct perfdata_sample *sample)
{
	const char *arch = perfdata_metadata(session->reader)->arch;
	bool is_64 = sample->user_registers.abi == PERF_SAMPLE_REGS_ABI_64;

	if (!arch) {
		const struct region *region = code_view_find(view, sample->ip);

		return region ? image_elf_machine(region->image) : EM_NONE;
	}
	if (!strcmp(arch, "x86_64") || !strcmp(arch, "i686"))
		return is_64 ? EM_X86_64 : EM_386;
	return is_64 && !strcmp(arch, "aarch64") ? EM_AARCH64 : EM_NONE;
}

static int register_number(unsigned int machine, unsigned int bit)
{
	switch (machine) {
	case EM_X86_64:
		return bit < ARRAY_SIZE(x86_64_numbers) ? x86_64_numbers[bit] : OTHER;
	case EM_386:
		return bit < ARRAY_SIZE(i386_numbers) ? i386_numbers[bit] : OTHER;
	case EM_AARCH64:
		return bit < AARCH64_PC_BIT ? (int)bit : bit == AARCH64_PC_BIT ? PC : OTHER;
	default:
		return OTHER;
	}
}

static struct unwind_registers sampled_registers(unsigned int machine,
						 const struct perfdata_record *record)
{
	struct unwind_registers registers = { .machine = machine };
	struct cursor values = record->sample.user_registers.values;

	for (uint64_t mask = record->event->attr.sample_regs_user; mask; mask &= mask - 1) {
		int number = register_number(machine, __builtin_ctzll(mask));
		uint64_t value = cursor_u64(&values);

		if (number == PC)
			registers.pc = value;
		else if (number != OTHER)
			unwind_set_register(&registers, number, value);
	}
	return registers;
}

static bool read_stack(void *context, uint64_t address, void *bytes, size_t size)
{
	const struct sampled_process *process = context;
	struct cursor stack = process->stack;

	cursor_bytes(&stack, address - process->stack_address);

	const void *saved = cursor_bytes(&stack, size);

	if (saved)
		memcpy(bytes, saved, size);
	return saved;
}

static bool find_code(void *context, uint64_t address, struct image **image, uint64_t *offset)
{
	const struct sampled_process *process = context;
	const struct region *region = code_view_find(process->view, address);

	if (region) {
		*image = region->image;
		*offset = region_offset(region, address);
	}
	return region;
}

struct cursor sample_chain_read(struct sample_chain *chain, const struct session *session,
				const struct code_view *view, const struct perfdata_record *record)
{
	const struct perfdata_sample *sample = &record->sample;

	chain->end = UNWIND_COMPLETE;
	/* A kernel thread has no user registers. */
	if (!event_is_unwound(record->event) || !cursor_left(&sample->user_registers.values))
		return sample->callchain;

	struct unwind_registers registers =
		sampled_registers(sampled_machine(session, view, sample), record);
	struct sampled_process process = { view, sample->user_stack,
					   unwind_stack_pointer(&registers) };

	chain->end = UNWIND_NO_RULE;
	if (!registers.pc)
		return sample->callchain;
	chain->words.count = chain->frames.count = 0;
	for (struct cursor words = sample->callchain; cursor_left(&words);)
		array_push(&chain->words, htole64(cursor_u64(&words)));
	array_reserve(&chain->frames, MOST_FRAMES);
	chain->frames.count =
		unwind_stack(&registers, &(struct unwind_target){ read_stack, find_code, &process },
			     chain->frames.items, MOST_FRAMES, &chain->end);
	array_for_each(frame, &chain->frames) {
		array_push(&chain->words, htole64(PERF_CONTEXT_USER));
		array_push(&chain->words, htole64(unwind_frame_site(frame)));
	}
	return cursor_over(chain->words.items, chain->words.count * sizeof(uint64_t));
}
