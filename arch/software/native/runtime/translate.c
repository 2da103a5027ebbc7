#include "arch/software/native/runtime/translate.h"

#include "arch/software/native/runtime/branches.h"

#define MAX_INSTRUCTIONS 96
#define MAX_CONDITIONS 5
_Static_assert(MAX_CONDITIONS <= MAX_OUTCOMES_PER_POLL, "a block polls once");
/* One check covers at most so many bytes. */
#define MAX_CHECKED_SIZE 64
/* The most code that an instruction, with its check, its poll and the block's end, can become. */
#define MAX_EXPANSION 640

struct translation {
	struct native_thread *thread;
	const struct unit_settings *settings;
	uint64_t address;
	struct code_window view;
	/* The block has one instruction, and leaves through the runtime. */
	bool is_single_step;
	bool is_polled;	 /* since the entry, or the last landing */
	bool has_logged; /* on the way from the entry to here */
	size_t checked_size;

	size_t count, size;
	struct x86_instruction instructions[MAX_INSTRUCTIONS];
	/* With room to copy whole words from the last instruction. */
	uint8_t code[MAX_BLOCK_SOURCE + 2 * sizeof(uint64_t)];
	struct emitter emitter;
};

static bool is_conditional(const struct x86_instruction *instruction)
{
	return instruction->role == ROLE_CONDITIONAL || instruction->role == ROLE_LOOP;
}

static bool is_call(const struct x86_instruction *instruction)
{
	return instruction->role == ROLE_CALL || instruction->role == ROLE_INDIRECT_CALL;
}

static bool predicts_returns(const struct translation *translation)
{
	return translation->settings->compress_returns && !translation->is_single_step;
}

/* How far the block may go before a function that a trigger names. Notes one at its start. */
static size_t limit_by_watches(struct translation *translation, bool *is_watched)
{
	size_t room = MAX_BLOCK_SOURCE - ISA_MAX_LENGTH - 1;

	array_for_each(watch, &translation->thread->process->watches.list) {
		uint64_t distance = watch->address - translation->address;

		if (distance)
			room = min_u64(room, distance);
		*is_watched |= !distance;
		translation->is_single_step |= !distance && !watch->duration_ns;
	}
	return translation->is_single_step ? 1 : room;
}

/*
 * Whether the block goes on after @instruction, with so many @conditions in it. Each makes it less
 * likely that the next code ever runs, and a call after one is often that of an error's handler.
 */
static bool goes_on(const struct translation *translation,
		    const struct x86_instruction *instruction, size_t conditions)
{
	if (is_call(instruction))
		return !conditions && predicts_returns(translation) &&
		       !translation->view.is_checked;
	return instruction->role < ROLE_JUMP && conditions < MAX_CONDITIONS;
}

/* Takes the instructions that start within @room bytes, while the block goes on. */
static void decode_run(struct translation *translation, size_t room)
{
	const struct code_window *view = &translation->view;

	for (size_t conditions = 0;
	     translation->count < MAX_INSTRUCTIONS && translation->size < room;) {
		struct x86_instruction *instruction =
			&translation->instructions[translation->count];

		if (!x86_decode(view->bytes + translation->size, view->size - translation->size,
				instruction))
			return;
		translation->count++;
		translation->size += instruction->length;
		if (instruction->role == ROLE_PLAIN)
			continue;
		cache_expect(&translation->thread->process->cache,
			     translation->address + translation->size + instruction->distance);
		conditions += is_conditional(instruction);
		if (!goes_on(translation, instruction, conditions))
			return;
	}
}

static bool read_code(struct translation *translation, size_t room)
{
	struct native_thread *thread = translation->thread;
	struct code_window *view = &translation->view;

	if (!regions_view(thread, translation->address, view))
		return false;
	decode_run(translation, min_u64(room, view->size));
	if (!translation->count) {
		if (!regions_extend_view(thread, translation->address, view))
			return false;
		decode_run(translation, 1);
	}
	memcpy(translation->code, view->bytes, translation->size);
	regions_save_code(thread, translation->address, translation->size, view);
	return true;
}

static bool adds_outcome(const struct translation *translation,
			 const struct x86_instruction *instruction)
{
	return is_conditional(instruction) ||
	       (instruction->role == ROLE_RETURN && !instruction->popped &&
		predicts_returns(translation));
}

/* The cheap poll needs an instruction that replaces the flags, on the way to the next outcome. */
static void poll_if_due(struct translation *translation, size_t index)
{
	const struct x86_instruction *first = &translation->instructions[index], *branch = first;
	const struct x86_instruction *last = &translation->instructions[translation->count - 1];
	bool replaces_flags = first->role == ROLE_PLAIN && first->replaces_flags;

	while (replaces_flags && branch < last && branch->role == ROLE_PLAIN)
		branch++;
	if (!adds_outcome(translation, branch))
		return;
	translation->is_polled = true;
	emit_poll(&translation->emitter, replaces_flags);
	if (is_conditional(first) || (!replaces_flags && translation->settings->stamp_calls))
		emit_give_back(&translation->emitter);
}

/* A check ends with a branch, or with a store, which may rewrite the very next instruction. */
static void check_from(struct translation *translation, size_t index)
{
	size_t start = translation->emitter.now.source, end = start;

	for (; index < translation->count && end - start < MAX_CHECKED_SIZE; index++) {
		const struct x86_instruction *instruction = &translation->instructions[index];

		end += instruction->length;
		if (instruction->role != ROLE_PLAIN || instruction->may_store)
			break;
	}
	translation->checked_size = end;

	/* Whole words take fewer steps. What lies outside the block may be data, though. */
	uint64_t address = translation->address;
	uint64_t from = max_u64((address + start) & -sizeof(uint64_t), address);
	uint64_t to =
		min_u64(align_up(address + end, sizeof(uint64_t)), address + translation->size);

	emit_code_check(&translation->emitter, from, translation->code + (from - address),
			to - from);
}

/* The assumption goes before a comparison, so that the processor can fuse that with its branch. */
static bool is_fused(const struct translation *translation, size_t index)
{
	const struct x86_instruction *instruction = &translation->instructions[index];

	return index + 1 < translation->count && instruction[1].role == ROLE_CONDITIONAL &&
	       translation->is_polled && !x86_names(instruction, R11) &&
	       translation->emitter.now.source + instruction->length < translation->checked_size;
}

static void jump_to(struct translation *translation, uint64_t target, bool follows_packet)
{
	if (!translation->has_logged)
		translation->emitter.block->runs_on_to = target;
	emit_jump(&translation->emitter, EXIT_JUMP, target, follows_packet);
}

/* Returns whether the block goes on. */
static bool translate_call(struct translation *translation, size_t index)
{
	const struct x86_instruction *instruction = &translation->instructions[index];
	struct emitter *emitter = &translation->emitter;
	uint64_t end = emitter_pc(emitter) + instruction->length;

	/* Decoders take a call of the next instruction for a way to read the pc. */
	if (!instruction->distance || !predicts_returns(translation)) {
		emit_push(emitter, end);
		emitter->now.stack = STACK_RIGHT;
		jump_to(translation, end + instruction->distance, false);
		return false;
	}
	if (!translation->has_logged)
		emitter->block->runs_on_to = end + instruction->distance;
	emit_predicted_call(emitter, instruction);
	return true;
}

static void translate_return(struct translation *translation,
			     const struct x86_instruction *instruction)
{
	if (adds_outcome(translation, instruction))
		emit_predicted_return(&translation->emitter);
	else
		emit_logged_return(&translation->emitter, instruction->popped,
				   translation->is_single_step ||
					   translation->settings->times_calls);
}

/* These end in a signal. If a debugger swallows that of a trap, the program goes on. */
static void translate_trap(struct emitter *emitter, const struct x86_instruction *instruction,
			   const uint8_t *code)
{
	uint64_t end = emitter_pc(emitter) + instruction->length;

	if (instruction->role == ROLE_INVALID) {
		EMIT(emitter, 0x0f, 0x0b); /* ud2 */
		return;
	}
	emit_copy(emitter, instruction, code);
	if (instruction->role == ROLE_TRAP) {
		emit_state(emitter, position, AFTER_TRAP);
		emit_jump(emitter, EXIT_UNLINKED, end, true);
	}
}

/* For all but plain instructions and conditional branches. Returns whether the block goes on. */
static bool translate_transfer(struct translation *translation, size_t index, const uint8_t *code)
{
	const struct x86_instruction *instruction = &translation->instructions[index];
	struct emitter *emitter = &translation->emitter;
	uint64_t end = emitter_pc(emitter) + instruction->length;

	emit_settled_outcomes(emitter);
	if (translation->settings->stamp_calls && !translation->is_single_step &&
	    (is_call(instruction) || instruction->role == ROLE_RETURN))
		emit_timestamp(emitter);
	switch (instruction->role) {
	case ROLE_CALL:
		return translate_call(translation, index);
	case ROLE_INDIRECT_CALL:
		emit_indirect_call(emitter, instruction, code, predicts_returns(translation),
				   translation->is_single_step);
		return predicts_returns(translation);
	case ROLE_JUMP:
		jump_to(translation, end + instruction->distance, false);
		return false;
	case ROLE_INDIRECT_JUMP:
		emit_indirect_jump(emitter, instruction, code, translation->is_single_step);
		return false;
	case ROLE_RETURN:
		translate_return(translation, instruction);
		return false;
	case ROLE_TRAP:
	case ROLE_FAULT:
	case ROLE_INVALID:
		translate_trap(emitter, instruction, code);
		return false;
	default:
		emit_special_exit(emitter, instruction);
		return false;
	}
}

/* Returns whether the block goes on. */
static bool translate_instruction(struct translation *translation, size_t index)
{
	const struct x86_instruction *instruction = &translation->instructions[index];
	struct emitter *emitter = &translation->emitter;
	const uint8_t *code = translation->code + emitter->now.source;

	if (emitter->now.source >= translation->checked_size)
		check_from(translation, index);
	if (!translation->is_polled)
		poll_if_due(translation, index);
	if (instruction->role == ROLE_PLAIN) {
		if (is_fused(translation, index))
			emit_assumption(emitter);
		emit_copy(emitter, instruction, code);
		return true;
	}
	if (is_conditional(instruction)) {
		if (emitter->now.outcome != OUTCOME_ASSUMED)
			emit_assumption(emitter);
		(instruction->role == ROLE_LOOP ? emit_loop : emit_conditional)(emitter,
										instruction);
	} else if (translate_transfer(translation, index, code)) {
		translation->is_polled = false;
	} else {
		return false;
	}
	translation->has_logged = true;
	return true;
}

static void translate_body(struct translation *translation)
{
	struct emitter *emitter = &translation->emitter;
	size_t index = 0;

	do {
		if (!translate_instruction(translation, index))
			return;
	} while (++index < translation->count && (emitter->now.outcome == OUTCOME_ASSUMED ||
						  emitter_offset(emitter) - emitter->block->start <
							  MAX_BLOCK_CODE - MAX_EXPANSION));

	const struct x86_instruction *last = &translation->instructions[index - 1];
	uint64_t next = emitter_pc(emitter);

	emit_settled_outcomes(emitter);
	emitter->now.source -= last->length;
	jump_to(translation, next, last->role != ROLE_PLAIN);
}

void translate_shared_routines(struct native_process *process)
{
	struct emitter emitter;

	emit_shared_routines(&emitter, &process->cache, process->link.settings.times_calls);
}

void translate_anew(struct native_thread *thread, bool shrinks)
{
	struct native_process *process = thread->process;

	process_empty_cache_of_threads(thread);
	(shrinks ? cache_shrink : cache_clear)(&process->cache);
	translate_shared_routines(process);
}

static struct cached_block *emit_block(struct translation *translation, enum entry_kind entry,
				       bool is_watched)
{
	struct native_process *process = translation->thread->process;
	struct emitter *emitter = &translation->emitter;

	emitter_begin(emitter, &process->cache, translation->address, entry);

	struct cached_block *block = emitter->block;

	block->generation = process->generation;
	block->source_size = translation->size;
	block->is_hidden = block->is_watched = is_watched;
	if (translation->view.is_checked)
		block->source = memcpy(cache_add_record(&process->cache, translation->size),
				       translation->code, translation->size);
	emitter->links_exits = !translation->is_single_step;
	translation->is_polled = translation->is_single_step;
	translation->checked_size = translation->view.is_checked ? 0 : translation->size;

	emit_header(emitter);
	cache_list_block(&process->cache, block);
	translate_body(translation);
	emitter_end(emitter);
	return block;
}

/* Code can be mapped with a protection key that forbids reading it, as PROT_EXEC alone does. */
static uint32_t exchange_key_rights(const struct native_process *process, uint32_t rights)
{
	uint32_t old = 0;

	if (process->has_protection_keys) {
		__asm__ volatile("rdpkru" : "=a"(old) : "c"(0) : "edx");
		__asm__ volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
	}
	return old;
}

struct cached_block *translate(struct native_thread *thread, enum entry_kind entry)
{
	/* It is too large to be zeroed for each block. */
	struct translation translation;
	bool is_watched = false;

	translation.thread = thread;
	translation.settings = &thread->process->link.settings;
	translation.address = thread->pc;
	translation.is_single_step = translation.has_logged = false;
	translation.count = translation.size = 0;

	if (cache_is_full(&thread->process->cache))
		translate_anew(thread, false);

	uint32_t rights = exchange_key_rights(thread->process, 0);
	/* A mapping brings its watches when it is announced. */
	bool is_code = regions_find_code(thread, thread->pc) &&
		       read_code(&translation, limit_by_watches(&translation, &is_watched));

	exchange_key_rights(thread->process, rights);
	return is_code ? emit_block(&translation, entry, is_watched) : NULL;
}
