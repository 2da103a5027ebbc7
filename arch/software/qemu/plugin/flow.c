#include "arch/software/qemu/plugin/flow.h"

#include "arch/software/qemu/plugin/startup.h"
#include "arch/software/qemu/plugin/watch.h"
#include "util/base/units.h"

#define NEVER_INLINE static __attribute__((noinline))

#define NO_FALL_THROUGH 1 /* only A64 needs it, and has no instruction there */

enum block_kind flow_classify(enum guest_isa isa, const struct instruction *last, uint64_t end)
{
	enum block_kind jump = isa == GUEST_X86_64 ? BLOCK_PLAIN : BLOCK_TAKEN;

	switch (last->kind) {
	case BRANCH_CONDITIONAL:
		return BLOCK_CONDITIONAL;
	case BRANCH_JUMP:
	case BRANCH_WAYPOINT:
		return jump;
	case BRANCH_CALL:
		return last->target == end ? jump : BLOCK_CALL;
	case BRANCH_INDIRECT_JUMP:
		return BLOCK_INDIRECT;
	case BRANCH_INDIRECT_CALL:
		return BLOCK_INDIRECT_CALL;
	case BRANCH_RETURN:
		return BLOCK_RETURN;
	case BRANCH_FAR:
		return BLOCK_FAR;
	default:
		return BLOCK_PLAIN;
	}
}

ALWAYS_INLINE uint32_t exit_of(const struct guest_thread *thread, enum block_kind kind)
{
	switch (kind) {
	case BLOCK_CONDITIONAL:
	case BLOCK_TAKEN:
		return EXIT_OUTCOME;
	case BLOCK_CALL:
		return thread->call_exit;
	case BLOCK_INDIRECT:
		return EXIT_INDIRECT;
	case BLOCK_INDIRECT_CALL:
		return thread->indirect_call_exit;
	case BLOCK_RETURN:
		return thread->return_exit;
	case BLOCK_FAR:
		return EXIT_FAR;
	case BLOCK_TURN:
	case BLOCK_TURN_CALL:
		return EXIT_TURN;
	default:
		return EXIT_PLAIN;
	}
}

ALWAYS_INLINE void begin_block(struct guest_thread *thread, uint64_t outcomes, uint64_t block,
			       enum block_kind kind)
{
	thread->outcomes = outcomes;
	thread->exit = exit_of(thread, kind);
	if (kind == BLOCK_CONDITIONAL)
		thread->fall_through = (uint32_t)block + block_size(block);
	else if (kind == BLOCK_TAKEN || kind == BLOCK_CALL)
		thread->fall_through = NO_FALL_THROUGH;
	if (kind == BLOCK_CALL || kind == BLOCK_INDIRECT_CALL || kind == BLOCK_TURN_CALL)
		pt_encoder_call(&thread->producer.writer.stream.pt, block_end(block));
	writer_show_progress(&thread->producer.writer, outcomes, block);
}

/* The outcomes, and that of the branch to @target, which may be a whole block's word. */
ALWAYS_INLINE uint64_t with_outcome(const struct guest_thread *thread, uint32_t target)
{
	return thread->outcomes * 2 + (target != thread->fall_through);
}

ALWAYS_INLINE uint64_t outcome_limit(const struct guest_thread *thread)
{
	return __atomic_load_n(&thread->producer.writer.shared->outcome_limit, __ATOMIC_RELAXED);
}

static void write_outcomes(struct guest_thread *thread)
{
	stream_outcomes(&thread->producer.writer.stream, thread->outcomes);
	thread->outcomes = NO_OUTCOMES;
}

static void pause_trace(struct guest_thread *thread)
{
	writer_pause(&thread->producer.writer);
	thread->exit = EXIT_OFF;
}

/* Otherwise a timestamp now would put what ran before it into the newer generation's code. */
static bool code_is_current(const struct guest_thread *thread)
{
	return thread->generation == shared_load(thread->process->generation);
}

static void stamp(struct guest_thread *thread)
{
	write_outcomes(thread);
	if (code_is_current(thread))
		writer_stamp(&thread->producer.writer, monotonic_ns());
}

void flow_system_call(struct guest_thread *thread)
{
	if (!thread_trace_is_on(thread))
		return;
	stamp(thread);
	stream_system_call(&thread->producer.writer.stream, block_end(thread_block(thread)));
	pause_trace(thread);
}

void flow_interrupt(struct guest_thread *thread, uint64_t address, bool fault)
{
	if (!thread_trace_is_on(thread))
		return;
	write_outcomes(thread);
	stream_interrupt(&thread->producer.writer.stream, address, fault);
	pause_trace(thread);
}

void flow_cut_block(struct guest_thread *thread)
{
	/* If it ends with a call, that was noted when it began. */
	pt_encoder_forget_calls(&thread->producer.writer.stream.pt);
	thread->exit = EXIT_PLAIN;
}

static void follow_branch(struct guest_thread *thread, enum block_exit exit, uint64_t target)
{
	struct stream *stream = &thread->producer.writer.stream;

	if (exit == EXIT_OUTCOME) {
		thread->outcomes = with_outcome(thread, target);
	} else if (exit == EXIT_RETURN && pt_encoder_return(&stream->pt, target)) {
		thread->outcomes = thread->outcomes << 1 | 1;
	} else if (exit != EXIT_PLAIN) {
		stream_indirect(stream, thread->outcomes, target);
		thread->outcomes = NO_OUTCOMES;
	}
}

/* A timestamp of PT comes before the packet that it times, and one of ETM after it. */
static void follow_stamped_branch(struct guest_thread *thread, enum block_exit exit,
				  uint64_t target)
{
	if (thread->producer.writer.stream.isa == GUEST_X86_64)
		stamp(thread);
	follow_branch(thread, exit, target);
	if (thread->producer.writer.stream.isa == GUEST_AARCH64)
		stamp(thread);
}

static void mark_turn(struct guest_thread *thread, uint64_t target)
{
	write_outcomes(thread);
	thread->exit = EXIT_LEFT;
	if (stream_turn(&thread->producer.writer.stream, block_last(thread_block(thread)), target))
		pause_trace(thread);
}

void flow_leave(struct guest_thread *thread, uint64_t target)
{
	enum block_exit exit = thread->exit & ~EXIT_WATCHED;
	bool watched = thread->exit & EXIT_WATCHED;

	if (exit == EXIT_OFF || exit == EXIT_FAR) {
		flow_system_call(thread);
		return;
	}
	if (exit == EXIT_TURN) {
		mark_turn(thread, target);
		return;
	}
	if (watched && thread->process->link.settings.stamp_calls)
		follow_stamped_branch(thread, exit, target);
	else
		follow_branch(thread, exit, target);
	if (watched && exit >= EXIT_RETURN)
		watch_leave(thread, target);
	thread->exit = thread->exit == EXIT_PLAIN ? EXIT_PLAIN : EXIT_LEFT;
}

/* Whether the trace must go off. It clears an alert, which is an outcome_limit of 0. */
static bool must_pause(struct guest_thread *thread)
{
	struct shared_thread *shared = thread->producer.writer.shared;
	struct link *link = &thread->process->link;

	if (thread->producer.hits.count)
		return true;
	if (shared_load(shared->outcome_limit) == OUTCOME_LIMIT)
		return false;
	shared_store(shared->outcome_limit, OUTCOME_LIMIT);
	return !code_is_current(thread) || !link_is_tracing(link, shared);
}

static bool resume(struct guest_thread *thread, uint64_t block)
{
	struct shared_thread *shared = thread->producer.writer.shared;
	struct link *link = &thread->process->link;

	if (unlikely(!thread->registers))
		startup_thread(thread, block_start(block));
	producer_send_hits(&thread->producer);
	if (!thread->producer.traced)
		return false;
	/* The limit is restored first, so that an alert after these checks is not lost. */
	if (shared_load(shared->outcome_limit) != OUTCOME_LIMIT)
		shared_store(shared->outcome_limit, OUTCOME_LIMIT);
	if (!link_await_tracing(link, shared, &thread->producer.waited_ns))
		return false;
	thread->generation = shared_load(thread->process->generation);
	thread->outcomes = NO_OUTCOMES;
	writer_resume(&thread->producer.writer, block, monotonic_ns());
	return true;
}

void flow_arrive(struct guest_thread *thread, uint64_t block, enum block_kind kind)
{
	if (thread_trace_is_on(thread) && must_pause(thread))
		flow_interrupt(thread, block_start(block), false);
	if (!thread_trace_is_on(thread)) {
		if (!resume(thread, block))
			return;
	} else if (thread->exit == EXIT_LEFT) {
		write_outcomes(thread);
		writer_commit(&thread->producer.writer, block);
	}
	begin_block(thread, thread->outcomes, block, kind);
}

/* These take the block where a callback gets it, so that the fast path moves no registers. */
NEVER_INLINE void enter_slowly(enum block_kind kind, uint64_t block)
{
	struct guest_thread *thread = thread_get();

	flow_leave(thread, block_start(block));
	flow_arrive(thread, block, kind);
}

/* With all branches written, the block's own callback has nothing but the block to note. */
ALWAYS_INLINE void commit_and_enter(enum block_kind kind, uint64_t block)
{
	struct guest_thread *thread = this_thread;

	writer_commit(&thread->producer.writer, block);
	thread->outcomes = NO_OUTCOMES;
	thread->exit = EXIT_PLAIN;
	flow_callbacks[kind](0, (void *)block);
}

NEVER_INLINE void enter_when_due(enum block_kind kind, uint64_t block)
{
	commit_and_enter(kind, block);
}

NEVER_INLINE void enter_indirectly(enum block_kind kind, uint64_t block)
{
	struct guest_thread *thread = this_thread;

	stream_indirect(&thread->producer.writer.stream, thread->outcomes, block_start(block));
	commit_and_enter(kind, block);
}

/*
 * The usual case of commit_and_enter(). It makes only tail calls: one that returned here would make
 * every block save registers.
 */
ALWAYS_INLINE void enter_nearby(struct guest_thread *thread, enum block_kind kind, uint64_t block)
{
	struct writer *writer = &thread->producer.writer;

	if (!stream_near_indirect(&writer->stream, thread->outcomes, block_start(block))) {
		enter_indirectly(kind, block);
	} else if (unlikely(writer_is_due(writer))) {
		enter_when_due(kind, block);
	} else {
		writer_move_head(writer);
		begin_block(thread, NO_OUTCOMES, block, kind);
	}
}

NEVER_INLINE void enter_at_limit(enum block_kind kind, uint64_t block)
{
	struct guest_thread *thread = this_thread;

	if (thread->exit != EXIT_OUTCOME || outcome_limit(thread) != OUTCOME_LIMIT) {
		enter_slowly(kind, block);
		return;
	}
	stream_most_outcomes(&thread->producer.writer.stream, with_outcome(thread, block));
	commit_and_enter(kind, block);
}

/*
 * This runs for every block of the program. Which way it goes follows from the last callback, so
 * the host predicts that well; the program's own outcome is computed without a branch. Checking for
 * an alert costs nothing, because an alert looks like a full word of outcomes.
 */
ALWAYS_INLINE void enter(void *data, enum block_kind kind)
{
	struct guest_thread *thread = this_thread;
	uint64_t block = (uintptr_t)data;

	if (unlikely(thread->outcomes >= outcome_limit(thread)))
		enter_at_limit(kind, block);
	else if (likely(thread->exit == EXIT_OUTCOME))
		begin_block(thread, with_outcome(thread, block), block, kind);
	else if (likely(thread->exit == EXIT_PLAIN))
		begin_block(thread, thread->outcomes, block, kind);
	else if (thread->exit == EXIT_RETURN &&
		 pt_encoder_return(&thread->producer.writer.stream.pt, block_start(block)))
		begin_block(thread, thread->outcomes << 1 | 1, block, kind);
	else if (thread->exit <= EXIT_INDIRECT)
		enter_nearby(thread, kind, block);
	else
		enter_slowly(kind, block);
}

static void enter_plain(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_PLAIN);
}

static void enter_conditional(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_CONDITIONAL);
}

static void enter_taken(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_TAKEN);
}

static void enter_call(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_CALL);
}

static void enter_indirect(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_INDIRECT);
}

static void enter_indirect_call(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_INDIRECT_CALL);
}

static void enter_return(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_RETURN);
}

static void enter_far(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_FAR);
}

static void enter_turn(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_TURN);
}

static void enter_turn_call(UNUSED unsigned int cpu, void *data)
{
	enter(data, BLOCK_TURN_CALL);
}

qemu_execute_callback *const flow_callbacks[BLOCK_KINDS] = {
	[BLOCK_PLAIN] = enter_plain,	   [BLOCK_CONDITIONAL] = enter_conditional,
	[BLOCK_TAKEN] = enter_taken,	   [BLOCK_CALL] = enter_call,
	[BLOCK_INDIRECT] = enter_indirect, [BLOCK_INDIRECT_CALL] = enter_indirect_call,
	[BLOCK_RETURN] = enter_return,	   [BLOCK_FAR] = enter_far,
	[BLOCK_TURN] = enter_turn,	   [BLOCK_TURN_CALL] = enter_turn_call,
};
