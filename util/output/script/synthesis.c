#include "util/output/script/synthesis.h"

#include "util/output/script/line.h"

/* The events of one queue, as they are worked through. */
struct batch {
	struct synthesiser *synthesiser;
	struct queue_state *state;
	int32_t cpu;
	const struct flow_event *previous; /* the last event that was not a notice */
};

void synthesiser_init(struct synthesiser *synthesiser, const struct script_options *options,
		      const struct trace_facts *facts, const struct recording *recording,
		      struct printer *printer)
{
	const struct itrace_options *itrace = &options->itrace;
	bool has_perf_quirks = options->format == SCRIPT_TEXT && !options->last;

	*synthesiser = (struct synthesiser){
		.options = *itrace,
		.facts = facts,
		.printer = printer,
		.follows_calls = itrace->callchain_size || itrace->branch_stack_size ||
				 options->last || script_chooses_calls(options) ||
				 script_prints_field(options, FIELD_CALLINDENT),
		.has_perf_quirks = has_perf_quirks,
	};
	if (options->filter.max_stack)
		synthesiser->options.callchain_size =
			min_u64(itrace->callchain_size, options->filter.max_stack);
	histories_init(&synthesiser->histories, recording, has_perf_quirks,
		       itrace->branch_stack_size);
	if (itrace->wanted & SYNTH_CALLS)
		synthesiser->branch_filter |= FLAG_CALL | FLAG_ASYNC | FLAG_END;
	if (itrace->wanted & SYNTH_RETURNS)
		synthesiser->branch_filter |= FLAG_RETURN | FLAG_BEGIN;
	if (itrace->wanted & SYNTH_BRANCHES && !synthesiser->branch_filter)
		synthesiser->branch_filter = FLAG_BRANCH;
}

void synthesiser_deinit(struct synthesiser *synthesiser)
{
	histories_deinit(&synthesiser->histories);
	array_deinit(&synthesiser->stacks.callchain);
	array_deinit(&synthesiser->stacks.branches);
	array_deinit(&synthesiser->queues);
}

enum flow_detail synthesiser_detail(const struct synthesiser *synthesiser)
{
	const struct itrace_options *options = &synthesiser->options;
	bool every_run = options->wanted & (SYNTH_BRANCHES | SYNTH_INSTRUCTIONS) ||
			 options->branch_stack_size;

	return every_run ? FLOW_BRANCHES : FLOW_CALLS;
}

/* Every member is named, which spares the compiler from clearing the whole line first. */
static inline struct line line_for(const struct batch *batch, enum line_kind kind,
				   const struct flow_event *event)
{
	return (struct line){
		.kind = kind,
		.size = 0,
		.cause = 0,
		.mode = event->mode,
		.has_own_address = false,
		.flags = event->flags & FLOW_IN_TRANSACTION ? FLAG_IN_TRANSACTION : 0,
		.cpu = batch->cpu,
		.depth = 0,
		.thread = event->thread,
		.time = event->time,
		.period = 1,
		.payload = 0,
		.from = place_at(event->from, event->region),
		.to = { 0, NULL },
		.stacks = NULL,
		.record = NULL,
	};
}

static inline void emit(struct synthesiser *synthesiser, const struct line *line)
{
	if (unlikely(synthesiser->options.skip))
		synthesiser->options.skip--;
	else
		print_line(synthesiser->printer, line);
}

static inline void follow(struct synthesiser *synthesiser, const struct flow_event *event)
{
	if (!synthesiser->follows_calls)
		return;
	histories_take(&synthesiser->histories, event);
	if (synthesiser->filter)
		line_filter_take(synthesiser->filter, event);
}

static inline void emit_branch(struct synthesiser *synthesiser, struct line *line)
{
	if (synthesiser->follows_calls)
		histories_follow(&synthesiser->histories, line);
	if (line->flags & synthesiser->branch_filter)
		emit(synthesiser, line);
}

/* Every sample but a branch gets the call chain and the branch stack, if they were asked for. */
static void emit_with_stacks(struct synthesiser *synthesiser, struct line *line)
{
	const struct itrace_options *options = &synthesiser->options;
	struct line_stacks *stacks = &synthesiser->stacks;

	if (synthesiser->follows_calls) {
		stacks->callchain.count = stacks->branches.count = 0;
		if (options->callchain_size)
			histories_callchain(&synthesiser->histories, line, options->callchain_size,
					    stacks);
		history_branch_stack(history_of(&synthesiser->histories, line->thread), stacks);
		line->stacks = stacks;
		line->depth = histories_depth(&synthesiser->histories, line->thread);
	}
	emit(synthesiser, line);
}

/* Counts one more instruction, and says whether it is sampled. */
static inline bool is_sample_due(const struct batch *batch, uint64_t time)
{
	const struct itrace_options *options = &batch->synthesiser->options;
	struct queue_state *state = batch->state;

	state->unsampled++;
	if (options->period_unit == PERIOD_INSTRUCTIONS)
		return state->unsampled >= options->period;
	if (time != state->time) {
		if (time < state->time)
			state->next_sample_time = 0;
		state->time = time;
		state->instructions_since = 0;
	}

	double tick = batch->synthesiser->facts->ns_per_tick ?: 1;
	double period = options->period * (options->period_unit == PERIOD_TICKS ? tick : 1);
	uint64_t now = time + (uint64_t)(state->instructions_since++ * tick);

	if (now < state->next_sample_time)
		return false;

	uint64_t step = period < 1 ? 1 : period < (double)INT64_MAX ? (uint64_t)period : INT64_MAX;

	state->next_sample_time = now - now % step + step;
	return true;
}

static void sample_instructions(const struct batch *batch, const struct flow_event *run)
{
	const struct itrace_options *options = &batch->synthesiser->options;
	struct queue_state *state = batch->state;
	uint64_t address = run->start;

	if (options->period_unit == PERIOD_INSTRUCTIONS &&
	    state->unsampled + run->instructions < options->period) {
		state->unsampled += run->instructions;
		return;
	}
	for (uint64_t i = 0; i < run->instructions; address += run->sizes[i++]) {
		if (!is_sample_due(batch, run->time))
			continue;

		struct line line = line_for(batch, LINE_INSTRUCTION, run);

		line.from.address = address;
		line.size = run->sizes[i];
		line.period = state->unsampled;
		state->unsampled = 0;
		if (i + 1 == run->instructions)
			describe_run_end(&line, run);
		emit_with_stacks(batch->synthesiser, &line);
	}
}

static inline void take_run(const struct batch *batch, const struct flow_event *run)
{
	if (batch->synthesiser->options.wanted & SYNTH_INSTRUCTIONS)
		sample_instructions(batch, run);
	follow(batch->synthesiser, run);
	if (run->flags & (FLOW_TAKEN | FLOW_ENDS_TRACE)) {
		struct line line = line_for(batch, LINE_BRANCH, run);

		describe_run_end(&line, run);
		emit_branch(batch->synthesiser, &line);
	}
}

/* If the trace has told no core-to-bus ratio by the time that it begins, perf prints one of 0. */
static void print_unknown_ratio(const struct batch *batch, const struct flow_event *event)
{
	struct line line = line_for(batch, LINE_CBR, event);

	batch->state->has_ratio = true;
	line.from = (struct mapped_address){ 0 };
	if (batch->synthesiser->options.wanted & SYNTH_POWER &&
	    batch->synthesiser->format->prints_notices)
		emit_with_stacks(batch->synthesiser, &line);
}

static void take_begin(const struct batch *batch, const struct flow_event *event)
{
	struct line line = line_for(batch, LINE_BRANCH, event);

	if (batch->synthesiser->has_perf_quirks && !batch->state->has_ratio)
		print_unknown_ratio(batch, event);
	line.flags |= FLAG_BRANCH | FLAG_BEGIN;
	line.from = (struct mapped_address){ 0 };
	line.to = place_at(event->to, event->to_region);
	follow(batch->synthesiser, event);
	emit_branch(batch->synthesiser, &line);
}

static void take_interrupt(const struct batch *batch, const struct flow_event *event)
{
	struct line line = line_for(batch, LINE_BRANCH, event);

	describe_interrupt(&line, event, batch->previous,
			   batch->synthesiser->format->has_arm_interrupts);
	if (event->flags & FLOW_ABORT && batch->synthesiser->options.wanted & SYNTH_TRANSACTIONS) {
		struct line abort = line;

		abort.kind = LINE_TRANSACTION;
		emit_with_stacks(batch->synthesiser, &abort);
	}
	follow(batch->synthesiser, event);
	emit_branch(batch->synthesiser, &line);
}

static void take_gap(const struct batch *batch, const struct flow_event *event)
{
	struct line line = line_for(batch, LINE_GAP, event);

	follow(batch->synthesiser, event);
	line.cause = event->gap;
	batch->synthesiser->gaps[gap_kind_of(event->gap)]++;
	print_line(batch->synthesiser->printer, &line);
}

static void take_notice(const struct batch *batch, const struct flow_event *event)
{
	static const struct {
		enum line_kind kind;
		enum synthesis wanted_by;
	} notices[] = {
		[NOTICE_SYNC] = { LINE_PSB, SYNTH_POWER },
		[NOTICE_PTWRITE] = { LINE_PTWRITE, SYNTH_PTWRITES },
		[NOTICE_TRANSACTION_BEGIN] = { LINE_TRANSACTION, SYNTH_TRANSACTIONS },
		[NOTICE_TRANSACTION_COMMIT] = { LINE_TRANSACTION, SYNTH_TRANSACTIONS },
		[NOTICE_CORE_BUS_RATIO] = { LINE_CBR, SYNTH_POWER },
		[NOTICE_MWAIT] = { LINE_MWAIT, SYNTH_POWER },
		[NOTICE_POWER_ENTRY] = { LINE_PWRE, SYNTH_POWER },
		[NOTICE_EXECUTION_STOP] = { LINE_EXSTOP, SYNTH_POWER },
		[NOTICE_POWER_EXIT] = { LINE_PWRX, SYNTH_POWER },
	};

	if (event->from != FLOW_NO_ADDRESS)
		batch->state->noticed = place_at(event->from, event->region);
	if (event->notice >= ARRAY_SIZE(notices) ||
	    !(batch->synthesiser->options.wanted & notices[event->notice].wanted_by) ||
	    !batch->synthesiser->format->prints_notices)
		return;

	struct line line = line_for(batch, notices[event->notice].kind, event);

	batch->state->has_ratio |= line.kind == LINE_CBR;
	if (line.kind == LINE_CBR)
		line.from = batch->state->noticed;
	line.payload = event->payload;
	if (line.kind == LINE_PSB && batch->synthesiser->has_perf_quirks &&
	    !batch->state->has_synced)
		line.payload = 0;
	batch->state->has_synced |= line.kind == LINE_PSB;
	line.has_own_address = event->has_own_address;
	emit_with_stacks(batch->synthesiser, &line);
}

static inline void take_event(const struct batch *batch, const struct flow_event *event)
{
	if (likely(event->type == FLOW_RUN))
		take_run(batch, event);
	else if (event->type == FLOW_BEGIN)
		take_begin(batch, event);
	else if (event->type == FLOW_INTERRUPT)
		take_interrupt(batch, event);
	else if (event->type == FLOW_GAP)
		take_gap(batch, event);
	else if (event->type == FLOW_NOTICE)
		take_notice(batch, event);
	else
		follow(batch->synthesiser, event);
}

void synthesiser_take(struct synthesiser *synthesiser, const struct stream_item *item)
{
	struct queue_state *state = array_reach(&synthesiser->queues, item->queue->index);
	struct batch batch = { synthesiser, state, item->queue->cpu, &state->last_event };

	for (size_t i = 0; i < item->count; i++) {
		take_event(&batch, &item->events[i]);
		if (item->events[i].type == FLOW_NOTICE)
			continue;
		batch.previous = &item->events[i];
		state->noticed = (struct mapped_address){ 0 };
	}
	state->last_event = *batch.previous;
}
