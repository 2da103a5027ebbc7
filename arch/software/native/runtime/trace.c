#include "arch/software/native/runtime/trace.h"

/* A block word that tells the recorder only that the thread's trace is on. */
#define SOMEWHERE (BLOCK_CHANGING + 1)

#define LONGEST_PART 1024
/* Without sync points a thread still has to settle at times, to notice the recorder's death. */
#define LOGS_PER_ROUND 256

void trace_encode(struct native_thread *thread, uint64_t outcomes, uint64_t target)
{
	struct branch_log *log = &thread_segment(thread)->log;
	struct stream *stream = &thread->producer.writer.stream;
	const struct log_entry *end = log->entries + log->left / LOG_STEP;

	/* This comes first, so that no kill can leave the same branches in the ring and the log. */
	log->left = LOG_EMPTY;
	if (!thread->is_tracing)
		return;
	packets_encode_log(&thread->process->packet_tables, stream, log->entries + LOG_ENTRIES,
			   end);
	if (outcomes != NO_OUTCOMES || target != LOG_NO_TARGET)
		packets_encode_entry(stream, (struct log_entry){ outcomes, target });
}

static bool is_alerted(struct native_thread *thread)
{
	return shared_load(thread_segment(thread)->outcome_limit) != POLL_LIMIT;
}

/*
 * Reads the clock, or gives 0 if the thread is behind the process's generation. The recorder stamps
 * new code only after its generation has begun. So a time that passes this check is older, and a
 * decoder cannot take the new code for what the thread ran.
 */
static uint64_t time_in_generation(const struct native_thread *thread)
{
	uint64_t now = monotonic_ns();

	return thread->generation == shared_load(thread->process->generation) ? now : 0;
}

static void stamp(struct native_thread *thread)
{
	uint64_t now = time_in_generation(thread);

	if (now)
		writer_stamp(&thread->producer.writer, now);
}

/* A sync point that is due needs a settled thread. */
static bool commit(struct native_thread *thread, uint64_t pc)
{
	struct writer *writer = &thread->producer.writer;

	if (!writer_is_due(writer)) {
		writer_move_head(writer);
		writer_show_progress(writer, NO_OUTCOMES, SOMEWHERE);
		return true;
	}

	uint64_t now = time_in_generation(thread);

	if (now)
		writer_mark_and_commit(writer, max_u64(pc, SOMEWHERE), now);
	return now;
}

bool trace_commit_in_passing(struct native_thread *thread, bool wants_time)
{
	if (is_alerted(thread))
		return false;
	if (!thread->is_tracing)
		return ++thread->untraced_logs % LOGS_PER_ROUND;
	if (wants_time)
		stamp(thread);
	return !writer_sync_is_due(&thread->producer.writer) && commit(thread, SOMEWHERE);
}

static void hide_state(struct shown_state *state)
{
	__atomic_store_n(&state->version, (state->version | 1) + 1, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

void trace_show_state(struct native_thread *thread, int64_t system_call)
{
	struct shown_state *state = &thread_segment(thread)->state;

	hide_state(state);
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		state->registers[i] = thread->registers[i];
	state->pc = thread->pc;
	state->flags = thread->flags;
	state->system_call = system_call;
	__atomic_store_n(&state->version, state->version + 1, __ATOMIC_RELEASE);
}

/* The recorder looks at the state as soon as it finds the trace off. */
static void pause_trace(struct native_thread *thread)
{
	trace_show_state(thread, NO_SYSTEM_CALL);
	writer_pause(&thread->producer.writer);
	shared_store(thread->is_tracing, false);
}

void trace_interrupt(struct native_thread *thread)
{
	if (!thread->is_tracing)
		return;
	stream_interrupt(&thread->producer.writer.stream, thread->pc, false);
	pause_trace(thread);
}

void trace_system_call(struct native_thread *thread)
{
	if (!thread->is_tracing)
		return;
	stamp(thread);
	stream_system_call(&thread->producer.writer.stream, 0);
	pause_trace(thread);
}

void trace_mark_turn(struct native_thread *thread, uint64_t source)
{
	if (thread->is_tracing && stream_turn(&thread->producer.writer.stream, source, thread->pc))
		pause_trace(thread);
}

void trace_await_release(struct native_thread *thread)
{
	for (uint32_t halts; (halts = shared_load(thread->is_halted));)
		futex_wait(&thread->is_halted, halts, NS_PER_SECOND - 1);
}

static bool should_trace(struct native_thread *thread)
{
	struct producer *producer = &thread->producer;

	trace_await_release(thread);
	producer_send_hits(producer);
	return producer->traced && !thread->is_excluded &&
	       link_await_tracing(&thread->process->link, thread_segment(thread),
				  &producer->waited_ns);
}

static bool resume(struct native_thread *thread)
{
	struct writer *writer = &thread->producer.writer;

	while (should_trace(thread)) {
		/* set_halts() stores ->is_halted and then loads this, so one sees the other. */
		shared_store(thread->is_tracing, true);

		uint64_t now = time_in_generation(thread);

		if (now && !shared_load(thread->is_halted)) {
			writer_resume(writer, max_u64(thread->pc, SOMEWHERE), now);
			return true;
		}
		shared_store(thread->is_tracing, false);
		if (!now)
			return false;
	}
	/* A decoder will not know the calls that it makes meanwhile. */
	thread->has_untraced_calls = true;
	return true;
}

bool trace_continue(struct native_thread *thread)
{
	struct shared_thread *segment = thread_segment(thread);

	if (is_alerted(thread)) {
		shared_store(segment->outcome_limit, POLL_LIMIT);
		if (thread->producer.hits.count || shared_load(thread->is_halted) ||
		    !link_is_tracing(&thread->process->link, segment))
			trace_interrupt(thread);
	}
	if (thread->has_untraced_calls || writer_sync_is_due(&thread->producer.writer))
		thread_forget_calls(thread);
	thread->has_untraced_calls = false;
	if (thread->is_tracing)
		return commit(thread, thread->pc);
	trace_show_state(thread, NO_SYSTEM_CALL);
	if (!resume(thread))
		return false;
	hide_state(&segment->state);
	return true;
}

void trace_report_loss(struct native_thread *thread, const char *subject, const char *what,
		       const char *consequence)
{
	const char *parts[] = { subject, " ", what, "; ", consequence };
	char *next = producer_compose(&thread->producer, MESSAGE_LOSS)->text;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		next = mempcpy(next, parts[i], min_u64(strlen(parts[i]), LONGEST_PART));
	*next = '\0';
	producer_send(&thread->producer);
}
