#include "util/image/unwind.h"

#include <dwarf.h>

#include "util/base/cursor.h"
#include "util/elf/frame_rules.h"

#define DEEPEST_EXPRESSION 16

_Static_assert(UNWIND_REGISTERS == FRAME_REGISTERS, "rules name these registers");

struct unwind_abi {
	unsigned int machine;
	unsigned int word_size;
	unsigned int stack_pointer, frame_pointer;
	int pc;			   /* the number that expressions know it by, or -1 */
	unsigned int address_bits; /* above them, AArch64 signs its return addresses */
};

static const struct unwind_abi abis[] = {
	{ EM_X86_64, 8, UNWIND_RSP, UNWIND_RBP, 16, 64 },
	{ EM_386, 4, 4, 5, 8, 32 },
	{ EM_AARCH64, 8, 31, 29, -1, 48 },
};

struct unwinder {
	const struct unwind_abi *abi;
	const struct unwind_target *target;
	struct unwind_registers registers; /* of the current frame */
	uint64_t frame_address;
	bool lacked_memory; /* in the current step */
};

struct operand_stack {
	uint64_t items[DEEPEST_EXPRESSION];
	size_t count;
};

static const struct unwind_abi *find_abi(unsigned int machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(abis); i++) {
		if (abis[i].machine == machine)
			return &abis[i];
	}
	return NULL;
}

static bool get_register(const struct unwind_registers *registers, uint64_t number, uint64_t *value)
{
	if (number >= UNWIND_REGISTERS || !(registers->known >> number & 1))
		return false;
	*value = registers->values[number];
	return true;
}

uint64_t unwind_stack_pointer(const struct unwind_registers *registers)
{
	const struct unwind_abi *abi = find_abi(registers->machine);
	uint64_t value;

	return abi && get_register(registers, abi->stack_pointer, &value) ? value : 0;
}

static bool read_word(struct unwinder *unwinder, uint64_t address, uint64_t *value)
{
	uint8_t bytes[sizeof(*value)] = { 0 };
	unsigned int size = unwinder->abi->word_size;

	if (!unwinder->target->read(unwinder->target->context, address & low_bits(8 * size), bytes,
				    size)) {
		unwinder->lacked_memory = true;
		return false;
	}
	*value = load_le64(bytes);
	return true;
}

/* False if @operation is not one that only pushes a value, or that value is unknown. */
static bool operand_of(const struct unwinder *unwinder, const Dwarf_Op *operation, uint64_t *value)
{
	unsigned int atom = operation->atom;
	uint64_t base = 0, offset = operation->number;
	bool is_known = true;

	if (atom == DW_OP_call_frame_cfa) {
		offset = unwinder->frame_address;
	} else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
		offset = atom - DW_OP_lit0;
	} else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
		is_known = get_register(&unwinder->registers, atom - DW_OP_breg0, &base);
	} else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
		is_known = get_register(&unwinder->registers, operation->number, &base);
		offset = atom == DW_OP_bregx ? operation->number2 : 0;
	} else if (atom < DW_OP_const1u || atom > DW_OP_consts) {
		return false;
	}
	*value = base + offset;
	return is_known;
}

static bool combine(unsigned int atom, uint64_t *left, uint64_t right)
{
	switch (atom) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_or:
		*left |= right;
		return true;
	case DW_OP_shl:
		*left = right < 64 ? *left << right : 0;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

/* It knows what compilers, linkers and C libraries write: for PLTs, signals and aligned stacks. */
static bool operate(struct unwinder *unwinder, const Dwarf_Op *operation,
		    struct operand_stack *stack)
{
	if (stack->count < DEEPEST_EXPRESSION &&
	    operand_of(unwinder, operation, &stack->items[stack->count])) {
		stack->count++;
		return true;
	}
	if (!stack->count)
		return false;

	uint64_t *top = &stack->items[stack->count - 1];

	switch (operation->atom) {
	case DW_OP_stack_value:
		return true;
	case DW_OP_plus_uconst:
		*top += operation->number;
		return true;
	case DW_OP_deref:
		return read_word(unwinder, *top, top);
	case DW_OP_drop:
		stack->count--;
		return true;
	default:
		return --stack->count && combine(operation->atom, top - 1, *top);
	}
}

static bool evaluate(struct unwinder *unwinder, struct frame_expression expression, uint64_t *value)
{
	struct operand_stack stack = { .count = 0 };

	for (size_t i = 0; i < expression.count; i++) {
		if (!operate(unwinder, &expression.operations[i], &stack))
			return false;
	}
	if (stack.count)
		*value = stack.items[stack.count - 1] & low_bits(8 * unwinder->abi->word_size);
	return stack.count;
}

static bool recover(struct unwinder *unwinder, const struct register_rule *rule, uint64_t *value)
{
	unsigned int last = rule->location.operations[rule->location.count - 1].atom;

	if (!evaluate(unwinder, rule->location, value))
		return false;
	if (last == DW_OP_stack_value || last == DW_OP_regx)
		return true;

	uint64_t address = *value;

	if (read_word(unwinder, address, value))
		return true;
	/* In an epilogue, the rules still name the slots that have been popped. */
	return address < unwind_stack_pointer(&unwinder->registers) &&
	       get_register(&unwinder->registers, rule->number, value);
}

static bool step_by_rules(struct unwinder *unwinder, const struct frame_rules *rules,
			  struct unwind_registers *caller)
{
	if (!evaluate(unwinder, rules->frame_address, &unwinder->frame_address))
		return false;
	unwind_set_register(caller, unwinder->abi->stack_pointer, unwinder->frame_address);
	for (size_t i = 0; i < rules->count; i++) {
		const struct register_rule *rule = &rules->registers[i];
		uint64_t value;

		if (recover(unwinder, rule, &value))
			unwind_set_register(caller, rule->number, value);
		else
			caller->known &= ~(UINT32_C(1) << rule->number);
	}
	return get_register(caller, rules->return_register, &caller->pc);
}

/* The frame pointer points to the caller's, and the return address follows that. */
static bool step_by_frame_pointer(struct unwinder *unwinder, struct unwind_registers *caller)
{
	const struct unwind_abi *abi = unwinder->abi;
	uint64_t frame, outer_frame;

	if (!get_register(&unwinder->registers, abi->frame_pointer, &frame) ||
	    frame < unwind_stack_pointer(&unwinder->registers) || frame % abi->word_size ||
	    !read_word(unwinder, frame, &outer_frame) ||
	    !read_word(unwinder, frame + abi->word_size, &caller->pc))
		return false;
	caller->known = 0;
	unwind_set_register(caller, abi->frame_pointer, outer_frame);
	unwind_set_register(caller, abi->stack_pointer, frame + 2 * (uint64_t)abi->word_size);
	return true;
}

static const struct frame_rules *find_rules(const struct unwinder *unwinder, uint64_t address,
					    bool *is_code)
{
	struct image *image = NULL;
	uint64_t offset;

	*is_code = unwinder->target->find_code(unwinder->target->context, address, &image, &offset);
	return *is_code && image ? image_frame_rules(image, offset) : NULL;
}

/* Moves from @frame, which has *@rules, to its caller. Else it says in *@end why not. */
static bool step(struct unwinder *unwinder, struct unwind_frame *frame,
		 const struct frame_rules **rules, enum unwind_end *end)
{
	const struct frame_rules *own = *rules;
	bool is_signal = own && own->is_signal, is_code;

	if (unwinder->abi->pc >= 0)
		unwind_set_register(&unwinder->registers, unwinder->abi->pc, frame->address);

	struct unwind_registers caller = unwinder->registers;

	*end = UNWIND_COMPLETE;
	if (own && own->is_outermost)
		return false;
	unwinder->lacked_memory = false;
	if (!(own ? step_by_rules(unwinder, own, &caller) :
		    step_by_frame_pointer(unwinder, &caller))) {
		*end = own && unwinder->lacked_memory ? UNWIND_NO_MEMORY : UNWIND_NO_RULE;
		return false;
	}

	struct unwind_frame next = { caller.pc & low_bits(unwinder->abi->address_bits),
				     unwind_stack_pointer(&caller), !is_signal };

	if (own && !next.address)
		return false;
	*end = UNWIND_NO_RULE;
	*rules = find_rules(unwinder, unwind_frame_site(&next), &is_code);
	/* A handler may have a stack of its own. Any other caller is further up. */
	if (!is_code || (!is_signal && next.stack_pointer < frame->stack_pointer) ||
	    (next.stack_pointer == frame->stack_pointer && next.address == frame->address))
		return false;
	unwinder->registers = caller;
	*frame = next;
	return true;
}

size_t unwind_stack(const struct unwind_registers *registers, const struct unwind_target *target,
		    struct unwind_frame *frames, size_t capacity, enum unwind_end *end)
{
	struct unwinder unwinder = { .abi = find_abi(registers->machine),
				     .target = target,
				     .registers = *registers };
	struct unwind_frame frame = { registers->pc, unwind_stack_pointer(registers), false };
	bool is_code;
	const struct frame_rules *rules = find_rules(&unwinder, frame.address, &is_code);

	*end = UNWIND_NO_RULE;
	for (size_t count = 0; count < capacity;) {
		frames[count++] = frame;
		if (!unwinder.abi || !step(&unwinder, &frame, &rules, end))
			return count;
	}
	*end = UNWIND_TOO_DEEP;
	return capacity;
}
