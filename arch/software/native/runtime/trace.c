#include "arch/software/native/runtime/trace.h"

/* To the recorder, the thread's trace is on at no particular place. */
#define SOMEWHERE (BLOCK_CHANGING + 1)

#define LONGEST_PART 1024

#define TNT_BYTES_PER_WORD 8
#define OUTCOMES_PER_WORD (TNT_BYTES_PER_WORD * PT_SHORT_TNT_BITS)
#define TNT_OUTCOME_BITS UINT64_C(0x7e7e7e7e7e7e7e7e)
#define TNT_STOP_BITS UINT64_C(0x8080808080808080)

#define TIP(form) (PT_OP_TIP | (form) << PT_IP_FORM_SHIFT)
/* By the number of 16-bit words, beyond the lowest, in which the IP differs from the last. */
#define TIP_OPCODES                                                                      \
	(TIP(PT_IP_UPDATE_16) | TIP(PT_IP_UPDATE_32) << 8 | TIP(PT_IP_UPDATE_48) << 16 | \
	 (uint32_t)TIP(PT_IP_FULL) << 24)

/* How to make short TNT packets of a word, by the number of outcomes in it. */
#define FULL_TNTS(count) ((count) / PT_SHORT_TNT_BITS)
#define ALL_TNTS(count) FULL_TNTS((count) + PT_SHORT_TNT_BITS - 1)
#define LAYOUT(count)                                                                       \
	{                                                                                   \
		FULL_TNTS(count) ? TNT_STOP_BITS >> ((64 - 8 * FULL_TNTS(count)) & 63) : 0, \
			64 - 8 * ALL_TNTS(count), ALL_TNTS(count)                           \
	}
#define SEVEN_LAYOUTS(first)                                                          \
	LAYOUT(first), LAYOUT((first) + 1), LAYOUT((first) + 2), LAYOUT((first) + 3), \
		LAYOUT((first) + 4), LAYOUT((first) + 5), LAYOUT((first) + 6)

static const struct tnt_layout {
	uint64_t stop_bits; /* of the full packets; the first has the word's own */
	uint32_t shift, size;
} tnt_layouts[OUTCOMES_PER_WORD + 1] = {
	SEVEN_LAYOUTS(0),  SEVEN_LAYOUTS(7),  SEVEN_LAYOUTS(14), SEVEN_LAYOUTS(21),
	SEVEN_LAYOUTS(28), SEVEN_LAYOUTS(35), SEVEN_LAYOUTS(42),
};

ALWAYS_INLINE unsigned int highest_bit(uint64_t word)
{
	return 63 - __builtin_clzll(word | 1);
}

/* pdep spreads six outcomes into each byte, and bswap brings the oldest first. */
ALWAYS_INLINE uint8_t *spread_outcomes(uint8_t *out, uint64_t outcomes, unsigned int count)
{
	const struct tnt_layout *layout = &tnt_layouts[count];
	uint64_t packets = __builtin_ia32_pdep_di(outcomes, TNT_OUTCOME_BITS) | layout->stop_bits;

	packets = __builtin_bswap64(packets << (layout->shift & 63));
	memcpy(out, &packets, sizeof(packets));
	return out + layout->size;
}

/* How many outcomes come before a target is a matter of chance, so this hardly branches on it. */
ALWAYS_INLINE uint8_t *encode_outcomes(uint8_t *out, uint64_t outcomes)
{
	unsigned int count = highest_bit(outcomes);

	if (likely(count <= OUTCOMES_PER_WORD))
		return spread_outcomes(out, outcomes, count);
	out = spread_outcomes(out, outcomes >> OUTCOMES_PER_WORD, count - OUTCOMES_PER_WORD);
	return spread_outcomes(out, outcomes, OUTCOMES_PER_WORD);
}

/* The packet is written in any case, and kept if there is a target. */
ALWAYS_INLINE uint8_t *encode_target(uint8_t *out, uint64_t target, uint64_t *last_ip)
{
	uint64_t words = highest_bit(target ^ *last_ip) / 16;
	uint64_t is_real = -(uint64_t)(target != LOG_NO_TARGET);

	*out = TIP_OPCODES >> 8 * words;
	memcpy(out + 1, &target, sizeof(target));
	*last_ip ^= (*last_ip ^ target) & is_real;
	return out + ((3 + 2 * words) & is_real);
}

ALWAYS_INLINE void encode_entries(struct stream *stream, const struct log_entry *oldest,
				  const struct log_entry *end, bool has_fast_pdep)
{
	uint64_t last_ip = stream->pt.last_ip;
	uint8_t *out = stream->next;

	for (const struct log_entry *entry = oldest; entry > end; entry--) {
		out = has_fast_pdep ? encode_outcomes(out, entry->outcomes) :
				      pt_encode_outcomes(out, entry->outcomes);
		out = encode_target(out, entry->target, &last_ip);
	}
	stream->pt.last_ip = last_ip;
	stream->next = out;
}

void trace_encode(struct thread *thread, uint64_t outcomes, uint64_t target)
{
	struct branch_log *log = &thread_segment(thread)->log;
	struct stream *stream = &thread->producer.writer.stream;
	const struct log_entry *end = log->entries + log->left / LOG_STEP;

	/* This comes first, so that no kill can leave the same branches in the ring and the log. */
	log->left = LOG_EMPTY;
	if (!thread->is_tracing)
		return;
	if (thread->process->has_fast_pdep)
		encode_entries(stream, log->entries + LOG_ENTRIES, end, true);
	else
		encode_entries(stream, log->entries + LOG_ENTRIES, end, false);
	stream->next = pt_encode_outcomes(stream->next, outcomes);
	stream->next = encode_target(stream->next, target, &stream->pt.last_ip);
}

static bool is_alerted(struct thread *thread)
{
	return shared_load(thread_segment(thread)->outcome_limit) != POLL_LIMIT;
}

/*
 * Reads the clock, or gives 0. A generation begins before the recorder takes its time, so a time
 * that is read before this check cannot put the thread's trace into code that it has not run.
 */
static uint64_t time_in_generation(const struct thread *thread)
{
	uint64_t now = monotonic_ns();

	return thread->generation == shared_load(thread->process->generation) ? now : 0;
}

static void stamp(struct thread *thread)
{
	uint64_t now = time_in_generation(thread);

	if (now)
		writer_stamp(&thread->producer.writer, now);
}

/* A sync point that is due needs a settled thread. */
static bool commit(struct thread *thread, uint64_t pc)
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

bool trace_commit_in_passing(struct thread *thread, bool wants_time)
{
	if (is_alerted(thread))
		return false;
	if (!thread->is_tracing)
		return true;
	if (wants_time)
		stamp(thread);
	return !writer_sync_is_due(&thread->producer.writer) && commit(thread, SOMEWHERE);
}

static void pause_trace(struct thread *thread)
{
	writer_pause(&thread->producer.writer);
	shared_store(thread->is_tracing, false);
}

void trace_interrupt(struct thread *thread)
{
	if (!thread->is_tracing)
		return;
	stream_interrupt(&thread->producer.writer.stream, thread->pc, false);
	pause_trace(thread);
}

void trace_system_call(struct thread *thread)
{
	if (!thread->is_tracing)
		return;
	stamp(thread);
	stream_system_call(&thread->producer.writer.stream, 0);
	pause_trace(thread);
}

/* A decoder stops at an address when it first gets there, so one address would not do. */
void trace_mark_turn(struct thread *thread, uint64_t source)
{
	struct stream *stream = &thread->producer.writer.stream;

	if (!thread->is_tracing)
		return;
	stream_interrupt(stream, source, false);
	stream->next = pt_encode_enable(&stream->pt, stream->next, source);
	trace_interrupt(thread);
}

static bool should_trace(struct thread *thread)
{
	struct producer *producer = &thread->producer;

	for (uint32_t halts; (halts = shared_load(thread->is_halted));)
		futex_wait(&thread->is_halted, halts, NS_PER_SECOND - 1);
	producer_send_hits(producer);
	return producer->traced && !thread->is_excluded &&
	       link_await_tracing(&thread->process->link, thread_segment(thread),
				  &producer->waited_ns);
}

static bool resume(struct thread *thread)
{
	struct writer *writer = &thread->producer.writer;

	while (should_trace(thread)) {
		/* A thread that halts this one looks at the same two words in the other order. */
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
	thread->has_unseen_calls = true;
	return true;
}

bool trace_continue(struct thread *thread)
{
	struct shared_thread *segment = thread_segment(thread);

	if (is_alerted(thread)) {
		shared_store(segment->outcome_limit, POLL_LIMIT);
		if (thread->producer.hits.count || shared_load(thread->is_halted) ||
		    !link_is_tracing(&thread->process->link, segment))
			trace_interrupt(thread);
	}
	if (thread->has_unseen_calls || writer_sync_is_due(&thread->producer.writer))
		thread_forget_calls(thread);
	thread->has_unseen_calls = false;
	return thread->is_tracing ? commit(thread, thread->pc) : resume(thread);
}

void trace_report_loss(struct thread *thread, const char *subject, const char *what,
		       const char *consequence)
{
	const char *parts[] = { subject, " ", what, "; ", consequence };
	char *next = producer_compose(&thread->producer, MESSAGE_LOSS)->text;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		next = mempcpy(next, parts[i], min_u64(strlen(parts[i]), LONGEST_PART));
	*next = '\0';
	producer_send(&thread->producer);
}
