#include "arch/software/qemu/plugin/translate.h"

#include <stdio.h>

#include "arch/software/qemu/plugin/cycles.h"
#include "arch/software/qemu/plugin/signals.h"
#include "arch/software/qemu/plugin/watch.h"

struct guest_translation {
	struct announcer announcer;
	struct guest_thread *thread;
	uint64_t block;
	bool is_handler;
	bool is_fragment;
};

/*
 * After a write to its own page, or an atomic that needs the other threads stopped, QEMU leaves a
 * block and runs that instruction again as a block of its own: a fragment.
 */
static void check_restart(struct guest_thread *thread, uint64_t fragment)
{
	uint64_t block = thread_block(thread);

	if (thread_trace_is_on(thread) && block_contains(block, block_start(fragment)) &&
	    block_end(fragment) < block_end(block))
		flow_cut_block(thread);
}

static void enter_fragment(unsigned int cpu, void *data)
{
	check_restart(this_thread, (uintptr_t)data);
	flow_callbacks[BLOCK_PLAIN](cpu, data);
}

static void enter_turn_fragment(unsigned int cpu, void *data)
{
	check_restart(this_thread, (uintptr_t)data);
	flow_callbacks[BLOCK_TURN](cpu, data);
}

static struct instruction last_instruction(const struct guest *guest, uint64_t block)
{
	return guest_decode(guest, block_last(block), block_end(block) - block_last(block));
}

/* For the rare block that starts a signal handler or a function with a trigger. */
static void enter_special(UNUSED unsigned int cpu, void *data)
{
	struct guest_thread *thread = thread_get();
	const struct guest *guest = &thread->process->guest;
	uint64_t block = (uintptr_t)data, previous = thread_block(thread);
	struct instruction last = last_instruction(guest, block);

	process_lock(thread->process);

	enum block_kind kind = cycles_classify(thread->process, block, &last);

	process_unlock(thread->process);
	signals_check_delivery(thread, block_start(block));
	flow_leave(thread, block_start(block));
	flow_arrive(thread, block, kind);
	if (thread_trace_is_on(thread))
		watch_enter(thread, previous, block);
}

static void enter_instruction(UNUSED unsigned int cpu, void *data)
{
	__atomic_store_n(&this_thread->producer.writer.shared->instruction, (uintptr_t)data,
			 __ATOMIC_RELAXED);
}

/* The thread is about to run the block. All that it ran before belongs to the old code. */
static struct message *begin_announcement(struct guest_translation *translation,
					  enum message_type type)
{
	struct guest_thread *thread = translation->thread;
	uint64_t start = block_start(translation->block);

	if (translation->is_handler)
		signals_check_delivery(thread, start);
	else if (translation->is_fragment)
		check_restart(thread, translation->block);
	flow_leave(thread, start);
	flow_interrupt(thread, start, true);
	return producer_compose(&thread->producer, type);
}

static bool finish_announcement(struct guest_thread *thread)
{
	bool answered = producer_send(&thread->producer);

	process_change_generation(thread->process);
	return answered;
}

static void announce_mapping(struct announcer *announcer, const struct mapping_message *mapping,
			     const char *path)
{
	struct guest_translation *translation =
		container_of(announcer, struct guest_translation, announcer);
	struct message *message = begin_announcement(translation, MESSAGE_MAPPING);

	message->mapping = *mapping;
	snprintf(message->text, sizeof(message->text), "%s", path);
	if (finish_announcement(translation->thread))
		watch_list_add(&translation->thread->process->watches, message);
}

static void announce_code(struct announcer *announcer, uint64_t address, const void *bytes,
			  size_t size)
{
	struct guest_translation *translation =
		container_of(announcer, struct guest_translation, announcer);
	struct message *message = begin_announcement(translation, MESSAGE_CODE);

	message->code = (struct code_message){ address, size };
	memcpy(message->text, bytes, size);
	finish_announcement(translation->thread);
}

void translate_expect_code(struct guest_thread *thread, uint64_t start, uint64_t end)
{
	struct guest_process *process = thread->process;
	struct guest_translation translation = { .announcer = { announce_mapping, announce_code },
						 .thread = thread };

	process_lock(process);
	code_map_add_mapping(&process->code, &process->guest, start & -(uint64_t)GUEST_PAGE_SIZE,
			     align_up(end, GUEST_PAGE_SIZE), &translation.announcer);
	process_unlock(process);
}

/* At the process's first block, which may be its dynamic linker's. */
static void meet_program(struct guest_thread *thread, struct qemu_plugin_insn *first)
{
	thread->process->guest.base =
		(uintptr_t)qemu_plugin_insn_haddr(first) - qemu_plugin_insn_vaddr(first);
	signals_watch_host();
	if (qemu_plugin_start_code && qemu_plugin_start_code() < qemu_plugin_end_code())
		translate_expect_code(thread, qemu_plugin_start_code(), qemu_plugin_end_code());
}

static qemu_execute_callback *choose_callback(struct guest_thread *thread, uint64_t block,
					      size_t length)
{
	struct guest_process *process = thread->process;
	struct instruction last = last_instruction(&process->guest, block);
	struct guest_translation translation = {
		.announcer = { announce_mapping, announce_code },
		.thread = thread,
		.block = block,
		.is_handler = signals_note_block(process, block_start(block)),
		.is_fragment = length == 1 && last.kind == BRANCH_NONE && last.trait == TRAIT_NONE,
	};
	enum block_kind kind = cycles_classify(process, block, &last);

	code_map_add_block(&process->code, &process->guest, block_start(block), block_end(block),
			   &translation.announcer);
	if (translation.is_handler || watch_is_in_block(process, block))
		return enter_special;
	if (translation.is_fragment)
		return kind == BLOCK_TURN ? enter_turn_fragment : enter_fragment;
	return flow_callbacks[kind];
}

static void follow_instructions(struct qemu_plugin_tb *code)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(code); i++) {
		struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(code, i);

		qemu_plugin_register_vcpu_insn_exec_cb(instruction, enter_instruction,
						       QEMU_CALLBACK_WITHOUT_REGISTERS,
						       (void *)qemu_plugin_insn_vaddr(instruction));
	}
}

/*
 * QEMU 7 lists the first bytes of an instruction that crosses into the next page, though it leaves
 * it to the next block. They do not decode, so the block ends without a branch, as it should.
 */
void translate_block(UNUSED uint64_t id, struct qemu_plugin_tb *code)
{
	struct guest_thread *thread = thread_get();
	struct guest_process *process = thread->process;
	size_t length = qemu_plugin_tb_n_insns(code);
	struct qemu_plugin_insn *first = qemu_plugin_tb_get_insn(code, 0);
	struct qemu_plugin_insn *last = qemu_plugin_tb_get_insn(code, length - 1);
	uint64_t start = qemu_plugin_insn_vaddr(first);
	uint64_t end = qemu_plugin_insn_vaddr(last) + qemu_plugin_insn_size(last);

	/* The vsyscall page has no code: a call to it is a system call. */
	if (end == start || end >> BLOCK_ADDRESS_BITS)
		return;
	if (!process->running)
		meet_program(thread, first);

	uint64_t block = block_pack(start, qemu_plugin_insn_vaddr(last), end);

	process_lock(process);
	qemu_plugin_register_vcpu_tb_exec_cb(code, choose_callback(thread, block, length),
					     QEMU_CALLBACK_WITHOUT_REGISTERS, (void *)block);
	process_unlock(process);
	if (process->link.settings.precise)
		follow_instructions(code);
}
