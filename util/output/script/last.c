/* --last: keeps the end of each thread's trace, and prints it with the thread's call stack. */
#include "util/base/escape.h"
#include "util/output/location.h"
#include "util/output/script/printers.h"
#include "util/output/script/text_parts.h"
#include "util/output/state.h"

/* A branch, and the last gap between it and the next one. */
struct step {
	struct line branch;
	struct line gap; /* if its kind is LINE_GAP */
};

struct tail {
	ARRAY(struct step) steps; /* a ring */
	uint64_t count;
	const struct thread *thread;
	const struct thread_state *state; /* in which its trace ends, or NULL */
};

struct last_printer {
	struct printer printer;
	struct printer *next;
	struct histories *histories;
	const struct session *session;
	uint64_t size;
	ARRAY(struct tail) tails; /* by the thread's index + 1; the first is an unknown thread's */
};

static struct tail *tail_of(struct last_printer *self, const struct thread *thread)
{
	return array_reach(&self->tails, thread ? thread->index + 1 : 0);
}

static void keep_branch(struct last_printer *self, struct tail *tail, const struct line *line)
{
	if (tail->steps.count < self->size)
		array_push(&tail->steps, (struct step){ 0 });

	struct step *step = &tail->steps.items[tail->count++ % self->size];

	step->branch = *line;
	step->gap.kind = LINE_BRANCH;
}

static void last_line(struct printer *printer, const struct line *line)
{
	struct last_printer *self = container_of(printer, struct last_printer, printer);
	struct tail *tail = tail_of(self, line->thread);

	if (line->kind == LINE_BRANCH)
		keep_branch(self, tail, line);
	else if (line->kind == LINE_GAP && tail->count)
		tail->steps.items[(tail->count - 1) % self->size].gap = *line;
}

static void last_record(UNUSED struct printer *printer, UNUSED const struct perfdata_record *record)
{
}

/* Innermost first. */
struct frame_list {
	ARRAY(struct open_call) calls;
};

static void frame_list_deinit(struct frame_list *list)
{
	array_deinit(&list->calls);
}

/* The innermost frame is where the thread was last seen, and the others are at their calls. */
static void list_traced_frames(struct last_printer *self, const struct thread *thread,
			       struct frame_list *list)
{
	array_push(&list->calls,
		   (struct open_call){ .site = history_of(self->histories, thread)->position });
	for (size_t depth = histories_depth(self->histories, thread); depth; depth--)
		array_push(&list->calls, histories_call(self->histories, thread, depth - 1));
}

/* A frame of the unwound stack has only a return address, so its site is the call's last byte. */
static void list_real_frames(struct last_printer *self, const struct thread_state *state,
			     struct frame_list *list)
{
	array_for_each(frame, &state->frames) {
		struct open_call call = { .site = { state_frame_site(frame),
						    state_frame_region(self->session, state,
								       frame) },
					  .size = frame->is_return_address };

		for (uint32_t i = 0; i < frame->count; i++)
			array_push(&list->calls, call);
	}
}

static bool return_alike(const struct open_call *a, const struct open_call *b)
{
	return a->site.address + a->size == b->site.address + b->size;
}

/*
 * Merges the unwound stack into the traced one. Only the trace has the tail calls, and only the
 * unwound stack has the callers from before the trace. Where the two contradict each other, a whole
 * unwound stack wins.
 */
static void complete_frames(struct frame_list *traced, const struct frame_list *real, bool is_whole)
{
	size_t next = 1;

	for (size_t i = 1; i < traced->calls.count && next <= real->calls.count; i++) {
		const struct open_call *call = &traced->calls.items[i];

		if (!call->size)
			continue;
		while (next < real->calls.count && !return_alike(call, &real->calls.items[next]))
			next++;
		next++;
	}
	if (!traced->calls.count || (next > real->calls.count && is_whole))
		traced->calls.count = next = 0;
	for (; next < real->calls.count; next++)
		array_push(&traced->calls, real->calls.items[next]);
}

static void print_call_stack(struct last_printer *self, const struct tail *tail,
			     const struct line *last)
{
	CLEANUP(frame_list_deinit) struct frame_list frames = { 0 };
	CLEANUP(frame_list_deinit) struct frame_list real = { 0 };
	struct line frame = { .kind = LINE_FRAME,
			      .cpu = last ? last->cpu : -1,
			      .thread = last ? last->thread : tail->thread,
			      .time = last ? last->time : tail->state->time };

	if (last)
		list_traced_frames(self, frame.thread, &frames);
	if (tail->state) {
		list_real_frames(self, tail->state, &real);
		complete_frames(&frames, &real, tail->state->is_whole_stack);
	}
	array_for_each(call, &frames.calls) {
		frame.from = call->site;
		print_line(self->next, &frame);
		frame.depth++;
	}
}

static void print_tail(struct last_printer *self, struct tail *tail)
{
	const struct step *step = NULL;

	for (uint64_t i = tail->count - tail->steps.count; i < tail->count; i++) {
		step = &tail->steps.items[i % self->size];
		print_line(self->next, &step->branch);
		if (step->gap.kind == LINE_GAP)
			print_line(self->next, &step->gap);
	}
	if (step && tail->state && tail->state->time < step->branch.time)
		tail->state = NULL;
	if (tail->state && self->next->ops->state)
		self->next->ops->state(self->next, tail->thread, tail->state);
	if (step || tail->state)
		print_call_stack(self, tail, step ? &step->branch : NULL);
}

/* A thread that has slept since the snapshot before has a state, but no trace. */
static void find_states(struct last_printer *self)
{
	array_for_each(state, &self->session->recording.states) {
		const struct thread *thread =
			machine_thread(self->session->machine, state->tid, state->time);

		if (thread && state_is_selected(self->session, state)) {
			tail_of(self, thread)->thread = thread;
			tail_of(self, thread)->state = state;
		}
	}
}

static void last_finish(struct printer *printer)
{
	struct last_printer *self = container_of(printer, struct last_printer, printer);

	find_states(self);
	array_for_each(tail, &self->tails) {
		print_tail(self, tail);
		array_deinit(&tail->steps);
	}
	self->next->ops->finish(self->next);
	array_deinit(&self->tails);
	free(self);
}

struct printer *last_printer_create(struct printer *next, uint64_t count,
				    struct histories *histories, const struct session *session)
{
	static const struct printer_ops ops = { .line = last_line,
						.record = last_record,
						.finish = last_finish };
	struct last_printer *self = xmalloc(sizeof(*self));

	*self = (struct last_printer){ { &ops }, next, histories, session, count, { 0 } };
	return &self->printer;
}

/* The text of --last: for each thread its last branches, and then its call stack. */

#define MAX_INLINED_FRAMES 32
/* A recursion through up to so many functions is folded, if it has at least so many turns. */
#define MAX_CYCLE_LENGTH 16
#define LEAST_TURNS 5

struct last_text_printer {
	struct printer printer;
	struct print_context context;
	bool in_thread;
	bool has_printed;
	bool has_whole_stack;
	ARRAY(struct mapped_address) frames; /* that are still to be printed, innermost first */
};

static void print_source(struct output *output, const struct source_line *source)
{
	if (!source->file)
		return;
	output_string(output, " at ");
	escape_text(output, basename(source->file));
	output_printf(output, ":%u", source->line);
}

/* "main+0x1c at crash.c:12", or as much as is known. */
static void print_place(struct output *output, struct mapped_address place)
{
	struct location location = place_locate(place);
	struct source_line source = place_source(place);

	location.address = place.address;
	location_write(output, &location);
	if (source.file) {
		print_source(output, &source);
		return;
	}
	output_string(output, " (");
	escape_text(output, place.region ? basename(place_dso(place)) : "no code is mapped there");
	output_char(output, ')');
}

static void print_heading(struct last_text_printer *self, const struct thread *thread,
			  const char *subject)
{
	struct output *output = self->context.output;

	if (self->has_printed)
		output_char(output, '\n');
	self->has_printed = self->in_thread = true;
	self->has_whole_stack = false;
	if (!thread) {
		output_printf(output, "unknown thread: %s\n", subject);
		return;
	}
	output_printf(output, "thread %d (", thread->tid);
	escape_text(output, thread_comm(thread, UINT64_MAX));
	output_printf(output, ", process %d)", thread->pid);
	array_for_each(snapshot, &self->context.session->recording.snapshots) {
		if (snapshot->tid == thread->tid && snapshot->reason &&
		    snapshot == array_last(&self->context.session->recording.snapshots)) {
			output_string(output, ", ");
			escape_text(output, snapshot->reason);
		}
	}
	output_printf(output, ": %s\n", subject);
}

static void print_branch(struct output *output, const struct line *line)
{
	output_printf(output, "%-15s ", line_flags_text(line->flags).text);
	if (!(line->flags & FLAG_BEGIN))
		print_place(output, line->from);
	if (line->to.address || !(line->flags & FLAG_END)) {
		output_string(output, line->flags & FLAG_BEGIN ? "=> " : " => ");
		print_place(output, line->to);
	}
}

static void print_gap(struct output *output, const struct line *line)
{
	output_printf(output, "%-15s %s", "gap", gap_kind_name(gap_kind_of(line->cause)));
	if (line->from.address) {
		output_string(output, " at ");
		print_place(output, line->from);
	}
}

static void print_frame(struct output *output, struct mapped_address place, size_t depth)
{
	struct source_frame frames[MAX_INLINED_FRAMES];
	size_t count = place.region ? image_frames(place.region->image,
						   region_offset(place.region, place.address),
						   frames, ARRAY_SIZE(frames)) :
				      0;

	output_printf(output, "  #%-3zu ", depth);
	if (count < 2) {
		print_place(output, place);
		return;
	}
	for (size_t i = 0; i + 1 < count; i++) {
		escape_text(output, frames[i].function ?: "[unknown]");
		print_source(output, &frames[i].source);
		output_string(output, ", inlined in\n       ");
	}
	text_symbol(output, place, true);
	print_source(output, &frames[count - 1].source);
}

/* The address of the function of @place, or else its own. */
static uint64_t place_function(struct mapped_address place)
{
	const struct symbol *symbol =
		place.region ? image_symbol_at(place.region->image,
					       region_offset(place.region, place.address)) :
			       NULL;

	return symbol ? place.address - region_offset(place.region, place.address) + symbol->start :
			place.address;
}

/* How often the first *@length of @count functions repeat, for the shortest cycle worth folding. */
static size_t count_turns(const uint64_t *functions, size_t count, size_t *length)
{
	for (*length = 1; *length <= MAX_CYCLE_LENGTH; (*length)++) {
		size_t end = *length;

		while (end < count && functions[end] == functions[end - *length])
			end++;
		if (end / *length >= LEAST_TURNS)
			return end / *length;
	}
	*length = 1;
	return 1;
}

static void print_recursion(struct output *output, const struct mapped_address *frames,
			    size_t first, size_t length, size_t turns)
{
	output_string(output, "       ");
	for (size_t i = 0; i < length; i++) {
		output_string(output, i ? ", " : "");
		text_symbol(output, frames[first + i], false);
	}
	output_printf(output, " x%s (frames #%zu to #%zu)\n", format_count(turns).text, first,
		      first + length * turns - 1);
}

/* Folds a recursion into its innermost turn and a count. */
static void last_text_print_stack(struct last_text_printer *self)
{
	struct output *output = self->context.output;
	size_t count = self->frames.count;

	if (!count)
		return;

	AUTO_FREE uint64_t *functions = xcalloc(count, sizeof(*functions));

	for (size_t i = 0; i < count; i++)
		functions[i] = place_function(self->frames.items[i]);
	output_printf(output, "call stack at the end%s\n",
		      self->has_whole_stack ? "" : ", as far as the trace shows it");
	for (size_t depth = 0; depth < count;) {
		size_t length;
		size_t turns = count_turns(functions + depth, count - depth, &length);

		for (size_t i = depth; i < depth + length; i++) {
			print_frame(output, self->frames.items[i], i);
			output_char(output, '\n');
		}
		if (turns > 1)
			print_recursion(output, self->frames.items, depth, length, turns);
		depth += length * turns;
	}
	array_deinit(&self->frames);
}

static void last_text_line(struct printer *printer, const struct line *line)
{
	struct last_text_printer *self = container_of(printer, struct last_text_printer, printer);
	struct output *output = self->context.output;

	if (line->kind != LINE_FRAME || !line->depth)
		last_text_print_stack(self);
	if (line->kind == LINE_FRAME) {
		self->in_thread = false;
		array_push(&self->frames, line->from);
		return;
	}
	if (!self->in_thread)
		print_heading(self, line->thread, "last branches, oldest first");
	output_string(output, "  ");
	if (line->time) {
		text_time(output, line->time, self->context.options->nanoseconds);
		output_string(output, "  ");
	}
	if (line->kind == LINE_GAP)
		print_gap(output, line);
	else
		print_branch(output, line);
	output_char(output, '\n');
}

static void last_text_state(struct printer *printer, const struct thread *thread,
			    const struct thread_state *state)
{
	struct last_text_printer *self = container_of(printer, struct last_text_printer, printer);
	struct output *output = self->context.output;

	last_text_print_stack(self);
	if (!self->in_thread)
		print_heading(self, thread, "no branches in this trace");
	self->has_whole_stack = state->is_whole_stack;
	output_string(output, "state at the end: ");
	state_write_activity(output, self->context.session, state);
	output_char(output, '\n');
	state_write_registers(output, state, 2);
}

static void last_text_finish(struct printer *printer)
{
	struct last_text_printer *self = container_of(printer, struct last_text_printer, printer);

	last_text_print_stack(self);
	free(self);
}

struct printer *last_text_printer_create(const struct print_context *context)
{
	static const struct printer_ops ops = { .line = last_text_line,
						.finish = last_text_finish,
						.state = last_text_state };
	struct last_text_printer *self = xmalloc(sizeof(*self));

	*self = (struct last_text_printer){ .printer.ops = &ops, .context = *context };
	return &self->printer;
}
