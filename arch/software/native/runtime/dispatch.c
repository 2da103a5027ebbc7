#include "arch/software/native/runtime/dispatch.h"

#include "arch/software/native/runtime/entry.h"
#include "arch/software/native/runtime/leave.h"
#include "arch/software/native/runtime/signals.h"
#include "arch/software/native/runtime/system_call.h"
#include "arch/software/native/runtime/trace.h"
#include "arch/software/native/runtime/translate.h"

/* A path of this many blocks without a packet is taken for a cycle. A mistake only costs time. */
#define LONGEST_SILENT_PATH 1024

/* How a thread has come to its pc. */
struct arrival {
	/* Else the table of indirect jumps is tried first, which needs no lock. */
	bool needs_block;
	enum entry_kind entry;
	struct exit *exit; /* to be linked, or NULL */
	uint64_t source;   /* of the direct branch, or 0 */
};

static uint64_t take_outcomes(struct native_thread *thread, struct point point)
{
	const struct branch_log *log = &thread_segment(thread)->log;
	uint64_t outcomes = point.r11 == R11_OUTCOMES ? thread->registers[R11] :
			    point.r11 == R11_TARGET ? log->entries[log->left / LOG_STEP].outcomes :
						      thread->parked_outcomes;

	if (point.position == JUMPING || point.position == CALLING)
		return NO_OUTCOMES;
	if (point.outcome == OUTCOME_UNDONE)
		thread->registers[RCX]++;
	if (point.outcome == OUTCOME_OWED)
		return outcomes - 1;
	return point.outcome == OUTCOME_RIGHT ? outcomes : outcomes >> 1;
}

/* Finishes or takes back what the block was doing at @point, whose source is @pc. */
static void settle(struct native_thread *thread, const struct cached_block *block,
		   struct point point, uint64_t pc)
{
	uint64_t *registers = thread->registers, target = LOG_NO_TARGET;
	uint64_t outcomes = take_outcomes(thread, point);

	if (point.spilled)
		registers[point.spilled] = thread->spill;
	if (point.stack != STACK_RIGHT)
		registers[RSP] += point.stack == STACK_PUSHED ? sizeof(uint64_t) : block->popped;
	if (point.position == JUMPING || point.position == CALLING)
		pc = registers[R11];
	else if (point.position == RETURNING)
		pc = target = load_le64((const void *)(registers[RSP] - sizeof(uint64_t)));
	if (point.r11 != R11_PROGRAM)
		registers[R11] = thread->program_r11;
	thread->pc = pc;
	trace_encode(thread, outcomes, target);
	if (point.position == AFTER_TRAP)
		trace_system_call(thread);
}

/* From here on, another thread may clear the cache. */
static void leave_cache(struct native_thread *thread)
{
	__atomic_store_n(&thread->is_in_cache, false, __ATOMIC_RELEASE);
}

static struct arrival settle_at_resume(struct native_thread *thread)
{
	const struct cache *cache = &thread->process->cache;
	struct point point;

	thread_forget_calls(thread);
	if (!cache_has_block_at(cache, thread->resume))
		return (struct arrival){ 0 };

	const struct cached_block *block = cache_locate(cache, thread->resume, &point);

	settle(thread, block, point, block->address + point.source);
	leave_cache(thread);
	return (struct arrival){ .needs_block = true,
				 .entry = point.position == CALLING ? ENTRY_INDIRECT_CALL :
					  point.position == JUMPING ? ENTRY_INDIRECT_JUMP :
								      ENTRY_JUMP };
}

/* Emulates iretq, with which some language runtimes restore a context. */
static void return_from_interrupt(struct native_thread *thread)
{
	struct {
		uint64_t pc, code_segment, flags, sp, stack_segment;
	} frame;

	if (!copy_from_program(&frame, thread->registers[RSP], sizeof(frame)) ||
	    (uint16_t)frame.code_segment != USER_CODE_SEGMENT)
		task_give_up(thread, "leaves 64-bit code");
	trace_system_call(thread);
	thread->pc = frame.pc;
	thread->flags = frame.flags;
	thread->registers[RSP] = frame.sp;
}

/* The thread stands before the instruction, which ends at the exit's target. */
static void emulate_special(struct native_thread *thread, const struct exit *exit)
{
	switch (exit->role) {
	case ROLE_SYSCALL:
		system_call_arrive(thread, exit->target);
		break;
	case ROLE_XBEGIN:
		/* xbegin always aborts, as a transaction that logged its branches would. */
		thread->pc = exit->target;
		trace_interrupt(thread);
		thread->pc += exit->distance;
		thread->registers[RAX] = 0;
		break;
	case ROLE_IRET:
		return_from_interrupt(thread);
		break;
	case ROLE_USES_GS:
		task_give_up(thread, "uses %gs");
	case ROLE_APX:
		task_give_up(thread, "has instructions of Intel APX");
	default:
		task_give_up(thread, "has a far branch or a 32-bit system call");
	}
}

static void drop_stale_block(struct native_thread *thread, struct cached_block *block)
{
	process_lock(thread);
	if (thread->generation == thread->process->generation)
		cache_drop_block(&thread->process->cache, block);
	process_unlock(thread);
}

static struct arrival settle_at_exit(struct native_thread *thread)
{
	struct exit *record = (void *)(thread->process->cache.records + thread->exit);
	struct exit exit = *record;
	uint64_t source = exit.block->address + exit.state.source;

	settle(thread, exit.block, exit.state, exit.kind == EXIT_SPECIAL ? source : exit.target);
	leave_cache(thread);
	if (exit.kind == EXIT_SPECIAL) {
		emulate_special(thread, &exit);
		return (struct arrival){ 0 };
	}
	thread_forget_calls(thread);
	if (exit.kind == EXIT_CYCLE)
		trace_mark_turn(thread, source);
	if (exit.kind == EXIT_STALE)
		drop_stale_block(thread, exit.block);
	if (exit.kind > EXIT_CALL)
		return (struct arrival){ .needs_block = true, .source = source };
	return (struct arrival){ true, (enum entry_kind)exit.kind, record, source };
}

/* Whether the program would run on for ever from this block, without a packet. */
static bool leads_into_cycle(const struct cache *cache, const struct cached_block *block)
{
	for (int length = 0; length < LONGEST_SILENT_PATH; length++) {
		block = block->runs_on_to ? cache_find(cache, block->runs_on_to, ENTRY_JUMP) : NULL;
		if (!block)
			return false;
	}
	return true;
}

/* A thread that is behind the block's generation must not get there before it has caught up. */
static void publish(struct native_thread *thread, struct cached_block *block,
		    const struct arrival *arrival)
{
	struct cache *cache = &thread->process->cache;
	struct exit *exit = arrival->exit;

	if (exit && !exit->follows_packet && leads_into_cycle(cache, block)) {
		exit->kind = EXIT_CYCLE;
		trace_mark_turn(thread, arrival->source);
		return;
	}
	if (block->is_watched || !process_has_reached(thread->process, block->generation))
		return;
	block->is_hidden = false;
	if (exit)
		cache_link(cache, exit, block);
	else if (arrival->entry >= ENTRY_INDIRECT_JUMP)
		cache_add_target(cache, block);
}

/* A copy of what is needed to enter a block, which may be dropped once the lock is released. */
struct block_entry {
	uint32_t body; /* or 0, if the processor could not fetch from the pc */
	bool is_watched;
	bool is_vsyscall;
};

static struct block_entry find_block_entry(struct native_thread *thread, struct arrival *arrival)
{
	struct native_process *process = thread->process;
	uint64_t generation = thread->generation;

	process_lock(thread);
	thread_catch_up(thread);

	struct cached_block *block = cache_find(&process->cache, thread->pc, arrival->entry);

	if (!block || (block->is_hidden && !regions_find_code(thread, thread->pc)))
		block = translate(thread, arrival->entry);
	/* The cache may have been cleared. */
	if (thread->generation != generation)
		arrival->exit = NULL;
	if (block)
		publish(thread, block, arrival);
	arrival->exit = NULL;

	const struct code_region *region = block ? NULL : regions_find_code(thread, thread->pc);
	struct block_entry found = { block ? block->body : 0, block && block->is_watched,
				     region && region->origin == CODE_VSYSCALL };

	process_unlock(thread);
	return found;
}

static void enter_watched(struct native_thread *thread, uint64_t source)
{
	uint64_t sp = thread->registers[RSP];

	process_lock(thread);
	array_for_each(watch, &thread->process->watches.list) {
		if (watch->address == thread->pc)
			producer_enter_watched(&thread->producer, watch, source, sp,
					       watch->duration_ns ? load_le64((const void *)sp) :
								    0);
	}
	process_unlock(thread);
	/* So the function's return is not predicted, and enters the runtime. */
	thread_forget_calls(thread);
}

/*
 * Stores ->is_in_cache and then loads the generation. process_begin_generation() does the reverse,
 * so at least one of the two threads sees the other's store.
 */
static bool enter_cache(struct native_thread *thread, uint32_t body)
{
	const struct cache *cache = &thread->process->cache;

	shared_store(thread->is_in_cache, true);
	if (thread->generation != shared_load(thread->process->generation)) {
		leave_cache(thread);
		return false;
	}
	thread->code = (uintptr_t)cache->code;
	thread->returns[0] = thread->code + cache->missed_return;
	thread->program_r11 = thread->registers[R11];
	thread->spill = thread->registers[RCX];
	thread->registers[R11] = body ? NO_OUTCOMES : thread->pc;
	thread->resume = thread->code + (body ?: cache->look_up);
	return true;
}

/* Returns whether the thread is ready to leave the runtime. */
static bool go_to_pc(struct native_thread *thread, struct arrival *arrival)
{
	struct block_entry found = { 0 };

	if (thread->producer.timed_calls.count)
		producer_return(&thread->producer, thread->pc, thread->registers[RSP]);
	if (arrival->needs_block) {
		found = find_block_entry(thread, arrival);
		if (!found.body)
			trace_interrupt(thread);
		if (found.is_vsyscall && system_call_by_vsyscall(thread))
			return false;
		/* Without a block, jump to the pc itself: the processor raises the right fault. */
		thread->resume = thread->pc;
		if (!found.body)
			return true;
	}
	arrival->needs_block = true;
	if (!trace_continue(thread))
		return false;
	if (found.is_watched)
		enter_watched(thread, arrival->source);
	return enter_cache(thread, found.body);
}

/* The commonest reason by far: the log is full, and the thread can go on where it is. */
static bool serve_in_passing(struct native_thread *thread, uint64_t reason)
{
	if (reason == REASON_STAMP) {
		trace_encode(thread, thread->registers[R11], LOG_NO_TARGET);
		thread->registers[R11] = NO_OUTCOMES;
	} else if (reason == REASON_STOP && !thread_segment(thread)->log.left) {
		trace_encode(thread, NO_OUTCOMES, LOG_NO_TARGET);
	} else {
		return false;
	}
	return !thread->postponed && trace_commit_in_passing(thread, reason == REASON_STAMP);
}

static __attribute__((noinline)) void serve_settled(struct native_thread *thread, uint64_t reason)
{
	struct arrival arrival = { 0 };

	if (reason == REASON_EXIT)
		arrival = settle_at_exit(thread);
	else if (reason == REASON_SYSTEM_CALL)
		system_call_return(thread);
	else if (reason != REASON_SETTLED && thread->resume == (uintptr_t)gate)
		system_call_retreat(thread);
	else if (reason != REASON_SETTLED)
		arrival = settle_at_resume(thread);

	for (;;) {
		if (thread->postponed && !signal_is_recall(thread)) {
			signal_deliver(thread);
			arrival = (struct arrival){ 0 };
		} else if (task_must_leave(thread)) {
			task_leave(thread);
		} else if (thread->owes_system_call ? system_call_make(thread) :
						      go_to_pc(thread, &arrival)) {
			return;
		}
	}
}

void dispatch(struct native_thread *thread, uint64_t reason)
{
	if (!serve_in_passing(thread, reason))
		serve_settled(thread, reason);
}
