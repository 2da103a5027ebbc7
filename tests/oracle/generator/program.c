#include "tests/oracle/generator/program.h"

#include "tests/oracle/generator/forms.h"

#define UNRESOLVED SIZE_MAX
/* No op is longer than 10 bytes, so a displacement of one byte reaches this many. */
#define SHORT_REACH 10
#define LONG_BLOCK 300

struct builder {
	struct program *program;
	const struct settings *settings;
	struct random *random;
	enum segment_id segment;
};

/* The library straddles a multiple of 4 GiB, where the shorter forms of an address fail. */
static const struct segment layout[SEGMENT_COUNT] = {
	[SEGMENT_MAIN] = { .name = "main", .address = 0x55555555f000, .mode = ptem_64bit },
	[SEGMENT_LIBRARY] = { .name = "library", .address = 0x7f12ffffff00, .mode = ptem_64bit },
	[SEGMENT_LOW] = { .name = "low", .address = 0x401000, .mode = ptem_64bit },
	[SEGMENT_FILTERED] = { .name = "filtered", .address = 0x555556000000, .mode = ptem_64bit },
	[SEGMENT_32_BIT] = { .name = "32-bit", .address = 0xf7f01000, .mode = ptem_32bit },
	[SEGMENT_16_BIT] = { .name = "16-bit", .address = 0x2000, .mode = ptem_16bit },
	[SEGMENT_KERNEL] = { .name = "kernel", .address = 0xffffffff81000000, .mode = ptem_64bit },
};

static size_t next_index(const struct builder *builder)
{
	return builder->program->ops.count;
}

/* The result is valid until the next op is added. */
static struct op *add_form(struct builder *builder, const struct form *form)
{
	static const uint8_t biases[] = { 5, 30, 50, 50, 70, 90 };
	struct segment *segment = &builder->program->segments[builder->segment];
	uint64_t immediate = random_next(builder->random);
	size_t operand_size = form->immediate_size + form->displacement_size;
	struct op op = { .operation = form->operation,
			 .segment = builder->segment,
			 .address = segment->address + segment->code.size,
			 .size = strlen(form->bytes) + operand_size,
			 .displacement_size = form->displacement_size,
			 .taken_percent = random_item(builder->random, biases),
			 .next = next_index(builder) + 1,
			 .target = UNRESOLVED };

	buffer_append(&segment->code, form->bytes, strlen(form->bytes));
	buffer_append(&segment->code, &immediate, operand_size);
	array_push(&builder->program->ops, op);
	return array_last(&builder->program->ops);
}

static struct op *add_sized(struct builder *builder, enum operation operation, bool is_short)
{
	return add_form(builder, form_choose(operation, layout[builder->segment].mode, is_short,
					     builder->random));
}

static struct op *add(struct builder *builder, enum operation operation)
{
	return add_sized(builder, operation, false);
}

static void add_plain(struct builder *builder, size_t count)
{
	while (count--)
		add(builder, OP_PLAIN);
}

/* A conditional branch over the next instruction. */
static struct op *add_skip(struct builder *builder)
{
	struct op *skip = add_sized(builder, OP_CONDITIONAL, true);

	skip->target = skip->next + 1;
	return skip;
}

static void add_guarded(struct builder *builder, enum operation operation)
{
	add_skip(builder);
	add(builder, operation)->is_guarded = true;
}

/* glibc's way to leave out the lock while there is one thread: two instructions overlap. */
static void add_jump_over_lock(struct builder *builder)
{
	static const struct form locked = { OP_PLAIN, 0, "\xf0\x0f\xb1\x0a", 0, 0 };

	add_skip(builder);

	struct op *with_lock = add_form(builder, &locked);

	with_lock->next++;

	struct op without_lock = *with_lock;

	without_lock.address++;
	without_lock.size--;
	array_push(&builder->program->ops, without_lock);
}

static void add_transaction(struct builder *builder)
{
	add(builder, OP_TRANSACTION_BEGIN);
	add_plain(builder, random_below(builder->random, 3));
	add_guarded(builder, random_one_in(builder->random, 2) ? OP_TRANSACTION_ABORT : OP_CALL);
	add(builder, OP_TRANSACTION_END);
}

static void add_special(struct builder *builder)
{
	const struct settings *settings = builder->settings;
	bool in_kernel = builder->segment == SEGMENT_KERNEL;
	uint64_t dice = random_below(builder->random, 8);

	if (dice == 0)
		add_jump_over_lock(builder);
	else if (dice == 1)
		add(builder, OP_CALL_NEXT);
	else if (dice == 2 && !in_kernel)
		add(builder, OP_SYSTEM_CALL);
	else if (dice == 2 && settings->unit.virtualized)
		add(builder, OP_WRITE_CR3);
	else if (dice == 3 && !in_kernel && (settings->far || settings->modes))
		add_guarded(builder, OP_FAR);
	else if (dice == 4 && settings->transactions)
		add_transaction(builder);
	else if (dice == 5 && settings->ptwrite)
		add(builder, OP_PTWRITE);
	else if (dice == 6 && random_one_in(builder->random, 12))
		add_plain(builder, LONG_BLOCK);
	else
		add_guarded(builder, OP_RETURN);
}

static void add_statement(struct builder *builder)
{
	static const enum operation common[] = { OP_CONDITIONAL, OP_CALL, OP_INDIRECT_CALL };
	static const enum operation guarded[] = { OP_JUMP, OP_CALL, OP_INDIRECT_JUMP, OP_RETURN };
	uint64_t dice = random_below(builder->random, 10);

	add_plain(builder, random_below(builder->random, 4));
	if (dice < 3)
		add_sized(builder, OP_CONDITIONAL, true);
	else if (dice < 5)
		add(builder, random_item(builder->random, common));
	else if (dice < 7)
		add_guarded(builder, random_item(builder->random, guarded));
	else
		add_special(builder);
}

/* It calls itself until the stack is often deeper than the processor's. */
static void add_recursion(struct builder *builder)
{
	size_t start = next_index(builder);

	add_skip(builder)->taken_percent = 2;

	struct op *call = add(builder, OP_CALL);

	call->is_guarded = true;
	call->target = start;
	add(builder, OP_RETURN);
}

static void add_function(struct builder *builder)
{
	static const enum operation ends[] = { OP_RETURN, OP_RETURN, OP_RETURN, OP_JUMP,
					       OP_INDIRECT_JUMP };

	for (size_t i = random_below(builder->random, 7); i; i--)
		add_statement(builder);
	if (builder->segment == SEGMENT_KERNEL && random_one_in(builder->random, 2))
		add(builder,
		    random_one_in(builder->random, 4) ? OP_SYSTEM_RETURN : OP_INTERRUPT_RETURN);
	else
		add(builder, random_item(builder->random, ends));
}

static void add_segment(struct builder *builder)
{
	struct segment *segment = &builder->program->segments[builder->segment];

	segment->first_op = next_index(builder);
	for (size_t i = 0; i < builder->settings->functions; i++) {
		array_push(&segment->functions, next_index(builder));
		add_function(builder);
	}
	if (random_one_in(builder->random, 2)) {
		array_push(&segment->functions, next_index(builder));
		add_recursion(builder);
	}
	/* The last function is there so that every other can branch forward, and find a way out. */
	array_push(&segment->functions, next_index(builder));
	add(builder, builder->segment == SEGMENT_KERNEL ? OP_INTERRUPT_RETURN : OP_RETURN);
	segment->end_op = next_index(builder);
}

size_t segment_random_function(const struct segment *segment, struct random *random)
{
	return segment->functions.items[random_below(random, segment->functions.count)];
}

static size_t label_between(const struct program *program, size_t first, size_t end,
			    struct random *random)
{
	for (;;) {
		size_t index = random_between(random, first, end - 1);

		if (!program->ops.items[index].is_guarded)
			return index;
	}
}

size_t program_random_label(const struct program *program, const struct segment *segment,
			    struct random *random)
{
	return label_between(program, segment->first_op, segment->end_op, random);
}

static const struct segment *reachable_segment(struct builder *builder, const struct op *op)
{
	const struct segment *segments = builder->program->segments;

	if (builder->settings->filter && random_one_in(builder->random, 4)) {
		if (op->segment == SEGMENT_MAIN)
			return &segments[SEGMENT_FILTERED];
		if (op->segment == SEGMENT_FILTERED)
			return &segments[SEGMENT_MAIN];
	}
	return &segments[op->segment];
}

static size_t choose_target(struct builder *builder, size_t index)
{
	const struct program *program = builder->program;
	const struct op *op = &program->ops.items[index];
	const struct segment *own = &program->segments[op->segment];
	bool may_go_back = op->is_guarded || op->operation == OP_CONDITIONAL;

	if (op->operation == OP_CALL_NEXT)
		return op->next;
	if (op->operation == OP_TRANSACTION_BEGIN)
		return segment_random_function(own, builder->random);
	if (op->displacement_size == 1)
		return label_between(program, index - min_u64(index - own->first_op, SHORT_REACH),
				     min_u64(index + SHORT_REACH, own->end_op), builder->random);
	for (;;) {
		const struct segment *segment = reachable_segment(builder, op);
		size_t target = op->operation == OP_CALL ?
					segment_random_function(segment, builder->random) :
					program_random_label(program, segment, builder->random);

		if (may_go_back || target > index)
			return target;
	}
}

static void link_op(struct builder *builder, size_t index)
{
	struct op *op = &builder->program->ops.items[index];
	struct segment *segment = &builder->program->segments[op->segment];
	uint64_t end = op->address + op->size;

	if (op->target == UNRESOLVED)
		op->target = choose_target(builder, index);

	uint64_t displacement = htole64(builder->program->ops.items[op->target].address - end);

	memcpy(segment->code.bytes + (end - segment->address) - op->displacement_size,
	       &displacement, op->displacement_size);
}

static bool is_wanted(const struct settings *settings, enum segment_id segment)
{
	if (segment == SEGMENT_KERNEL)
		return settings->kernel;
	if (segment == SEGMENT_FILTERED)
		return settings->filter;
	return settings->modes || layout[segment].mode == ptem_64bit;
}

void program_generate(struct program *program, const struct settings *settings,
		      struct random *random)
{
	struct builder builder = { program, settings, random, SEGMENT_MAIN };

	*program = (struct program){ 0 };
	memcpy(program->segments, layout, sizeof(layout));
	for (; builder.segment < SEGMENT_COUNT; builder.segment++) {
		if (is_wanted(settings, builder.segment))
			add_segment(&builder);
	}
	for (size_t i = 0; i < program->ops.count; i++) {
		if (program->ops.items[i].displacement_size)
			link_op(&builder, i);
	}
}

void program_deinit(struct program *program)
{
	for (size_t i = 0; i < SEGMENT_COUNT; i++) {
		buffer_deinit(&program->segments[i].code);
		array_deinit(&program->segments[i].functions);
	}
	array_deinit(&program->ops);
}
